"""The `shp-trace` command: finds subcommands without importing them, and words errors."""

from __future__ import annotations

import atexit
import gc
import pkgutil
import sys
from typing import Any

import click

from shp_trace.core.errors import ShpTraceError
from shp_trace.core.text import printable
from shp_trace.core.version import __version__

# Name: its module in this package (None: an entry point supplies it), and its line in --help.
# The lines stand here so that --help imports no command.
SECTIONS: dict[str, dict[str, tuple[str | None, str]]] = {
    "See what my agents cost": {
        "summary": ("questions", "Totals, outcomes, and what the totals leave out."),
        "explain": ("explain", "Where the money went, what drove it, and what to change."),
        "spend": ("spend", "Who spent what, by any keys."),
        "tree": ("questions", "Each tree of agents, with own and subtree cost."),
        "report": ("report", "The whole picture, in one HTML file."),
        "receive": ("receive", "Take OTLP traces and logs, and write them to files."),
        "prices": ("prices", "The rates that would be used, and from where."),
        "query": ("queries", "Run a shipped query by name."),
        "sql": ("queries", "Run your own SQL over the tables."),
    },
    "Audit them": {
        "touched": ("policy", "What each agent read, wrote, ran and fetched."),
        "policy": ("policy", "The least policy under which these logs pass."),
        "audit": ("audit", "Check that every promise was kept."),
        "refusals": ("questions", "Refused dispatches and model calls, and denied tool calls."),
        "attenuation": ("questions", "The grants each child lost and the guards it gained."),
        "keygen": ("seal", "Make a key pair for seals."),
        "seal": ("seal", "Sign the contents of streams."),
        "verify": ("seal", "Find lines that were edited, removed or added."),
    },
    "Cap any program": {
        "run": (None, "Run any agent program under a hard budget, and record it."),
    },
    "Dispatch children": {
        "dispatch": (None, "Run one child under a capability and a budget."),
        "mcp": (None, "Serve invoke_agent over MCP."),
        "demo": (None, "Run a scripted tree, and show what it cost."),
    },
    "Send to a backend": {
        "export": ("export", "Send OTLP traces to a tracing backend."),
        "convert": ("convert", "Write OTLP traces, as JSON or protobuf."),
    },
    "Run a fleet": {
        "ingest": ("keeping", "Add to a lasting DuckDB store."),
        "archive": ("keeping", "Add to a Parquet archive that a fleet can share."),
    },
}
_MODULES = {name: entry[0] for section in SECTIONS.values() for name, entry in section.items()}


class _Refusal(click.ClickException):
    exit_code = 2


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if module := _MODULES.get(cmd_name):
            command = pkgutil.resolve_name(f"shp_trace.cli.{module}:{cmd_name}")
        else:
            from importlib.metadata import entry_points

            for entry in entry_points(group="shp_trace.commands", name=cmd_name):
                command = entry.load()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:11}", line) for name, (_, line) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of our output has gone.
        except (ShpTraceError, OSError) as error:
            raise _Refusal("\n".join(map(printable, str(error).splitlines()))) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="shp-trace")
def cli() -> None:
    """See what your AI agents cost, audit them, and cap them.

    \b
    Try it:  shp-trace summary    # Finds your coding agents' logs.
             shp-trace demo       # Needs no logs, and no key.
    """


def main() -> None:
    """Run the command line, writing UTF-8 whatever the locale."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make many objects and no garbage, and at the end there is no need to look for any.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    cli(prog_name="shp-trace")
