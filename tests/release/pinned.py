"""The files that each release wrote, and its answers. `make.py` made them."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.release.observe import ASKED

# Sentences for people, and the rank among copies, are no part of an answer.
_FREE = {"cause", "detail", "message", "description", "preference"}
_FREE |= {"advice", "price_advice", "caveats"}
# The first release left these null for the sources whose tools it did not know.
_FILLED_SINCE = {"access", "resource"}


class Release:
    def __init__(self, name):
        self.name, self.asked, self._folder = name, ASKED[name], Path(__file__).parent / name
        self.pinned = json.loads(lzma.decompress((self._folder / "answers.json.xz").read_bytes()))

    def unpack(self, to):
        shutil.copytree(self._folder, to)
        for packed in list(to.rglob("*.xz")):
            packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
            packed.unlink()
        return to


def point_checkpoint_at(url):
    with closing(sqlite3.connect("checkpoint.db")) as checkpoint, checkpoint:
        checkpoint.execute("UPDATE endpoints SET address = replace(address, 'ENDPOINT', ?)", [url])


def differences(old, new, at=""):
    """List where `new` lacks a key or a value of `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = [f"{at}.{key} is gone" for key in old.keys() - new.keys()]
        for key in (old.keys() & new.keys()) - _FREE:
            if not (key in _FILLED_SINCE and old[key] is None):
                found += differences(old[key], new[key], f"{at}.{key}")
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [each for nth, pair in pairs for each in differences(*pair, f"{at}[{nth}]")]
    return [] if old == new else [f"{at} was {old!r} and is {new!r}"]


def lost_rows(old, new, at):
    """Match rows in any order. For each that has no match, say how the nearest one differs."""
    left, found = list(new), []
    for row in old:
        match = next((each for each in left if not differences(row, each)), None)
        if match is None:
            nearest = min((differences(row, each, at) for each in left), key=len, default=None)
            found += nearest or [f"{at} lost {row}"]
        else:
            left.remove(match)
    return found


def changed_answers(pinned, rows):
    """Compare what `observe.answers` gives with the release's."""
    found = []
    for name, old in pinned["rows"].items():
        found += lost_rows(old, rows[name], name)
        # Newer checks, and newer knowledge of other programs' tools, add rows to these.
        may_grow = name in ("coverage", "findings", "touched", "table capabilities")
        if len(rows[name]) != len(old) and not may_grow:
            found.append(f"{name} had {len(old)} rows and has {len(rows[name])}")
    return found
