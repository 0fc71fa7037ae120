"""`convert`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from shp_trace.cli.asking import asked, combined, local_input_options, warn
from shp_trace.core.errors import InputError
from shp_trace.core.files import refuse_overwriting, replacing
from shp_trace.core.text import counted
from shp_trace.core.workers import cores
from shp_trace.export.spans import without_spans
from shp_trace.export.writing import encoding_for, write_spans
from shp_trace.otel.mappings import find_mapping

_PROTOBUF_ENDINGS = (".pb", ".binpb", ".protobuf", ".proto")
_MOST_THREADS = 3  # More would only wait for Python's lock.

span_options = combined(
    click.option("--mapping", default="genai", metavar="NAME", help="genai (the default), or 0.1."),
    click.option("--include-content", is_flag=True, help="Add prompts, answers and tool text."),
    click.option("--service-name", metavar="NAME", help="The spans' service.name."),
)


def reading_for(mapping: str, options: dict[str, Any]) -> dict[str, Any]:
    """Mapping 0.1 carries reasons whole, as ShellPilot does, and holds back content by itself."""
    return {**options, "include_content": True} if mapping == "0.1" else options


@click.command()
@local_input_options
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here.")
@click.option(
    "--format",
    type=click.Choice(["json", "protobuf"]),
    help="[default: protobuf for FILE.pb, else json]",
)
@span_options
def convert(
    output: Path | None, format: str | None, mapping: str, service_name: str | None, **options: Any
) -> None:
    """Write OTLP traces, as JSON (one request a line) or protobuf.

    \b
    Example:  shp-trace convert events.jsonl -o trace.json
    """
    chosen = find_mapping(mapping)
    protobuf = (
        format == "protobuf" if format else bool(output and output.suffix in _PROTOBUF_ENDINGS)
    )
    if protobuf and not output and sys.stdout.isatty():
        raise InputError("Protobuf is not for a terminal: add -o FILE.pb.")
    refuse_overwriting(output, options["inputs"])
    encoding = encoding_for(chosen, service_name, protobuf=protobuf)
    with asked(reading_for(mapping, options)) as ask:
        total = ask.model.rows("SELECT count(*) AS n FROM spans")[0]["n"]
        notes = without_spans(ask.model) + ask.left_out()
        ask.progress.step("Writing spans", total)
        with replacing(output) if output else nullcontext(sys.stdout.buffer) as out:
            content, threads = options["include_content"], cores(_MOST_THREADS)
            written = write_spans(
                ask.model, chosen, encoding, out, content, ask.progress.advance, threads
            )
        ask.warn_of_problems()
        warn(notes + ([f"Wrote {counted(written, 'span')} to {output}."] if output else []))
