"""`shp-trace run`."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from dispatcher.base.limits import Limits
from dispatcher.commands.run_summary import summary_lines
from dispatcher.hosts.gateway.session import OUTPUT_TOKENS, Options, run_program
from dispatcher.models.transport import REQUEST_SEC
from shp_trace.cli.pairs import pairs
from shp_trace.export.live import live_export
from shp_trace.output.screen import Screen

_FILE = click.Path(dir_okay=False, path_type=Path)
_OF_THE_TREE = ("prices", "events", "project", "principal", "labels", "traceparent")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- PROGRAM [ARGUMENT]...", nargs=-1, required=True)
@click.option("--max-total-usd", metavar="USD", help="The budget that all its agents share.")
@click.option("--events", type=_FILE, help="Append the record here.")
@click.option("--prices", type=_FILE, help="Rates in TOML, tried before those of genai-prices.")
@click.option("--config", type=_FILE, help="Settings in TOML. Flags win over it.")
@click.option(
    "--upstream",
    "upstreams",
    metavar="NAME=URL",
    multiple=True,
    callback=pairs,
    help="Where calls for anthropic, openai or gemini go.",
)
@click.option("--strict", is_flag=True, help="Refuse a call whose cost has no bound.")
@click.option("--withhold-keys", is_flag=True, help="Give the program stand-ins for its keys.")
@click.option(
    "--max-output-tokens", type=int, metavar="N", help=f"Of a reply.  [default: {OUTPUT_TOKENS}]"
)
@click.option("--max-child-usd", metavar="USD", help="What one sub-agent may spend itself.")
@click.option("--max-total-iterations", type=int, metavar="N", help="Model calls in all.")
@click.option("--max-child-iterations", type=int, metavar="N", help="Those of one sub-agent.")
@click.option("--max-depth", type=int, metavar="N", help="Levels of sub-agents.")
@click.option("--max-fan-out", type=int, metavar="N", help="Sub-agents of one parent.")
@click.option("--max-concurrency", type=int, metavar="N", help="Calls at once. More wait.")
@click.option("--max-duration-sec", metavar="N", help="No call runs after this.")
@click.option(
    "--max-silence-sec",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="N",
    default=REQUEST_SEC,
    help=f"End a call whose upstream sends nothing.  [default: {REQUEST_SEC:g}]",
)
@click.option("--principal", metavar="NAME", help="For whom the work is done.")
@click.option("--project", metavar="NAME", help="What the spend is booked to.")
@click.option("--label", "labels", metavar="NAME=VALUE", multiple=True, callback=pairs)
@click.option("--no-titles", is_flag=True, help="Leave out the titles of sub-agents.")
@click.option("--traceparent", envvar="TRACEPARENT", help="Nest in this W3C trace.")
def run(command: tuple[str, ...], **given: Any) -> None:
    """Run any agent program, unchanged, under a hard budget, and record its model calls.

    The exit status is the program's. If a call was refused, a status of 0 becomes 1.

    \b
    Example:  shp-trace run --max-total-usd 5 --events run.jsonl -- claude -p "Fix the tests."
    """
    config = None
    if given["config"]:
        from dispatcher.hosts.config import load_config  # pydantic is slow to import.

        config = load_config(given["config"])
    options = Options(
        limits={name: given[name] for name in vars(Limits()) if given[name] is not None},
        upstreams=given["upstreams"],
        strict=given["strict"],
        withhold_keys=given["withhold_keys"],
        titles=not given["no_titles"],
        silence_sec=given["max_silence_sec"],
    )
    with live_export() as provider:
        tree = {name: given[name] for name in _OF_THE_TREE if given[name]}
        ended = run_program(command, config, options, tracer_provider=provider, **tree)
        with suppress(OSError):  # The terminal may be gone.
            click.echo("\n".join(summary_lines(ended, Screen.of(sys.stderr))), err=True)
    if ended.status == -signal.SIGINT:  # Only so does a shell's loop stop too.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    status = ended.status if ended.status >= 0 else 128 - ended.status
    raise click.exceptions.Exit(status or int(bool(ended.relay.refusals or ended.stream_error)))
