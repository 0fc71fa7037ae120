"""`shp-trace demo`."""

from pathlib import Path

import click

from dispatcher.commands.scenario import NAME, run_scenario
from shp_trace.cli.main import cli
from shp_trace.core.errors import InputError
from shp_trace.core.money import dollars
from shp_trace.core.text import printable

_OURS = {"events.jsonl", "prices.toml", "trace.json", "report.html", "workspace"}


@click.command()
@click.option(
    "--out", default="demo", show_default=True, type=click.Path(file_okay=False, path_type=Path)
)
def demo(out: Path) -> None:
    """Run a scripted tree under the real dispatcher, and show what it cost. No model is called.

    It writes events.jsonl, trace.json and report.html.
    """
    events, prices = out / "events.jsonl", out / "prices.toml"
    taken = sorted(name for name in _OURS if (out / name).exists())
    if taken and not _is_the_demos(events):
        raise InputError(f"{out / taken[0]} is not from a demo. Choose another folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    events.unlink(missing_ok=True)
    tree = run_scenario(out / "workspace", events, prices)
    for command in ("tree", "summary"):
        _run(command, events)
        click.echo()
    click.echo(f"The ledger's own total is {dollars(tree.total_usd)}.")
    _run("convert", events, "-o", out / "trace.json")
    click.echo(printable(f"Try `shp-trace refusals {events}`, or `attenuation`, `spend`, `audit`."))
    _run("report", events, "--prices", prices, "-o", out / "report.html")


def _is_the_demos(events: Path) -> bool:
    if not events.is_file():
        return False
    with events.open("rb") as file:
        return f'"agent":"{NAME}"'.encode() in file.readline(2**16)


def _run(*words: str | Path) -> None:
    cli.main([str(word) for word in words], prog_name="shp-trace", standalone_mode=False)
