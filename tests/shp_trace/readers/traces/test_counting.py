"""Each call counts once, and a parent's figures are a check on those below."""

from decimal import Decimal

import pytest

from tests.shp_trace.readers.traces.cases import CALL, failed, opened, scoped
from tests.support.traces import CHAT, MODEL, TOOL, agent, span

UNLISTED = CHAT | {"gen_ai.request.model": "unlisted"}
SMOL = "openinference.instrumentation.smolagents"
ID = "gen_ai.response.id"
NAMED = {"gen_ai.request.model": "test-model"}
AS_ROOT = {"langfuse.observation.type": "generation", "langfuse.internal.as_root": "true"}


def calls(times, **more):
    return {
        "gen_ai.usage.input_tokens": int(1000 * times),
        "gen_ai.usage.output_tokens": int(100 * times),
    } | {f"gen_ai.usage.{name}": value for name, value in more.items()}


def with_child(stated, *own):
    child = span(TOOL, span(agent("b"), span(CHAT), span(CHAT)))
    return span(agent("a") | stated, *(span(each) for each in own), child)


def lost_middle(stated):
    top, _, *below = span(agent("a") | MODEL | agent("a") | stated, span({}, span(CHAT)))
    return [top, *below]


def siblings_of_a_lost_parent():
    _, one, other = span({}, span(MODEL | agent("a") | calls(1)), span(CHAT))
    one["endTimeUnixNano"] = str(int(other["endTimeUnixNano"]) + 1)
    return [one, other]


def without_parents(*families, **marks):
    """Give each family of spans a parent of its own, which is not on record."""
    orphans = [span({}, *family)[1:] for family in families]
    return [each for first, *rest in orphans for each in (first | marks, *rest)]


def lost_child():
    top, own, _, tool = span(agent("a") | calls(1), span(CHAT), span(agent("b"), span(TOOL)))
    return [top, own, tool]


def an_agent():
    return span(agent("a"), span(CHAT))


def alike(id, at_once=False):
    top, one, other = span({}, span(CHAT | {ID: id}), span(CHAT | {ID: id}))
    other["endTimeUnixNano"] = str(int(one["endTimeUnixNano"]) + (0 if at_once else 10**9))
    return [top, one, other]


