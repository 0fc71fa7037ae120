"""Runs that were resumed, killed, printed twice, or recorded by something else too."""

import pytest

from tests.shp_trace.readers.agents.test_claude_print import FIRST, SECOND, transcript_of
from tests.support import traces
from tests.support.agent_logs import Printed
from tests.support.streams import Stream
from tests.support.transcripts import spawn

SESSION, OTHER = Printed().session, "bbbbbbbb-0000-4000-8000-00000000000b"
each_form = pytest.mark.parametrize("form", ["stream-json", "json"])


def printed(nth, sent, whole=None, form="json", child=False, session=SESSION):
    """Give a run whose one call of its own sent this much, and whose sums come to `whole`."""
    out = Printed(session, minute=nth)
    out.says(f"{FIRST}{nth}", sent, *[spawn(f"toolu_{nth}", "Explore")] * child)
    sums = whole and (whole, whole // 10)
    out.result((sent, sent // 10), sums, result_index=0, subagent_stats={"spawned": int(child)})
    if form == "json":
        del out.lines[:-1], out.lines[0]["timestamp"]
    return numbered(out, nth)


def numbered(out, nth):
    for line in out.lines:
        line["uuid"] += f"-{nth}"
    return out


def joined(*outs):
    whole = Printed()
    whole.lines = [line for out in outs for line in out.lines]
    return whole


def written(folder, *outs):
    return [out.write(folder, f"{9 - nth}.jsonl") for nth, out in enumerate(outs)]


def ledger(folder, *sent, **more):
    stream = Stream()
    tree = stream.tree()
    for each in sent:
        tree.call(each * 2 / 10**6, promptTokens=each, completionTokens=each // 10, **more)
    tree.end()
    stream.write(folder / "run.jsonl")
    return folder / "run.jsonl"


def traced(folder, *sent, session=SESSION):
    used = (dict(zip(traces.USAGE, (each, each // 10), strict=True)) for each in sent)
    top = traces.agent("claude") | {"session.id": session}
    spans = traces.span(top, *(traces.span(traces.MODEL | each) for each in used))
    for span in spans:
        span["traceId"] = f"{sent[0]:032}"
    traces.write_trace(folder / f"{sent[0]}.json", spans)
    return folder / f"{sent[0]}.json"


@pytest.fixture
def sent(read):
    return lambda *inputs: read(*inputs).total[1::2]


@pytest.fixture
def stored(run, prices, tmp_path_factory):
    def one_by_one(*paths):
        store = tmp_path_factory.mktemp("kept") / "store"
        for path in paths:
            run("ingest", path, "--store", store, "--prices", prices)
        return store

    return one_by_one


@pytest.mark.parametrize("record", [ledger, traced])
def test_a_lone_result_gives_way_to_a_record_of_its_run(tmp_path, sent, stored, record):
    paths = printed(0, 3000).write(tmp_path), record(tmp_path, 1000, 2000)
    assert sent(*paths) == sent(stored(*paths)) == sent(stored(*paths[::-1])) == (3000, "exact")


def test_a_ledger_of_several_conversations_names_each(tmp_path, sent, stored):
    stream = Stream()
    tree = stream.tree()
    for id, each in (SESSION, 1000), (OTHER, 2000):
        tree.call(0.001, promptTokens=each, completionTokens=each // 10, conversationId=id)
    tree.end()
    stream.write(tmp_path / "run.jsonl")
    paths = written(tmp_path, printed(0, 1000), printed(1, 2000, session=OTHER))
    assert sent(tmp_path) == sent(stored(tmp_path / "run.jsonl", *paths)) == (3000, "exact")


def test_a_like_run_of_another_conversation_counts(tmp_path, sent):
    written(tmp_path, printed(0, 1000), printed(1, 1000, session=OTHER))
    assert sent(tmp_path / "9.jsonl", traced(tmp_path, 1000, session=OTHER)) == (2000, "exact")
    assert sent(*tmp_path.glob("?.jsonl"), ledger(tmp_path, 1000)) == (2000, "exact")


@each_form
def test_a_run_that_was_not_traced_counts(tmp_path, sent, form):
    first = printed(0, 1000, form=form)
    written(tmp_path, first, printed(1, 2000, 3500, form, child=True))
    ledger(tmp_path, 1000, responseId=f"{FIRST}0", conversationId=SESSION)
    assert sent(tmp_path) == (3500, "at_least")  # Its child may have spent all beyond its own.


def test_a_run_may_lie_in_several_traces(tmp_path, sent):
    printed(0, 3000).write(tmp_path), traced(tmp_path, 1000), traced(tmp_path, 2000)
    assert sent(tmp_path) == (3000, "exact")


@pytest.mark.parametrize("recorded", [500, 5000])
def test_a_record_that_may_be_of_another_run_is_a_lower_bound(tmp_path, sent, recorded):
    printed(0, 1000).write(tmp_path), traced(tmp_path, recorded)
    assert sent(tmp_path) == (recorded, "at_least")


@each_form
def test_a_resumed_run_counts_only_what_it_adds(tmp_path, read, stored, form):
    outs = (
        printed(0, 1000, form=form),
        printed(1, 200, 1500, form, True),
        printed(2, 50, 1550, form),
    )
    paths = written(tmp_path / "logs", *outs)
    for each in tmp_path / "logs", joined(*outs[::-1]).write(tmp_path), stored(*paths[1::-1]):
        seen = read(each)
        whole = 1500 if each.name == "store" else 1550
        assert (seen.total[1::2], seen.micro_usd) == ((whole, "at_least"), 2 * whole)


@each_form
def test_a_resumed_run_with_no_child_proves_what_it_adds(tmp_path, sent, form):
    written(tmp_path, printed(0, 1000, form=form), printed(1, 200, 1200, form))
    assert sent(tmp_path) == (1200, "exact")


def test_a_refused_resume_adds_nothing_in_either_order(tmp_path, sent):
    paths = written(tmp_path, printed(0, 1000), printed(1, 0, 1000))
    assert sent(*paths) == sent(*paths[::-1]) == (1000, "exact")


def test_a_search_is_no_sign_of_an_earlier_run(tmp_path, sent):
    out = printed(0, 1000, 1500)
    out.lines[0]["modelUsage"]["test-model"]["webSearchRequests"] = 1
    assert sent(out.write(tmp_path)) == (1500, "exact")


@each_form
def test_a_resumed_run_without_the_earlier_is_an_upper_bound(tmp_path, sent, stored, form):
    paths = written(tmp_path, printed(0, 1000, form=form), printed(1, 200, 1200, form))
    assert sent(paths[1]) == sent(stored(*paths)) == (1200, "at_most")


def test_resumed_runs_cast_no_doubt_on_their_whole_transcript(tmp_path, sent, stored):
    outs = printed(0, 1000, form="stream-json"), printed(1, 200, 1200, "stream-json")
    log = transcript_of(outs[0], (f"{FIRST}0", 1000), (f"{FIRST}1", 200)).write(tmp_path)
    paths = *written(tmp_path, *outs), log
    assert sent(*paths) == sent(stored(*paths)) == (1200, "exact")


@pytest.mark.parametrize("older", [1, 2])
def test_the_sums_of_an_older_version_are_not_taken_up(tmp_path, sent, stored, older):
    outs = printed(0, 1000), printed(1, 200, 5000, child=True)
    for out in outs[:older]:
        del out.lines[0]["result_index"]
    paths = written(tmp_path, *outs)
    assert sent(*paths) == sent(stored(*paths)) == (6000, "exact")


@each_form
def test_a_run_that_is_printed_again_counts_once(tmp_path, sent, form):
    out = printed(0, 1000, 1500, form, child=True)
    assert sent(joined(out, out).write(tmp_path)) == (1500, "exact")


def test_a_copy_that_was_cut_short_casts_no_doubt(tmp_path, sent):
    whole, cut = (printed(0, 1000, form="stream-json") for _ in range(2))
    cut.lines.pop()
    paths = written(tmp_path, cut, whole)
    assert sent(*paths) == sent(*paths[::-1]) == (1000, "exact")


@pytest.mark.parametrize("whole", [200, 5000])
def test_a_killed_run_is_not_paid_by_the_next_result(tmp_path, sent, whole):
    killed = Printed().says(SECOND, 1000)
    resumed = printed(1, 200, whole, "stream-json", child=whole > 200)
    last = resumed.lines[-1]
    last["model_usage_since_last_result"] = last["modelUsage"]
    assert sent(joined(killed, resumed).write(tmp_path)) == (1000 + whole, "at_least")
    assert sent(*written(tmp_path, killed, resumed)) == (1000 + whole, "at_least")


def test_sums_that_may_hold_a_killed_run_are_an_estimate(tmp_path, sent):
    outs = Printed().says(SECOND, 1000), printed(1, 200, 1200, "stream-json")
    assert sent(joined(*outs).write(tmp_path))[1] == "estimate"


def test_a_result_may_be_held_back_until_the_next_turn_is_over(tmp_path, sent):
    out = Printed().says(FIRST, 1000).add("system", subtype="init").says(SECOND, 200)
    for nth, own in enumerate([(1000, 100), (200, 20)]):
        out.result(own, (1200, 120), result_index=nth)
    assert sent(out.write(tmp_path)) == (1200, "exact")


@pytest.mark.parametrize(
    ("status", "certainty"), [(None, "at_least"), (500, "at_least"), (429, "exact")]
)
def test_a_retry_is_free_only_if_the_call_was_turned_away(tmp_path, sent, status, certainty):
    out = Printed().add("system", subtype="api_retry", error_status=status).says(FIRST, 1000)
    assert sent(out.result((1000, 100)).write(tmp_path)) == (1000, certainty)


@pytest.mark.parametrize("whole", [(1000, 102), (600, 99)])
def test_counts_that_disagree_show_a_reply_that_broke_off(tmp_path, sent, whole):
    out = Printed().result((1000, 100), whole, result_index=0)
    assert sent(out.write(tmp_path)) == (whole[0], "at_least")


def test_a_later_runs_retry_is_doubted_in_a_store(tmp_path, sent, stored):
    outs = printed(0, 1000, form="stream-json"), printed(1, 200, form="stream-json")
    outs[1].lines.insert(1, {"type": "system", "subtype": "api_retry", "session_id": SESSION})
    assert sent(stored(*written(tmp_path, *outs))) == (1200, "at_least")
