"""Statements that run side by side keep to their own settings, and stop together."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from shp_trace import load
from shp_trace.core.errors import InputError
from shp_trace.engine.duck import DuckEngine, connect
from shp_trace.engine.lanes import Lanes

SETTING = "SELECT current_setting('disabled_optimizers') AS value"
ENDLESS = "SELECT sum(hash(i)) FROM range(1000000000000) t(i)"


@pytest.fixture
def engine(tmp_path):
    with connect(tmp_path) as db:
        yield DuckEngine(db, lanes=3)


def test_a_hint_binds_its_own_statement_alone(engine):
    statements = [SETTING + " /* hash the right side */" * (n % 3 == 0) for n in range(90)]
    with engine.together() as pool:
        values = [table["value"][0].as_py() for table in pool.map(engine.table, statements)]
    assert values == ["build_side_probe_side", "", ""] * 30
    assert engine.table(SETTING)["value"].to_pylist() == [""]


def test_as_many_run_at_once_as_there_are_lanes():
    lanes, entered = Lanes(2, print), threading.Event()

    def third():
        with lanes.taken(""):
            entered.set()

    with lanes.taken(""), lanes.taken(""):
        threading.Thread(target=third).start()
        assert not entered.wait(0.05)
    assert entered.wait(30)


def test_a_failure_stops_the_statements_that_run_and_those_that_wait(engine):
    with pytest.raises(InputError, match="nowhere"), engine.together() as pool:
        failing = pool.submit(engine.table, "FROM nowhere")
        endless = [pool.submit(engine.table, ENDLESS) for _ in range(20)]
        failing.result()
    assert all(job.cancelled() or job.exception() for job in endless)


def test_a_table_that_was_empty_can_be_built_again(engine):
    for rows in 0, 0, 2, 0:
        engine.keep("numbers", f"FROM range({rows})")
        assert engine.table("FROM numbers").num_rows == rows


@pytest.mark.parametrize("last", ["CREATE OR REPLACE", "ALTER", "CREATE VIEW"])
def test_so_can_one_that_ctrl_c_cut_short(engine, last):
    db = engine.db

    def execute(statements):
        for sql in statements.split(";"):
            db.execute(sql)
            if sql.startswith(last):
                raise KeyboardInterrupt
        return db

    engine.db = SimpleNamespace(execute=execute)
    with pytest.raises(KeyboardInterrupt):
        engine.keep("numbers", "FROM range(0)")
    engine.db = db
    engine.keep("numbers", "FROM range(0)")
    assert engine.table("FROM numbers").num_rows == 0


def test_threads_may_share_an_analysis(demo):
    with load(demo / "events.jsonl") as analysis, ThreadPoolExecutor(4) as pool:
        questions = analysis.summary, analysis.tree, analysis.spend, analysis.caveats
        at_once = list(pool.map(lambda ask: ask(), questions))
        assert at_once == [ask() for ask in questions]


def test_a_programs_own_transaction_sees_the_tables_that_are_built_for_it(demo):
    with load(demo / "events.jsonl") as analysis:
        analysis.sql("BEGIN")
        assert analysis.sql("FROM charges").num_rows
