"""Makes one record fit to keep: checked, classified, with no secret and no content."""

import json
import math
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from shp_trace.core.access_fields import access_fields
from shp_trace.core.redaction import secrets_in
from shp_trace.core.schema import AMOUNTS, CONTENT, COUNTS, ENVELOPE, METADATA, SCHEMA_VERSION
from shp_trace.readers.decoding import NO_TIME, BadLine
from shp_trace.readers.stream.shellpilot import accesses_of_call, classify

MAX_USD, MAX_COUNT = 10**8, 10**11
_USAGE = [name for name in COUNTS if name != "iterations"]
_NAMES = re.compile(r"[\w.:-]{1,64}")


def check_envelope(record: Any) -> None:
    """Refuse what is no record of a stream in a version that we know."""
    if not isinstance(record, dict) or not isinstance(record.get("type"), str):
        raise BadLine("not_a_record", "not a record: it has no type")
    version = record.get("schemaVersion", SCHEMA_VERSION)
    if version not in (SCHEMA_VERSION, str(SCHEMA_VERSION)):
        shown = version if _NAMES.fullmatch(str(version)) else "?"
        cause = f"schemaVersion is {shown}, and this release reads {SCHEMA_VERSION}"
        raise BadLine("newer_schema", cause)
    if not isinstance(record.get("data") or {}, dict):
        raise BadLine("not_a_record", "not a record: its data is not an object")


def clean(
    record: dict[str, Any], include_content: bool, *, classified: bool = False
) -> tuple[dict[str, Any], list[tuple[str, str]], set[str]]:
    """Give the record to keep, its problems as code and cause, and the kinds of secret in it."""
    secrets: set[str] = set()
    record = secrets_in(record, secrets)
    data = dict(record.get("data") or {})
    problems = check_numbers(data)
    if not classified:
        classify(record["type"], data, include_content)
        is_silent = not record.get("treeId") and not data.keys() & {"access", "accesses"}
        if record["type"] == "tool.call" and is_silent:
            # Once more, since a secret may have hidden behind an escape.
            redact = partial(secrets_in, found=secrets)
            data |= access_fields(accesses_of_call(data), redact, include_content)
    kept = {name: record[name] for name in ENVELOPE if name in record}
    kept["data"] = {
        name: json.dumps(value) if isinstance(value, dict | list) else value
        for name, value in data.items()
        if value is not None
        and (name in METADATA or (include_content and name in CONTENT))
        and not (isinstance(value, float) and not math.isfinite(value))
    }
    return kept, problems, secrets


def time_problem(record: dict[str, Any]) -> tuple[str, str]:
    """Word the problem of a timestamp that SQL could not read."""
    with suppress(TypeError, ValueError):
        year = datetime.fromisoformat(record.get("timestamp")).year  # type: ignore[arg-type]
        return "bad_time", f"the timestamp is in the year {year}; the record is kept with no time"
    return "bad_time", NO_TIME


def check_numbers(data: dict[str, Any]) -> list[tuple[str, str]]:
    """Drop each amount and count that cannot be true, and give the problems as code and cause."""
    problems = []
    for name in AMOUNTS:
        if data.get(name) is not None and (fault := _fault(data, name, MAX_USD, whole=False)):
            problems.append(("bad_amount", f"{name} is {fault}, so it is not counted"))
            del data[name]
    for name in COUNTS:
        if data.get(name) is not None and (fault := _fault(data, name, MAX_COUNT, whole=True)):
            problems.append(("bad_count", f"{name} is {fault}, so it is not counted"))
            # A price from the remaining counts would be wrong.
            for dropped in _USAGE if name in _USAGE else (name,):
                data.pop(dropped, None)
    return problems


def fault_in(value: Any, most: int, whole: bool) -> str | None:
    """Say why a number, which may be written as text, cannot be true."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or value != value:
        return "not a number"
    if value < 0:
        return "negative"
    if value >= most:
        return "too large to be true"
    return "not a whole number" if whole and value % 1 else None


def _fault(data: dict[str, Any], name: str, most: int, whole: bool) -> str | None:
    if fault := fault_in(data[name], most, whole):
        return fault
    value = float(data[name]) if isinstance(data[name], str) else data[name]
    data[name] = int(value) if whole else value
    return None
