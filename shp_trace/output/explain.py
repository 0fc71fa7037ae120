"""What `explain` found, in the words that the terminal and the report share."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from shp_trace.core.text import counted, printable
from shp_trace.output.amounts import amount_in, amount_in_words
from shp_trace.output.drivers import wording
from shp_trace.output.names import key_text, short_id, titled, tree_name
from shp_trace.output.rows import Row
from shp_trace.output.screen import Screen

MOST_LINES = 59
_BAR = 12
_KINDS = {
    "input": "fresh input",
    "cache_read": "cache reads",
    "cache_write": "cache writes",
    "requests": "fees for requests and searches",
    "stated": "stated costs that no rates at hand can split (--prices)",
    None: "work with no price or no usage on record",
}


class Section(NamedTuple):
    key: str
    heading: str
    name: Callable[[Row], str]


SECTIONS = (
    Section("token_kinds", "By kind of token", lambda r: _KINDS.get(r["token_kind"], "output")),
    Section("models", "By model", lambda row: key_text("model", row["model"])),
    Section("trees", "The dearest conversations", tree_name),
    Section("children", "The dearest sub-agents", titled),
)


def share(usd: Decimal | None, whole: Decimal) -> str:
    if not usd or not whole:
        return ""
    return "<1%" if usd < whole / 100 else f"{usd / whole:.0%}"


def headline(found: Row) -> str:
    total = amount_in_words(found["total_usd"], found["certainty"])
    calls = counted(found["calls"], "model call")
    if total == "unknown":
        return f"The cost of {calls} is unknown."
    kinds = found["token_kinds"]["rows"]
    if not kinds:
        return "Nothing was spent."
    most = f", {share(kinds[0]['usd'], found['total_usd'])} of it on {SECTIONS[0].name(kinds[0])}"
    has_kind = kinds[0]["token_kind"] not in ("stated", None)
    return f"{total[0].upper()}{total[1:]} went on {calls}{most * has_kind}."


def explain_lines(found: Row, caveats: list[str], screen: Screen) -> Iterator[str]:
    """Give one screen. Caveats get the room that is left, and `summary` has the rest."""
    lines = [screen.styled(line, "bold") for line in screen.wrapped(headline(found))]
    for section in SECTIONS:
        lines += _section(section, found[section.key], found["total_usd"], screen)
    if found["drivers"]:
        lines += ["", _heading("What drove it", "these may overlap", screen)]
    for driver in found["drivers"]:
        lines += _driver(driver, found["total_usd"], screen)
    yield from lines
    said = [line for sentence in caveats for line in screen.wrapped(sentence)]
    room = MOST_LINES - len(lines) - 1
    if len(said) > room:
        said = []
        for shown, sentence in enumerate(caveats):
            if len(said) + len(screen.wrapped(sentence)) >= room:
                said += [_fitted(f"`summary` has {_doubts(len(caveats) - shown, shown)}.", screen)]
                break
            said += screen.wrapped(sentence)
    yield from [""] * bool(said) + said


def _doubts(count: int, shown: int) -> str:
    return f"{counted(count, 'more note' if shown else 'note')} on what the total leaves out"


def _section(section: Section, part: Row, whole: Decimal, screen: Screen) -> list[str]:
    if not part["rows"]:
        return []
    more = f"{part['more']:,} more, {amount_in(part, 'more_usd')}: " if part["more"] else ""
    lines = ["", _heading(section.heading, f"{more}query {part['query']}", screen)]
    for row in part["rows"]:
        filled = round(_BAR * (row["usd"] or 0) / (whole or 1))
        bar = f"{'█' * filled:{_BAR}}  " if screen.width >= 70 else ""
        where = [short_id(row)] if "trace_id" in row else []
        if row.get("started") and screen.width >= 90:
            where += [f"{row['started']:%Y-%m-%d}", _last_name(row["project"])]
        after = "".join(f"  {each}" for each in where if each)
        lines.append(_fitted(_figures(row, whole) + bar + section.name(row), screen, after))
    return lines


def _driver(driver: Row, whole: Decimal, screen: Screen) -> list[str]:
    place = driver["places"][0]
    words = wording(driver, place)
    figures = _figures(driver, whole)
    indent = " " * (len(figures) if screen.width >= 90 else 4)
    lead = "Most in" if len(driver["places"]) > 1 and place["usd"] else "In"
    where = " ".join(filter(None, [lead, titled(place), short_id(place)]))
    return [
        _fitted(figures + words.what, screen, f"  query {driver['query']}" * (screen.width >= 80)),
        _fitted(indent + where, screen, f" ({words.detail})" * (screen.width >= 70)),
        indent + screen.styled(_path(place, screen.width - len(indent)), "cyan"),
        _fitted(indent + words.cure, screen),
    ]


def _figures(row: Row, whole: Decimal) -> str:
    dollars, point, fraction = amount_in(row, "usd").partition(".")
    text = f"{dollars:>7}{point}{fraction}" if point else f"{dollars:>10}"
    return f"{text:13} {share(row['usd'], whole):>4}  "


def _heading(text: str, note: str, screen: Screen) -> str:
    rest = _fitted(f"{text}  ({note})", screen)[len(text) :]
    return screen.styled(text, "bold") + screen.styled(rest, "dim")


def _fitted(text: str, screen: Screen, after: str = "") -> str:
    """Cut a text short so that what comes `after` it stays on its line."""
    from shp_trace.output.layout import cut, width_of

    after = cut(printable(after), screen.width // 2)
    return cut(printable(text), screen.width - width_of(after)) + screen.styled(after, "dim")


def _path(place: Row, room: int) -> str:
    """Give file:line, less as many folders as it takes. JSON and the query have it whole."""
    from shp_trace.output.layout import width_of

    path = printable(f"{place['file']}:{place['line']}")
    while width_of(path) > room:
        path = "…" + re.sub(r"^…?.[^/\\]*(?=[/\\])|^…?.", "", path)
    return path


def _last_name(project: str | None) -> str:
    return re.split(r"[/\\]", (project or "").rstrip("/\\"))[-1][:20]
