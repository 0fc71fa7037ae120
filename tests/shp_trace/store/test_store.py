import subprocess
import sys
from decimal import Decimal

import duckdb
import pytest

from tests.support.streams import Stream, one_call
from tests.support.traces import CHAT, USAGE, agent, span, write_trace

# Dies as kill -9 would, with all of an ingest written but not committed.
KILLED = """
import os, signal, sys
from shp_trace.cli.main import main
from shp_trace.store.ingest import _Ingest

class Dying:
    def __init__(self, db): self.db = db
    def __getattr__(self, name): return getattr(self.db, name)
    def commit(self): os.kill(os.getpid(), signal.SIGKILL)

write = _Ingest.write
def dying_write(self):
    self._db = Dying(self._db)
    write(self)
_Ingest.write = dying_write
main()
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "audit.duckdb"


def change(store, sql):
    with duckdb.connect(store) as db:
        db.execute(sql)


def test_a_kill_leaves_the_store_as_it_was(run, ask, logs, store):
    for number in (1, 2):
        one_call(Stream(), 1).write(logs / f"{number}.jsonl")
        command = [sys.executable, "-c", KILLED, "ingest", logs, "--store", store]
        assert subprocess.run(command).returncode == -9
        if number == 1:
            assert "empty store" in run("summary", store, status=2).stderr
        else:
            assert ask("summary", store)["total_usd"] == 1
        run("ingest", logs, "--store", store)
        assert ask("summary", store)["total_usd"] == number


def test_old_calls_keep_their_rates_until_repriced(run, ask, logs, store, prices):
    stream = Stream()
    child = stream.tree().child().call(None)
    run("ingest", stream.write(logs / "e.jsonl"), "--store", store, "--prices", prices)
    prices.write_text("[test-model]\ninput = 10\noutput = 100\n")
    assert "is not applied" in run("summary", store, "--prices", prices).stderr
    child.call(None)
    run("ingest", stream.write(logs / "e.jsonl"), "--store", store, "--prices", prices)
    assert ask("summary", store)["total_usd"] == Decimal("0.022")
    run("ingest", "--store", store, "--reprice")
    assert ask("summary", store)["total_usd"] == Decimal("0.04")


def test_a_trace_that_arrives_over_two_ingests_is_counted_once(run, ask, logs, store):
    for each in span(agent("a") | USAGE, span(CHAT)):
        run("ingest", write_trace(logs / each["spanId"], [each]), "--store", store)
    assert ask("summary", store)["input_tokens"] == 1000


def test_content_is_kept_only_on_request(run, logs, store):
    stream = Stream()
    stream.tree().child(prompt="my private words", newField="my private words")
    stream.write(logs / "e.jsonl").open("a").write('{"data": {"prompt": "my private wo')
    run("ingest", logs, "--store", store)
    assert b"private" not in store.read_bytes()
    assert "private" not in run("sql", "FROM events", "--format=csv", store).stdout
    run("ingest", logs, "--store", store.with_name("full"), "--include-content")
    assert (
        run("sql", "FROM events", "--format=csv", store.with_name("full")).stdout.count(
            "my private words"
        )
        == 1
    )


def test_duckdb_alone_can_read_the_tables(run, demo, store):
    run("ingest", demo / "events.jsonl", "--store", store)
    with duckdb.connect(store, read_only=True) as db:
        tables = "events spans agents charges tool_calls capabilities trees".split()
        assert all(db.execute(f"FROM {name}").fetchall() for name in tables)
        assert db.execute("FROM problems").fetchall() == []
    assert run("audit", store).stdout == run("audit", demo / "events.jsonl").stdout


def test_a_store_that_other_sql_modelled_is_modelled_afresh(run, ask, logs, store):
    run("ingest", one_call(Stream(), 1).write(logs / "1.jsonl"), "--store", store)
    change(
        store, "UPDATE shp_trace SET value = 'old' WHERE name = 'model_hash'; DELETE FROM charges"
    )
    assert ask("summary", store)["total_usd"] == 1
    run("ingest", one_call(Stream(), 2).write(logs / "2.jsonl"), "--store", store)
    assert ask("summary", store)["total_usd"] == 3


def test_other_files_and_newer_formats_are_refused_and_untouched(run, logs, store):
    path = one_call(Stream()).write(logs / "e.jsonl")
    before = path.read_bytes()
    assert "not a store" in run("ingest", logs, "--store", path, status=2).stderr
    assert path.read_bytes() == before
    run("ingest", logs, "--store", store)
    change(store, "UPDATE shp_trace SET value = '2' WHERE name = 'format_version'")
    assert "Upgrade shp-trace" in run("summary", store, status=2).stderr
    change(store, "DROP TABLE shp_trace")
    assert "no store that `ingest` made" in run("ingest", logs, "--store", store, status=2).stderr
