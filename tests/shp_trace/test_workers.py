import os
import random
import signal
import subprocess
import sys
from contextlib import ExitStack
from io import BytesIO
from operator import length_hint

import pytest

from benchmarks.generate import Trees, whole_trees, write
from benchmarks.transcripts import Transcripts
from shp_trace.analysis.opening import open_model
from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.core.workers import _ALONE_FIRST, mapped, shared_workers, start_workers
from shp_trace.engine import assembling, duck, pieces
from shp_trace.engine.reading import Reading
from shp_trace.engine.scope import Scope
from shp_trace.export.spans import encoded_spans
from shp_trace.export.writing import encoding_for, write_spans
from shp_trace.otel.mappings import find_mapping
from tests.support.streams import write_json_lines
from tests.support.traces import CHAT, USAGE, agent, request, span


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda path, workers=1: open_model(
            [str(path)], Scope(), Prices(), Reading(workers=workers), stack
        )[0]


def test_results_come_in_order():
    numbers = random.Random(1).sample(range(-99, 0), 30)
    assert list(mapped(abs, numbers, 2)) == [-number for number in numbers]


def test_workers_that_are_there_begin_before_a_result_is_asked_for():
    pieces = iter(range(30))
    with shared_workers():
        start_workers(2)
        results = mapped(abs, pieces, 2)
        begun = 30 - length_hint(pieces)
        assert list(results) == list(range(30))
    assert 0 < begun < 10


def _die_at_five(number):
    return os.kill(os.getpid(), signal.SIGKILL) if number == 5 else number


def test_a_killed_worker_is_an_error_and_not_a_smaller_total():
    with pytest.raises(InputError, match="worker process was killed"):
        list(mapped(_die_at_five, range(9), 2))


def test_workers_end_with_a_killed_parent():
    script = (
        "import os; from shp_trace.core.workers import mapped\n"
        "for n in mapped(abs, range(99), 2): n == 20 and os.kill(os.getpid(), 9)"
    )
    # The pipes stay open, and this times out, for as long as a worker lives.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="Only there are workers forked.")
@pytest.mark.parametrize("has_thread", [False, True])
def test_workers_are_forked_only_while_there_is_no_other_thread(has_thread):
    script = (
        "import sys, threading; from shp_trace.core.workers import mapped\n"
        f"if {has_thread}: threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "sys.mark = 1\n"
        'print(list(mapped(eval, [\'hasattr(__import__("sys"), "mark")\'] * 9, 2))[-1])'
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.stdout.strip() == str(not has_thread).encode()


def test_workers_read_transcripts_as_one_process_does(tmp_path, opened, monkeypatch):
    Transcripts(1).write(tmp_path, 12 * 10**6)
    torn = list(tmp_path.glob("projects/*/*.jsonl"))
    for path in torn:
        path.write_bytes(path.read_bytes() + b'{"type":"assis')
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 1)
    alone, shared = opened(tmp_path), opened(tmp_path, workers=2)
    assert len(alone.rows("FROM problems")) == len(torn) > _ALONE_FIRST
    for table in ("all_events", "sources", "problems"):
        assert shared.rows(f"FROM {table} ORDER BY ALL") == alone.rows(f"FROM {table} ORDER BY ALL")


@pytest.mark.parametrize("hashes", [False, True])
def test_what_a_reader_puts_off_is_done_whenever_a_round_ends(tmp_path, monkeypatch, hashes):
    def events_at(round_bytes):
        monkeypatch.setattr(pieces, "_ROUND_BYTES", round_bytes)
        with ExitStack() as stack:
            model, _ = open_model([str(tmp_path)], Scope(), Prices(), Reading(hashes=hashes), stack)
            return model.rows("FROM all_events ORDER BY ALL")

    Transcripts(1).write(tmp_path, 3 * 10**6)
    at_once = events_at(2**40)
    assert len({event["trace_id"] for event in at_once if event["type"] == "usage"}) > 1
    assert events_at(1) == at_once


def test_workers_read_traces_as_one_process_does(tmp_path, opened, monkeypatch):
    odd = CHAT | {"gen_ai.usage.odd": 1}
    trees = [span(agent("a") | USAGE, span(odd)) for _ in range(1200)]
    spans = [each | {"traceId": f"{n + 1:032x}"} for n, tree in enumerate(trees) for each in tree]
    random.Random(1).shuffle(spans)
    lines = [*(request(spans[first::8]) for first in range(8)), request([{}])]
    path = write_json_lines(tmp_path / "spans.jsonl", lines)
    alone = opened(path)
    monkeypatch.setattr(assembling, "_PIECE_BYTES", 1)
    monkeypatch.setattr(assembling, "_PIECE_PARTS", 301)
    shared = opened(path, workers=2)
    assert len(alone.rows("FROM all_events WHERE type = 'usage'")) == len(trees)
    assert len(alone.rows("FROM problems")) == 2
    for table in ("all_events", "sources", "problems"):
        assert shared.rows(f"FROM {table} ORDER BY ALL") == alone.rows(f"FROM {table} ORDER BY ALL")


def test_a_span_is_never_cut_in_two_between_pieces(tmp_path, opened, monkeypatch):
    write(tmp_path / "run.jsonl", whole_trees(Trees(1), 600))
    model, mapping = opened(tmp_path), find_mapping("genai")
    encoding = encoding_for(mapping, None, protobuf=True)
    [whole] = [list(spans.each()) for spans in encoded_spans(model, mapping, encoding)]
    monkeypatch.setattr(duck, "BATCH_ROWS", 7)
    batches = list(encoded_spans(model, mapping, encoding))
    assert len(batches) > 50
    assert [span for spans in batches for span in spans.each()] == whole

    def written(threads):
        out = BytesIO()
        return write_spans(model, mapping, encoding, out, threads=threads), out.getvalue()

    assert written(2) == written(1)
    assert written(2)[0] == len(whole)
