"""The SQL files in queries/, by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from shp_trace.core.errors import InputError

_COMMENT = re.compile(r"--[^\n]*")
_PART = re.compile(r"\$(measures|spent|best)\b")
_SOURCE = re.compile(r"\b(?:FROM|JOIN)\s+(\w+)")


@dataclass(frozen=True)
class Query:
    """One file. Its first comment describes it, and begins `view.` if it is never worth keeping."""

    name: str
    sql: str

    @property
    def description(self) -> str:
        head = re.match(r"\s*((?:--[^\n]*\n)*)", self.sql)
        lines = head[1].splitlines() if head else []
        return " ".join(line.removeprefix("--").strip() for line in lines)

    @property
    def is_view(self) -> bool:
        return self.sql.startswith("-- view.")


@cache
def folder(name: str) -> dict[str, Query]:
    """Give the queries of `model`, `questions` or `checks`, from any folder below it too."""
    return {
        stem: Query(stem, with_parts(path.read_text("utf-8")))
        for path in _files(files("shp_trace.queries").joinpath(name))
        if (stem := path.name.removesuffix(".sql")) != path.name
    }


def with_parts(sql: str) -> str:
    """Put in the pieces that queries share, such as `$measures`."""
    return _PART.sub(lambda named: with_parts(text(f"{named[1]}.sql")), sql)


def _files(folder: Traversable) -> Iterator[Traversable]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        yield from _files(path) if path.is_dir() else [path]


@cache
def text(name: str) -> str:
    return files("shp_trace.queries").joinpath(name).read_text("utf-8")


def tables_read(sql: str) -> list[str]:
    """List what one of our own queries reads, once for each time that it does."""
    return _SOURCE.findall(_COMMENT.sub("", sql))


def words(sql: str) -> list[str]:
    """List everything that could be a table's name in anyone's query."""
    return re.findall(r"\w+", sql.lower())


def single_query(sql: str) -> str:
    """Give a user's query without its closing semicolon, and refuse any other statement."""
    import duckdb

    try:
        statements = duckdb.extract_statements(sql)
    except duckdb.Error as error:
        raise InputError(str(error)) from error
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise InputError("a check must be one SELECT statement.")
    return re.sub(r";(?:\s|;|--[^\n]*)*\Z", "", sql)