CASES = {
    "a parent states its own calls": (lambda: with_child(calls(1), CHAT), 3 * CALL),
    "a call with output and no input": (
        lambda: span(CHAT | {"gen_ai.usage.input_tokens": 0}),
        CALL / 2,
        "at_least",
    ),
    "a parent states all below it": (lambda: with_child(calls(3), CHAT), 3 * CALL),
    "a parent states more than all": (lambda: with_child(calls(4), CHAT), 3 * CALL, "at_least"),
    "a parent's own call is lost": (lambda: with_child(calls(2), CHAT), 3 * CALL, "at_least"),
    "a parent's calls have no spans": (
        lambda: with_child(calls(1) | {"gen_ai.request.model": "test-model"}),
        3 * CALL,
    ),
    "a sum under Pydantic AI's names": (
        lambda: span(agent("a") | {"gen_ai.aggregated_usage.input_tokens": 2000}, span(CHAT)),
        CALL,
        "at_least",
    ),
    "a running total that an earlier run explains": (
        lambda: span({}, *(span(agent("a") | calls(n), span(CHAT)) for n in (1, 2, 3))),
        3 * CALL,
    ),
    "a span above all agents states more": (
        lambda: span(calls(2), span(agent("a"), span(CHAT))),
        CALL,
        "at_least",
    ),
    "an outer model span states more": (
        lambda: span(agent("a"), span(MODEL | calls(2), span(CHAT))),
        CALL,
        "at_least",
    ),
    "the inner span leaves out the thinking": (
        lambda: span(CHAT | calls(1, output_tokens=300, reasoning_tokens=200), span(CHAT)),
        2 * CALL,
    ),
    "a span between is lost": (lambda: lost_middle(calls(1)), CALL),
    "a span between is lost, with a call": (lambda: lost_middle(calls(2)), CALL, "at_least"),
    "siblings of a lost parent are two calls": (siblings_of_a_lost_parent, 2 * CALL),
    "two parents are lost": (
        lambda: without_parents([span(CHAT)], [an_agent()]),
        2 * CALL,
        "at_least",
    ),
    "a root and an orphan": (
        lambda: an_agent() + without_parents([span({})]),
        CALL,
        "at_least",
    ),
    "a sum of its own calls says nothing of a lost child's": (
        lost_child,
        CALL,
        "at_least",
    ),
    "an agent never ended": (lambda: without_parents([span(CHAT), span(TOOL)]), CALL, "at_least"),
    "one caller is not on record": (lambda: without_parents([an_agent(), span(CHAT)]), 2 * CALL),
    "nor that of a tool with a call": (lambda: without_parents([span(TOOL, span(CHAT))]), CALL),
    **{
        f"two callers are in another process, by {marks}": (
            lambda marks=marks: without_parents([an_agent()], [an_agent()], **marks),
            2 * CALL,
        )
        for marks in ({"flags": 0x301}, {"kind": 2}, {"kind": "SPAN_KIND_CONSUMER"})
    },
    "Langfuse made up two parents": (
        lambda: without_parents(*([span(CHAT | AS_ROOT)] for _ in "ab")),
        2 * CALL,
    ),
    "a trace with no work lost spans": (lambda: without_parents([span({})], [span({})]), 0),
    "a parent's cost is shared among calls with no price": (
        lambda: span(agent("a") | calls(2, cost=0.5), span(UNLISTED), span(UNLISTED)),
        Decimal("0.5"),
    ),
    "a parent's cost is above those stated below": (
        lambda: span(
            agent("a") | calls(2, cost=0.5), *(span(CHAT | calls(1, cost=0.1)) for _ in "ab")
        ),
        Decimal("0.2"),
        "at_least",
    ),
    "a parent's cost is the sum of those below": (
        lambda: span(
            agent("a") | calls(2, cost=0.2), *(span(CHAT | calls(1, cost=0.1)) for _ in "ab")
        ),
        Decimal("0.2"),
    ),
    "a rate limit costs nothing": (
        lambda: span(agent("a"), failed("openai.RateLimitError: slow", span(MODEL)), span(CHAT)),
        CALL,
    ),
    "a proxy's time-out may cost": (
        lambda: span(agent("a"), span(MODEL | {"http.response.status_code": 524}), span(CHAT)),
        CALL,
        "at_least",
    ),
    "a compaction is billed beside its call": (
        lambda: span(
            CHAT
            | {"anthropic.usage.compaction.input_tokens": 1000}
            | {"anthropic.usage.compaction.output_tokens": 100}
        ),
        2 * CALL,
        "estimate",
    ),
    "an instrumentation that records no cache": (lambda: scoped(SMOL, span(CHAT)), CALL, "at_most"),
    "with one inside it that does": (
        lambda: scoped(SMOL, span(CHAT, scoped("sdk", span(CHAT)))),
        CALL,
    ),
    "two instrumentations side by side": (
        lambda: span({}, scoped("one", span(CHAT)), scoped("other", span(CHAT))),
        CALL,
    ),
    "one instrumentation twice": (
        lambda: scoped("one", span({}, span(CHAT), span(CHAT))),
        2 * CALL,
    ),
    **{
        f"like calls side by side under the id {id}": (lambda id=id: alike(id), times * CALL)
        for id, times in {"relay": 2, "chatcmpl-123": 2, "chatcmpl-9f8e7d6c5b4a39281706": 1}.items()
    },
    "like calls under a made-up id that end at once": (lambda: alike("relay", True), CALL),
    "each of them seen by two instrumentations": (
        lambda: span({}, scoped("one", alike("relay")), scoped("other", alike("relay"))),
        2 * CALL,
    ),
    "a made-up id on two spans around one call": (
        lambda: span(CHAT | {ID: "relay"}, span(CHAT | {ID: "relay"})),
        CALL,
    ),
    "an agent used a tool, and no call is on record": (
        lambda: span(agent("a"), span(TOOL)),
        0,
        "at_least",
    ),
    "so did one whose child has calls": (lambda: with_child({}), 2 * CALL, "at_least"),
    "counts under names of no convention": (
        lambda: span(agent("a"), span(CHAT), span({"acme.promptTokens": 5})),
        CALL,
        "at_least",
    ),
    "such counts around a call": (lambda: span({"acme.promptTokens": 5}, span(CHAT)), CALL),
    "a limit on tokens is no count": (
        lambda: span({}, span(CHAT), span({"max_input_tokens": 5})),
        CALL,
    ),
    "a span that names a model and no more": (
        lambda: span(agent("a"), span(CHAT), span(NAMED, name="images.generate")),
        CALL,
        "at_least",
    ),
    "such a span within a call": (lambda: span(CHAT, span(NAMED)), CALL),
    "making an agent is no call": (
        lambda: span({}, span(CHAT), span(NAMED | {"gen_ai.operation.name": "create_agent"})),
        CALL,
    ),
    "a sum stands for calls of one model": (
        lambda: span(agent("a") | calls(2), span(MODEL), span(MODEL)),
        2 * CALL,
    ),
    "a sum stands for calls of two": (
        lambda: span(
            agent("a") | calls(2) | NAMED, span(MODEL), span(MODEL | {"gen_ai.request.model": "b"})
        ),
        2 * CALL,
        "estimate",
    ),
    "a sum is as long as a dearer prompt": (
        lambda: span(agent("a") | calls(300) | NAMED),
        300 * CALL,
        "estimate",
    ),
    "an agent only delegates": (
        lambda: span(agent("a"), span(agent("b"), span(agent("c"), span(CHAT)))),
        CALL,
    ),
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    made = {name: make for name, (make, *_) in CASES.items()}
    with opened(made, tmp_path_factory.mktemp("counting")) as find:
        yield find


@pytest.mark.parametrize("name", CASES)
def test_the_total_is_right_or_says_which_way_it_is_off(case, name):
    usd, *ways = case(name).total()
    # A charge of which nothing is known makes its total a lower bound.
    assert (usd, *sorted({way.replace("unknown", "at_least") for way in ways})) == CASES[name][1:]


def test_a_doubt_comes_with_its_cure(case):
    assert "OTEL_TRACES_SAMPLER" in case("a parent states more than all").advice()
    assert "only GenAI spans" in case("two parents are lost").advice()
    assert "OpenAIInstrumentor" in case("an instrumentation that records no cache").advice()


def test_a_call_that_is_traced_again_under_no_agent_stays_with_its_agent(tmp_path):
    answered = CHAT | {"gen_ai.response.id": "msg_0123456789abcdef01234567"}
    cases = {
        "copy": lambda: scoped("sdk", span(answered)),
        "agent": lambda: scoped("framework", span(agent("a"), span(answered))),
        "other": lambda: scoped("sdk", span(CHAT)),
    }
    with opened(cases, tmp_path) as case:
        assert [case(name).agents() for name in cases] == [[], [("a", 0, 1)], [(None, 0, 1)]]
