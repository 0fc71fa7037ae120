"""Writing to what a release stored brings it up to date, and a kill does no harm."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import shp_trace
from tests.release import observe
from tests.support.streams import Stream, one_call
from tests.support.traces import CHAT, span, write_trace

pytestmark = pytest.mark.usefixtures("released")

# Dies as by kill -9 just after the first statement that holds the words in its first argument.
KILLED = """
import os, signal, sys
from shp_trace.cli.main import main
from shp_trace.store.ingest import _Ingest

words = sys.argv.pop(1)

class Dying:
    def __init__(self, db): self.db = db
    def __getattr__(self, name): return getattr(self.db, name)
    def commit(self): self.execute("COMMIT")
    def execute(self, sql, *values):
        result = self.db.execute(sql, *values)
        if words in sql:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

write = _Ingest.write
def dying_write(self):
    self._db = Dying(self._db)
    write(self)
_Ingest.write = dying_write
main()
"""
WRITE = {"store.duckdb": ["ingest", "--store"], "archive": ["archive", "--to"]}
FILES = {"v1": 7, "v2": 15}


def totals(*inputs):
    with shp_trace.load(*inputs, prices=observe.PRICES) as loaded:
        return loaded.query("totals").to_pylist()[0]


@pytest.mark.parametrize(
    ("release", "words", "committed"),
    [("v1", "ADD COLUMN", False)]
    + [(name, "VIEW problems", False) for name in FILES]
    + [(name, "COMMIT", True) for name in FILES],
    indirect=["release"],
)
def test_a_kill_during_migration_leaves_the_old_store_or_the_new(release, run, words, committed):
    [released], is_newer = release.pinned["rows"]["totals"], committed or release.name != "v1"
    one_call(Stream(), 100).write(Path("new.jsonl"))
    ingest = ["ingest", "new.jsonl", "--store", "store.duckdb"]
    assert subprocess.run([sys.executable, "-c", KILLED, words, *ingest]).returncode == -9
    with duckdb.connect("store.duckdb", read_only=True) as db:
        facts = dict(db.execute("FROM shp_trace").fetchall())
        has_newer = "service_tier" in db.sql("FROM events").columns
    assert (facts["format_version"] != "1", has_newer) == (is_newer, is_newer)
    assert totals("store.duckdb")["calls"] == released["calls"] + committed
    run(*ingest)
    assert totals("store.duckdb")["calls"] == released["calls"] + 1


@pytest.mark.parametrize("kept", WRITE)
def test_old_and_new_writes_make_one_whole(release, run, kept):
    with Path("logs/open.jsonl").open("a") as stream:
        stream.write(Path("open.rest").read_text())
    write_trace(Path("logs/more.json"), span(CHAT | {"gen_ai.response.id": "one-more"}))
    one_call(Stream(), 1, serviceTier="flex").write(Path("logs/new.jsonl"))
    said = run(*WRITE[kept], kept, "logs")
    assert "from 3 files" in said.stdout
    others = FILES[release.name] - 1
    assert f"Another release of shp-trace read {others} files of these. --reread" in said.stderr
    assert totals(kept) == totals("logs")


@pytest.mark.parametrize("kept", WRITE)
def test_rereading_gives_what_todays_readers_find(release, run, kept):
    said = run(*WRITE[kept], kept, "logs", "--reread")
    assert f"from {FILES[release.name]} files" in said.stdout
    assert "--reread" not in run(*WRITE[kept], kept, "logs").stderr
    sql = "SELECT trace_id, span_id, type, data FROM events ORDER BY ALL"
    with shp_trace.load(kept) as again, shp_trace.load("logs") as logs:
        assert again.sql(sql) == logs.sql(sql)
