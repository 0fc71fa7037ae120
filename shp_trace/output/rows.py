"""Writes rows as JSON, CSV or Markdown, with users' text kept as text."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TextIO

from shp_trace.core.json import to_json
from shp_trace.core.money import digits
from shp_trace.core.text import printable

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]

# What a spreadsheet takes for the start of a formula, also in full-width forms.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def rows_of(table: "pa.Table", zone: tzinfo) -> Iterator[Row]:
    """Give each row as a dict, with its times in `zone`."""
    times = [f.name for f in table.schema if getattr(f.type, "tz", None)]
    for batch in table.to_batches(8192):
        for row in batch.to_pylist():
            for name in times:
                row[name] = row[name] and row[name].astimezone(zone)
            yield row


def plain(value: Any) -> str:
    """Write one value as text. Null is empty."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, Decimal):
        return digits(value)
    if isinstance(value, datetime):
        return value.isoformat()
    return to_json(value) if isinstance(value, bool | list | dict) else str(value)


def write_json(rows: Iterable[Row], out: TextIO) -> None:
    lead = "[\n"
    for row in rows:
        out.write(f"{lead}  {to_json(row)}")
        lead = ",\n"
    out.write("[]\n" if lead == "[\n" else "\n]\n")


def write_csv(columns: Sequence[str], rows: Iterable[Row], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row[name]) for name in columns] for row in rows)


def write_markdown(columns: Sequence[str], rows: Iterable[Row], out: TextIO) -> None:
    out.write(f"| {' | '.join(map(markdown_text, columns))} |\n|{' --- |' * len(columns)}\n")
    for row in rows:
        cells = (
            "unknown" if row[name] is None and is_money(name) else markdown_text(plain(row[name]))
            for name in columns
        )
        out.write(f"| {' | '.join(cells)} |\n")


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def is_money(column: str) -> bool:
    return column == "usd" or column.endswith("_usd")


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return printable(plain(value))
    return ("'" if _FORMULA.match(value) else "") + printable(value)
