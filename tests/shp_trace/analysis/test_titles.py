"""Titles, and the ids by which `--trace` finds a tree."""

import duckdb
import pyarrow.parquet as pq
import pytest

import shp_trace
from tests.support.streams import Stream, one_call
from tests.support.transcripts import SECRET_TEXT, SESSION, Thread, use

KEY = "ghp_" + "a1B2c3D4" * 6
TITLES = ("Mend the invoices", "Find the retry logic", "Review the ledger")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("titles")
    spawn = use("t1", "Agent", subagent_type="Explore", description=TITLES[1], prompt="Look.")
    main = Thread().says("m1", spawn).gets("t1", toolUseResult={"agentId": "a1"})
    main.add("ai-title", aiTitle="An earlier guess").add("custom-title", customTitle=TITLES[0])
    main.write(folder)
    Thread("a1").says("m2").write(folder)
    Thread(session="ses_Alpha1").says("m3").write(folder)
    long = Thread(session="ses_Alpha12").says("m4")
    long.add("ai-title", aiTitle=f"Rotate\n{KEY} {'and more ' * 20}").write(folder)
    stream = Stream()
    stream.tree().child(description=TITLES[2]).call().end()
    for trace in ("ab" * 16, "cd" * 16):
        first = len(stream.records)
        one_call(stream, tree={"conversationId": "thread-7"})
        for record in stream.records[first:]:
            record["traceId"] = trace
    stream.write(folder / "events.jsonl")
    return folder


def test_a_title_is_the_logged_name_redacted_and_cut(ask, logs):
    *whole, cut = sorted(row["title"] for row in ask("tree", logs) if row["title"])
    assert whole == sorted(TITLES)
    assert (cut[:8], cut[-1], len(cut)) == ("Rotate [", "…", 80)
    assert KEY[:20] not in cut


def test_a_prompt_stands_in_only_when_content_is_asked_for(ask, logs):
    words = ["tree", logs, "--trace", "ses_Alpha1"]
    assert [row["title"] for row in ask(*words)] == [None]
    assert [row["title"] for row in ask(*words, "--include-content")] == [SECRET_TEXT]


def test_no_titles_leaves_them_out_of_what_is_printed(run, logs, tmp_path):
    run("ingest", logs, "--store", tmp_path / "s.duckdb")
    run("archive", logs, "--to", tmp_path / "archive")
    everything = (
        "SELECT e::VARCHAR FROM events e UNION ALL SELECT title FROM agents "
        "UNION ALL SELECT title FROM trees"
    )
    for source in (logs, tmp_path / "s.duckdb", tmp_path / "archive"):
        shown, hidden = (
            run("sql", everything, source, "--format", "csv", *flag).stdout
            for flag in ([], ["--no-titles"])
        )
        assert [(title in shown, title in hidden) for title in TITLES] == [(True, False)] * 3


def test_no_titles_leaves_them_out_of_what_is_stored(run, logs, tmp_path):
    run("convert", logs, "-o", tmp_path / "spans.json")
    assert TITLES[0] in (tmp_path / "spans.json").read_text()
    inputs = [logs, tmp_path / "spans.json", "--no-titles"]
    run("ingest", *inputs, "--store", tmp_path / "s.duckdb")
    run("archive", *inputs, "--to", tmp_path / "archive")
    with duckdb.connect(tmp_path / "s.duckdb") as db:
        rows = [db.table(name).fetchall() for (name,) in db.execute("SHOW TABLES").fetchall()]
    rows += [pq.read_table(path).to_pylist() for path in tmp_path.rglob("*.parquet")]
    assert "Explore" in str(rows)
    assert [title for title in TITLES if title in str(rows)] == []


@pytest.mark.parametrize(
    ("id", "trees", "calls"),
    [
        (SESSION.upper(), 1, 2),
        (SESSION[:11], 1, 2),
        ("ses_Alpha1", 1, 1),  # Whole, though it is the start of another.
        ("thread-7", 2, 2),
        ("%", 0, 0),
    ],
)
def test_trace_takes_a_programs_own_id_or_its_start(logs, id, trees, calls):
    with shp_trace.load(logs, trace=id) as run:
        assert run.summary().select(["trees", "calls"]).to_pylist() == [
            {"trees": trees, "calls": calls}
        ]
        assert len(set(run.tree()["tree_id"].to_pylist())) == trees


def test_a_start_of_two_ids_is_refused_and_an_archive_is_searched_whole(run, ask, logs, tmp_path):
    run("archive", logs, "--to", tmp_path)
    refusal = run("summary", tmp_path, "--trace", "ses_", status=2).stderr
    assert "ses_Alpha1, ses_Alpha12" in refusal
    assert ask("summary", tmp_path, "--trace", SESSION[:8])["calls"] == 2
