"""What a tool's span says that the call touched."""

from collections.abc import Mapping
from typing import Any

from shp_trace.core.accesses import Access, accesses_of
from shp_trace.readers.traces.facts import Facts, decoded
from shp_trace.readers.traces.span import Span

ACCESSES = "shp.received.accesses"
"""Where `receive` has dropped a tool's arguments, this says what they touched."""


def tool_name(span: Span, facts: Facts) -> str:
    return str(facts.get("tool") or span.name.removeprefix("execute_tool "))


def arguments_of(span: Span, facts: Facts) -> Any:
    if "arguments" in facts or "arguments_event" not in facts:
        return facts.get("arguments")
    asked = (given for name, _, given in span.events() if name == facts["arguments_event"])
    return next(asked, {}).get("content")


def touched_by(span: Span, facts: Facts, with_content: bool) -> tuple[Access, ...]:
    if (noted := accesses_in(span.attributes)) is not None:
        return noted
    arguments = arguments_of(span, facts)
    found = accesses_of(facts.get("program"), tool_name(span, facts), arguments)
    return found if with_content else without_content(found)


def without_content(accesses: tuple[Access, ...]) -> tuple[Access, ...]:
    """Put each command's outline in its place, padded so that two commands still differ."""
    steps: dict[str | None, int] = {}
    return tuple(
        each._replace(whole=(each.command or "…") + " " * steps.setdefault(each.whole, len(steps)))
        if each.whole
        else each
        for each in accesses
    )


def accesses_in(attributes: Mapping[str, Any]) -> tuple[Access, ...] | None:
    rows = decoded(attributes.get(ACCESSES))
    is_sound = isinstance(rows, list) and all(
        isinstance(row, list)
        and len(row) in (3, 4)
        and isinstance(row[0], str)
        and all(isinstance(value, str | None) for value in row)
        for row in rows
    )
    return tuple(Access(*row) for row in rows) if is_sound else None
