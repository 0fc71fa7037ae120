"""Titles: the short names that programs log for conversations and children."""

from typing import TYPE_CHECKING, Literal

from shp_trace.core.schema import TITLE_CHARS
from shp_trace.engine.text import literal

if TYPE_CHECKING:  # Workers use this module, and load no DuckDB.
    import duckdb

Titles = Literal["logged", "none", "prompts"]
"""Which a question shows. With `prompts`, the start of a prompt stands in for a missing one."""

# A description stands in for a title, so it goes with it.
_IN_JSON = [(rf'"{key}":\s*"(?:[^"\\]|\\.)*"', f'"{key}":null') for key in ("title", "description")]


def as_title(text: str | None) -> str | None:
    """Put redacted text on one line, and cut it to length."""
    line = " ".join((text or "").split())
    return (line if len(line) <= TITLE_CHARS else f"{line[: TITLE_CHARS - 1]}…") or None


def as_title_sql(text: str) -> str:
    """The same, for text that only SQL sees."""
    line = rf"nullif(trim(regexp_replace({text}, '\s+', ' ', 'g')), '')"
    cut = f"left({line}, {TITLE_CHARS - 1}) || '…'"
    return f"CASE WHEN length({line}) > {TITLE_CHARS} THEN {cut} ELSE {line} END"


def shown(events: str, titles: Titles) -> str:
    """Give a query of events with the titles that a question is to show."""
    if titles == "logged":
        return events
    prompt = as_title_sql("data ->> '$.prompt'")
    title, data = {
        "none": ("CAST(NULL AS VARCHAR)", _blanked("data")),
        "prompts": (f"coalesce(title, {prompt})", "data"),
    }[titles]
    return f"SELECT * EXCLUDE (title, data), {title} AS title, {data} AS data FROM ({events}) t"


def forget(db: "duckdb.DuckDBPyConnection") -> None:
    """Take them out of what has just been read, before any of it is kept."""
    db.execute(
        f"UPDATE loaded SET title = NULL, data = {_blanked('data')} "
        "WHERE title IS NOT NULL OR contains(data, 'description')"
    )
    db.execute(f"UPDATE held_spans SET span = {_blanked('span')}")


def _blanked(json: str) -> str:
    for pattern, blank in _IN_JSON:
        json = f"regexp_replace({json}, {literal(pattern)}, {literal(blank)}, 'g')"
    return json
