"""`--owners`: a sheet that says whose work a project, a folder or a label is."""

import csv
import io
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from shp_trace.core.errors import InputError

MOST_BYTES = 10 * 2**20
_HEADER_WITHIN = 50
_OWNER = ("owner", "team")
_PLACES = ("project", "folder", "path", "directory")
_EITHER = ("match", "pattern")
_LABEL = "label"
_EXAMPLE = "such as `folder,owner`; `project`, `label` and `label:NAME` match too"

# How closely a rule fits: the greatest wins, so that sorting the sheet changes nothing.
Fit = tuple[int, ...]


@dataclass(frozen=True)
class Rule:
    line: int
    owner: str
    places: tuple[str, ...]
    labels: frozenset[tuple[str, str]]

    def fit(self, project: str, labels: set[tuple[str, str]], log: str) -> Fit | None:
        fits = [_fit(place, project, log) for place in self.places]
        if None in fits or not self.labels <= labels:
            return None
        return (
            len(self.labels) + len(fits),
            len(self.labels),
            *max(filter(None, fits), default=()),
        )


class Owners:
    """The rules of one file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = os.fspath(path)
        self.rules = list(_rules(self.name, _text(Path(path))))
        if not self.rules:
            raise InputError(f"{self.name} has a header and no row under it.")
        self._found: dict[tuple[object, ...], str | None] = {}

    def of(self, project: str | None, labels: Mapping[str, str], file: str) -> str | None:
        """Give the owner of work that was logged in `file`."""
        key = project, tuple(labels.items()), str(Path(file).parent)
        if key not in self._found:
            pairs = {(_folded(name), _folded(value)) for name, value in labels.items()}
            self._found[key] = self._closest(_normal(project or ""), pairs, _absolute(key[2]))
        return self._found[key]

    def _closest(self, project: str, labels: set[tuple[str, str]], log: str) -> str | None:
        fits = {rule: fit for rule in self.rules if (fit := rule.fit(project, labels, log))}
        best = max(fits.values(), default=None)
        closest = [rule for rule, fit in fits.items() if fit == best]
        for other in closest:
            if other.owner != closest[0].owner:
                raise InputError(
                    f"{self.name}:{other.line}: this row gives {other.owner!r} the same work that "
                    f"line {closest[0].line} gives {closest[0].owner!r}. Remove one, or add a row "
                    "with both conditions."
                )
        return closest[0].owner if closest else None


def _fit(place: str, project: str, log: str) -> Fit | None:
    """Prefer the project's name to a folder above it, and either to the folder of the log."""
    name, letters = _normal(place), len(_normal(place).replace("*", ""))
    if not letters:
        return (0, 0) if name else None
    if _is_like(name, project):
        return (4 if "*" not in name else 2), letters
    if "/" not in name and _is_like(name, project.rpartition("/")[2]):
        return (3 if "*" not in name else 2), letters
    if _holds(name, project) or (project[:1] == "/" and _holds(_absolute(place), project)):
        return 2, letters
    return (1, letters) if _holds(_absolute(place), log) else None


def _holds(folder: str, path: str) -> bool:
    start = f"{folder.rstrip('/')}/"
    return _is_like(f"{start}*", f"{path}/") if "*" in start else f"{path}/".startswith(start)


def _is_like(pattern: str, text: str) -> bool:
    if "*" not in pattern:
        return pattern == text
    return bool(text) and fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))


@lru_cache(2**16)
def _normal(place: str) -> str:
    """A sheet may be typed on another system than the one that wrote the log."""
    return place and _folded(posixpath.normpath(_expanded(place).replace("\\", "/")))


def _folded(text: str) -> str:
    """macOS may keep an accent apart from its letter, and pasted text has no-break spaces."""
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(2**16)
def _absolute(place: str) -> str:
    return _normal(str(Path(_expanded(place)).absolute()))


def _expanded(place: str) -> str:
    return f"{Path.home()}{place[1:]}" if place[:2] in ("~", "~/", "~\\") else place


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise InputError(
            f"{path} is over {MOST_BYTES // 2**20} MB, the limit for a list of owners."
        )
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    text = from_bytes(data, threshold=9, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is in an encoding that we cannot read. Save it as CSV UTF-8.")
    return str(text)


def _rules(name: str, text: str) -> Iterator[Rule]:
    header, rows = _sheet(name, text)
    owner_at = next(header.index(word) for word in _OWNER if word in header)
    spellings: dict[str, str] = {}
    for line, cells in rows:
        given = [(head, cell) for head, cell in zip(header, cells, strict=False) if cell]
        given = [(head, cell) for head, cell in given if _is_condition(head)]
        owner = "".join(cells[owner_at : owner_at + 1])
        is_remark = any(cells[:1]) and cells[0].startswith("#")
        if is_remark or not (owner or given) or list(map(_heading, cells)) == header:
            continue
        if any(cells[len(header) :]):
            raise InputError(f"{name}:{line}: more cells than the header has. Quote the text.")
        if not given:
            raise InputError(f"{name}:{line}: {owner!r} owns nothing. `*` matches all the rest.")
        if owner:  # A row that is not filled in yet leaves its work to the others.
            owner = spellings.setdefault(_folded(owner), owner)
            yield _rule(f"{name}:{line}", line, owner, given)


def _rule(where: str, line: int, owner: str, given: list[tuple[str, str]]) -> Rule:
    places, labels = [], set()
    for head, cell in given:
        if head in _PLACES or (head in _EITHER and "=" not in cell):
            places.append(re.sub(r"(?i)^(?:project|folder):\s*", "", cell))
            continue
        pair = f"{head}={cell}" if ":" in head else cell
        name, equals, value = _folded(pair).removeprefix(f"{_LABEL}:").partition("=")
        if not equals:
            raise InputError(f"{where}: write a label as NAME=VALUE, not {cell!r}.")
        labels.add((name.strip(), value.strip()))
    return Rule(line, owner, tuple(places), frozenset(labels))


def _sheet(name: str, text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Find the header, which shows the separator too. A title may stand above it."""
    for separator in ",;\t|":
        rows = _rows(name, text, separator)
        for _, (_, cells) in zip(range(_HEADER_WITHIN), rows, strict=False):
            header = list(map(_heading, cells))
            if not set(_OWNER).isdisjoint(header) and any(map(_is_condition, header)):
                return header, rows
    raise InputError(f"{name}:1: there is no header that names an owner and its work, {_EXAMPLE}.")


def _rows(name: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{name}:{reader.line_num}: {error}") from None


def _heading(cell: str) -> str:
    word = cell.casefold()
    return word if ":" in word else word.removesuffix("s")


def _is_condition(heading: str) -> bool:
    return heading in (*_PLACES, *_EITHER, _LABEL) or heading.startswith(f"{_LABEL}:")
