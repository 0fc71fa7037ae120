"""`shp-trace dispatch`."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

import click

from dispatcher.base.limits import Limits
from dispatcher.base.schema_text import load_schema
from dispatcher.hosts.config import Config, load_config
from dispatcher.hosts.tree import Tree
from dispatcher.models.formats import FORMATS
from dispatcher.run.result import Result
from shp_trace.cli.pairs import pairs
from shp_trace.core.errors import InputError
from shp_trace.core.json import to_json
from shp_trace.core.money import dollars
from shp_trace.core.text import counted, printable
from shp_trace.export.live import live_export

_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_SETTINGS = "api api_base api_key_env model prices events state project principal".split()


def _limit_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option(
            f"--{name.replace('_', '-')}",
            type=str if name.endswith(("_usd", "_sec")) else int,
            metavar="USD" if name.endswith("_usd") else "N",
            help=f"[default: {default:g}]",
        )
        for name, default in vars(Limits()).items()
    ]
    return reduce(lambda f, option: option(f), reversed(options), command)


@click.command()
@click.argument("definition", type=_FILE)
@click.argument("prompt")
@click.option("--events", type=_FILE, help="Append the record here.")
@click.option("--api", type=click.Choice(list(FORMATS)), help="The wire format.  [default: chat]")
@click.option("--api-base", metavar="URL", help="[default: OPENAI_BASE_URL or ANTHROPIC_BASE_URL]")
@click.option(
    "--api-key-env", metavar="NAME", help="[default: OPENAI_API_KEY or ANTHROPIC_API_KEY]"
)
@click.option("--model", metavar="NAME", help="[default: the agent file's]")
@click.option("--prices", type=_FILE, help="Rates in TOML, tried before those of genai-prices.")
@click.option("--root", type=_FOLDER, help="DEFINITION must lie under this.  [default: its folder]")
@click.option("--config", type=_FILE, help="Settings in TOML. Flags win over it.")
@click.option("--allow", metavar="RULE", multiple=True, help="Such as 'Shell(git diff)'.")
@click.option("--deny", metavar="RULE", multiple=True, help="Such as 'Read(**/.env)'.")
@click.option("--tools", metavar="A,B", help="Only these tools; '' for none.")
@click.option("--allow-delegation", is_flag=True, help="Let the child call invoke_agent.")
@click.option("--output-schema", type=_FILE, help="A JSON Schema that the answer must fit.")
@click.option("--task-id", metavar="ID", help="Run at most once; needs --state.")
@click.option(
    "--parent-id", metavar="ID", default="cli", show_default=True, help="Who owns the task."
)
@click.option("--state", type=_FILE, help="The SQLite file of durable tasks.")
@click.option("--principal", metavar="NAME", help="For whom the work is done.")
@click.option("--project", metavar="NAME", help="What the spend is booked to.")
@click.option("--label", "labels", metavar="NAME=VALUE", multiple=True, callback=pairs)
@click.option("--traceparent", envvar="TRACEPARENT", help="Nest in this W3C trace.")
@click.option("--include-content", is_flag=True, help="Record prompts and answers, redacted.")
@_limit_options
@click.option("--format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def dispatch(definition: Path, prompt: str, format: str, **options: Any) -> None:
    """Run one child under a capability and a budget. Exits 1 unless it completes.

    By default it may read the working folder and do nothing else. A PROMPT of - is read from stdin.

    \b
    Example:  shp-trace dispatch agents/reviewer.agent.md "Review the staged diff." \\
                --allow 'Shell(git diff)' --max-total-usd 0.10 --events run.jsonl
    """
    config = _config(options)
    if options["task_id"] and not config.state:
        raise InputError("--task-id needs --state FILE, where tasks are kept between runs.")
    prompt = sys.stdin.read() if prompt == "-" else prompt
    tools = options["tools"] and options["tools"].replace(",", " ").split()
    schema = options["output_schema"] and load_schema(options["output_schema"])
    with live_export() as provider:
        passed = {name: options[name] for name in ("root", "parent_id", "traceparent")}
        tree = Tree.from_config(config, name="dispatch", tracer_provider=provider, **passed)
        # What the config's functions print is no part of the answer.
        with redirect_stdout(sys.stderr), cancelled_by_signals(tree), tree:
            result = tree.dispatch(
                definition,
                prompt,
                model=options["model"],
                tools=None if tools is None else list(tools),
                allow_delegation=options["allow_delegation"],
                output_schema=schema,
                task_id=options["task_id"],
            )
        _show(result, format)
    if not result.completed:
        raise click.exceptions.Exit(1)


def with_backend(config: Config) -> Config:
    """With no backend named, children go where the format's own SDK would."""
    usual = FORMATS[config.api]
    config.api_base = config.api_base or os.environ.get(usual.base_variable) or usual.base
    return config


@contextmanager
def cancelled_by_signals(tree: Tree) -> Iterator[None]:
    """Let Ctrl-C or a kill end the work in order, so that the stream gets its final records."""

    def cancel(number: int, frame: object) -> None:
        tree.cancellation.set()
        # A second signal need not wait for a request in flight.
        signal.signal(number, earlier[number])

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    earlier: dict[int, Any] = {number: signal.signal(number, cancel) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _config(options: dict[str, Any]) -> Config:
    config = load_config(options["config"]) if options["config"] else Config()
    for name in _SETTINGS:
        setattr(config, name, options[name] or getattr(config, name))
    config.allow += options["allow"]
    config.deny += options["deny"]
    config.labels |= options["labels"]
    config.include_content |= options["include_content"]
    config.limits |= {name: options[name] for name in vars(Limits()) if options[name] is not None}
    return with_backend(config)


def _show(result: Result, format: str) -> None:
    if format == "json":
        click.echo(to_json(result.to_dict(), indent=2))
        return
    if result.output is not None:
        click.echo(to_json(result.output, indent=2))
    elif result.answer:
        # A model's words must not steer a terminal; a pipe gets them as they are.
        lines = (printable(line.expandtabs()) for line in result.answer.splitlines())
        print("\n".join(lines) if sys.stdout.isatty() else result.answer, flush=True)
    spent = dollars(result.tree_usd)
    if result.tree_unknown_usd:
        spent += f", and up to {dollars(result.tree_unknown_usd)} more of unknown fate"
    code = f" ({result.code})" if result.code else ""
    work = counted(result.iterations, "iteration")
    head = f"{result.agent} {result.outcome}{code}: {work}, {spent}."
    notes = [f"{each.argument} was changed. {each.reason}" for each in result.adjusted]
    notes += [f"The cap could not bind {each}." for each in result.unbounded]
    if result.code == "tool":
        notes.append("A rule grants its tools, as --allow 'Shell(git diff)' does run_command.")
    for line in filter(None, (head, result.reason, result.message, *notes, *result.notes)):
        click.echo(printable(line), err=True)
