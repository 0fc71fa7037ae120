"""Titles: the short names that programs log for conversations and children."""

from shp_trace.core.schema import TITLE_CHARS
from shp_trace.engine.text import literal

_STRING = r'\s*"(?:[^"\\]|\\.)*"'


def as_title(text: str | None) -> str | None:
    """Put redacted text on one line, and cut it to length."""
    line = " ".join((text or "").split())
    return (line if len(line) <= TITLE_CHARS else f"{line[: TITLE_CHARS - 1]}…") or None


def as_title_sql(text: str) -> str:
    """The same, for text that only SQL sees."""
    line = rf"nullif(trim(regexp_replace({text}, '\s+', ' ', 'g')), '')"
    cut = f"left({line}, {TITLE_CHARS - 1}) || '…'"
    return f"CASE WHEN length({line}) > {TITLE_CHARS} THEN {cut} ELSE {line} END"


def without_titles(events: str) -> str:
    """Take them out of a query of events, with the descriptions that stand in for them."""
    data = "data"
    for key in ('"title":', '"description":'):
        data = f"regexp_replace({data}, {literal(key + _STRING)}, '{key}null', 'g')"
    return (
        f"SELECT * EXCLUDE (title, data), CAST(NULL AS VARCHAR) AS title, {data} AS data "
        f"FROM ({events}) titled"
    )


def titled_by_prompts(events: str) -> str:
    """Let the start of a prompt stand in where no title was logged. It is never stored as one."""
    prompt = as_title_sql("data ->> '$.prompt'")
    return f"SELECT * EXCLUDE (title), coalesce(title, {prompt}) AS title FROM ({events}) titled"
