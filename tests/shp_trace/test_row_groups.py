"""For large logs the command line keeps its tables in small row groups, and answers the same."""

import duckdb
import pytest

from benchmarks.generate import Trees, whole_trees, write
from shp_trace.analysis import opening
from shp_trace.cli import asking
from shp_trace.engine import duck

ROWS = "CREATE TABLE t AS SELECT md5(n::VARCHAR) AS text FROM range(200000) r(n)"
GROUPS = "SELECT count(DISTINCT row_group_id) FROM pragma_storage_info('t')"


@pytest.fixture
def log(tmp_path):
    write(tmp_path / "run.jsonl", whole_trees(Trees(1), 6000))
    return tmp_path / "run.jsonl"


@pytest.fixture
def as_large(monkeypatch):
    def begin():
        monkeypatch.setattr(asking, "cores", lambda: 2)
        monkeypatch.setattr(opening, "_LARGE_BYTES", 0)
        monkeypatch.setattr(duck, "_GROUP_ROWS", 2048)

    return begin


def test_no_row_is_written_to_the_file(tmp_path):
    with duck.connect(tmp_path, small_groups=True) as db, db.cursor() as other:
        assert other.execute(ROWS).execute(GROUPS).fetchall()[0][0] > 6
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2**15


def test_where_no_file_can_be_made_the_tables_are_as_usual(tmp_path):
    with duck.connect(tmp_path / "absent", small_groups=True) as db:
        assert db.execute(ROWS).execute(GROUPS).fetchall() == [(2,)]


@pytest.mark.parametrize("question", ["summary", "tree"])
def test_the_answer_is_the_same(run, log, as_large, monkeypatch, question):
    usual, used, use = run(question, log, "--format", "json").output, [], duck._use_small_groups
    monkeypatch.setattr(duck, "_use_small_groups", lambda *given: used.append(use(*given)))
    as_large()
    assert run(question, log, "--format", "json").output == usual
    assert len(used) == 1


def test_a_file_that_a_user_s_sql_writes_is_whole(run, log, as_large, tmp_path):
    as_large()
    run("sql", f"ATTACH '{tmp_path}/own.db'; CREATE TABLE own.t AS FROM events; SELECT 1", log)
    (tmp_path / "own.db").rename(tmp_path / "moved.db")
    with duckdb.connect(tmp_path / "moved.db") as db:
        assert db.execute("SELECT count(*) FROM t").fetchall() == [(log.read_text().count("\n"),)]
