"""`export`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click

from shp_trace.cli.asking import asked, local_input_options, warn
from shp_trace.cli.convert import reading_for, span_options
from shp_trace.core.errors import InputError
from shp_trace.core.json import to_json
from shp_trace.core.text import counted, printable
from shp_trace.engine.duck import is_out_of_memory
from shp_trace.engine.model import Model
from shp_trace.export.checkpoint import open_checkpoint
from shp_trace.export.run import Export
from shp_trace.export.sender import Delivery, Sender, connect
from shp_trace.export.settings import MAX_BATCH_BYTES, RETRIES, read_settings
from shp_trace.export.spans import without_spans
from shp_trace.export.writing import encoding_for
from shp_trace.otel.mappings import find_mapping
from shp_trace.otel.span import Ids

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# An export often runs unwatched, beside the agents that it reports on, so it spills early.
# That leaves DuckDB one thread. Input that does not fit, such as a huge line, is read again.
_READING_MB, _LEAST_MB = 300, 400  # While reading, Python holds lines beside DuckDB.
_EVENTS_PER_MB = 7500  # What cannot be spilled grows with the input.
_ROOMY = "2GB"
_CONNECTION = (
    "protocol headers compression timeout_sec certificate client_certificate client_key".split()
)


@click.command()
@local_input_options
@click.option("--endpoint", metavar="URL", help="[default: OTEL_EXPORTER_OTLP_ENDPOINT]")
@click.option("--protocol", type=click.Choice(["http/protobuf", "grpc"]))
@click.option(
    "--header", "headers", metavar="NAME=VALUE", multiple=True, help="Never shown or kept."
)
@click.option("--compression", type=click.Choice(["none", "gzip"]))
@click.option(
    "--timeout", "timeout_sec", type=click.FloatRange(0), metavar="SEC", help="Per request."
)
@click.option("--certificate", type=_FILE, help="The CA that signed the backend's certificate.")
@click.option("--client-certificate", type=_FILE, help="For mutual TLS.")
@click.option("--client-key", type=_FILE, help="For mutual TLS.")
@click.option(
    "--max-batch-bytes", type=click.IntRange(1024), default=MAX_BATCH_BYTES, show_default=True
)
@click.option("--retries", type=click.IntRange(0), default=RETRIES, show_default=True)
@click.option(
    "--checkpoint",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Remembers what has arrived, so that a later run sends only the rest.",
)
@click.option("--send-unfinished", is_flag=True, help="With a checkpoint, stop waiting for ends.")
@span_options
@click.option("--format", type=click.Choice(["table", "json"]), default="table", show_default=True)
def export(
    endpoint: str | None, checkpoint: Path | None, mapping: str, format: str, **options: Any
) -> None:
    """Send OTLP traces to a tracing backend. Exits 1 unless every span that was due arrived.

    \b
    Example:  shp-trace export runs/ --endpoint http://localhost:4318 --checkpoint runs.checkpoint
    """
    chosen = find_mapping(mapping)
    settings = read_settings(endpoint, **{name: options[name] for name in _CONNECTION})
    encoding = encoding_for(chosen, options["service_name"], protobuf=True)
    has_begun = False

    def attempt(memory_limit: str, *, is_small: bool) -> tuple[Delivery, list[str]]:
        with ExitStack() as stack:
            kept = None
            if checkpoint:
                kept = stack.enter_context(open_checkpoint(checkpoint, settings.address))
            transport = stack.enter_context(closing(connect(settings)))
            sender = Sender[Ids](
                transport, encoding, options["max_batch_bytes"], options["retries"]
            )
            sender.acknowledged = kept.acknowledge if kept else None
            reading = reading_for(mapping, options) | {"memory_limit": memory_limit}
            ask = stack.enter_context(asked(reading, carried=kept.open_records() if kept else ()))
            if is_small:
                _make_room(ask.model)
            total = ask.model.rows("SELECT count(*) AS n FROM spans")[0]["n"]
            notes = without_spans(ask.model)
            ask.progress.step("Sending spans", total)

            def advance(spans: int) -> None:
                nonlocal has_begun
                has_begun = True
                ask.progress.advance(spans)

            flags = options["include_content"], options["send_unfinished"]
            Export(ask.model, chosen, sender, kept, *flags).run(advance)
            ask.warn_of_problems()
        return sender.delivery, notes

    done = None
    if not options["memory_limit"] and not any(map(_is_read_once, options["inputs"])):
        try:
            done = attempt(f"{_READING_MB}MB", is_small=True)
        except InputError as error:
            if has_begun or not is_out_of_memory(error):
                raise
    delivery, notes = done or attempt(options["memory_limit"] or _ROOMY, is_small=False)
    warn(notes + delivery.notes())
    click.echo(_as_json(delivery) if format == "json" else _as_text(delivery, settings.address))
    if delivery.undelivered:
        raise click.exceptions.Exit(1)


def _is_read_once(name: str) -> bool:
    return name in ("-", "/dev/stdin") or Path(name).is_fifo()


def _make_room(model: Model) -> None:
    events = model.rows("SELECT count(*) AS n FROM all_events")[0]["n"]
    model.engine.table(f"SET memory_limit = '{max(_LEAST_MB, events // _EVENTS_PER_MB)}MB'")


def _as_json(delivery: Delivery) -> str:
    counts = "delivered already_sent waiting undelivered unconfirmed resent".split()
    return to_json({name: getattr(delivery, name) for name in counts}, indent=2)


def _as_text(delivery: Delivery, address: str) -> str:
    others = {
        "sent before": delivery.already_sent,
        "waiting for their end (--send-unfinished sends them)": delivery.waiting,
        "did not arrive": delivery.undelivered,
    }
    rest = "".join(f"; {count:,} {what}" for what, count in others.items() if count)
    return printable(f"Delivered {counted(delivery.delivered, 'span')} to {address}{rest}.")
