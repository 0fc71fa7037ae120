import base64
import json
from decimal import Decimal

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.agents import write_prices
from tests.support.otlp import json_requests
from tests.support.streams import write_json_lines
from tests.support.traces import CHAT, MODEL, TOOL, USAGE, agent, request, span, write_trace

CALL = Decimal("0.002")


@pytest.fixture
def read(ask, tmp_path):
    def answer(spans, question="summary"):
        path = write_trace(tmp_path / "trace.json", spans)
        return ask(question, path, "--prices", write_prices(tmp_path))

    return answer


def delegating():
    inner = span(agent("inner"), span({}, span(CHAT)))
    return span({}, span(agent("outer"), span(CHAT), span({}, span(TOOL, span({}, inner)))))


def test_agents_are_found_through_any_spans_between_them(read):
    rows = [
        (r["agent"], r["depth"], r["own_usd"], r["subtree_usd"]) for r in read(delegating(), "tree")
    ]
    assert rows == [("outer", 0, CALL, 2 * CALL), ("inner", 1, CALL, CALL)]


def in_base64(each):
    ids = {
        k: base64.b64encode(bytes.fromhex(v)).decode() for k, v in each.items() if k.endswith("Id")
    }
    return each | ids


def as_protobuf(spans):
    return json_requests(json.dumps(request(spans)))[0].SerializeToString()


def framed(spans):
    return b"".join(len(m).to_bytes(4, "big") + m for m in (as_protobuf([each]) for each in spans))


def tempo(spans):
    return {"batches": [{"resource": {}, "instrumentationLibrarySpans": [{"spans": spans}]}]}


@pytest.mark.parametrize(
    "save",
    [
        lambda spans: json.dumps(request(spans), indent=2).encode("utf-8-sig"),
        lambda spans: json.dumps([request([each]) for each in spans], indent=1).encode(),
        lambda spans: "\r\n".join(json.dumps(request([each])) for each in spans * 2).encode(),
        lambda spans: json.dumps(tempo([in_base64(each) for each in spans])).encode(),
        as_protobuf,
        framed,
    ],
    ids=["indented", "array", "lines, twice", "tempo in base64", "protobuf", "framed protobuf"],
)
def test_every_wrapping_gives_the_same_tree(ask, read, tmp_path, save):
    spans = delegating()
    (tmp_path / "other").write_bytes(save(spans))
    rows = ask("tree", tmp_path / "other", "--prices", write_prices(tmp_path))
    names = ("trace_id", "span_id", "parent_span_id", "agent", "subtree_usd", "started")
    assert [[r[n] for n in names] for r in rows] == [
        [r[n] for n in names] for r in read(spans, "tree")
    ]


@pytest.mark.parametrize(
    ("spans", "calls"),
    [
        (
            lambda: span(agent("a") | {k: 2 * v for k, v in USAGE.items()}, span(CHAT), span(CHAT)),
            2,
        ),
        (lambda: span(CHAT, span({}, span(CHAT))), 1),
        (lambda: span(agent("a") | USAGE, span(MODEL), span(MODEL)), 1),
        (lambda: span(CHAT, span(MODEL)), 1),
        (lambda: span(MODEL, span(CHAT)), 1),
        (lambda: span({}, *(span(CHAT | {"gen_ai.response.id": "r"}) for _ in range(2))), 1),
        (lambda: span(CHAT, span(TOOL, span(agent("b"), span(CHAT)))), 2),
    ],
    ids=[
        "the parent's sum",
        "stacked",
        "only the parent has usage",
        "the outer one has it",
        "the inner one has it",
        "side by side",
        "an agent under a call's tool",
    ],
)
def test_each_call_counts_once(read, spans, calls):
    summary = read(spans())
    assert (summary["total_usd"], summary["unknown_calls"]) == (calls * CALL, 0)


def test_a_call_with_no_usage_is_unknown(read):
    assert read(span(agent("a"), span(CHAT), span(MODEL)))["unknown_calls"] == 1


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        (
            "",
            "gen_ai.usage. input_tokens output_tokens "
            "cache_read.input_tokens cache_write.input_tokens",
        ),
        (
            "",
            "gen_ai.usage. prompt_tokens completion_tokens "
            "cache_read_input_tokens cache_creation_input_tokens",
        ),
        (
            "",
            "llm.token_count. prompt completion "
            "prompt_details.cache_read prompt_details.cache_write",
        ),
        (
            "ai.generateText.doGenerate",
            "ai.usage. inputTokens outputTokens inputTokenDetails.cacheReadTokens "
            "inputTokenDetails.cacheWriteTokens",
        ),
    ],
)
def test_each_family_of_names_keeps_reads_and_writes_apart(read, name, keys):
    prefix, *names = keys.split()
    summary = read(
        span({prefix + k: v for k, v in zip(names, (900, 50, 300, 200), strict=True)}, name=name)
    )
    counts = [
        summary[f"{kind}_tokens"] for kind in ("input", "output", "cache_read", "cache_write")
    ]
    assert counts == [900, 50, 300, 200]


def test_cache_counts_come_from_whichever_copy_has_them(read):
    outer = CHAT | {"gen_ai.usage.cache_creation.input_tokens": 400, "operation.cost": 0.5}
    summary = read(span(outer, span(CHAT)))
    assert (summary["cache_write_tokens"], summary["stated_usd"]) == (400, Decimal("0.5"))


def test_claude_codes_spans_name_their_agents_and_count_the_cache_apart(read):
    def call(**more):
        used = {"input_tokens": 400, "cache_read_tokens": 600, "output_tokens": 100}
        return span({"model": "test-model", **used, **more}, name="claude_code.llm_request")

    nested = call(agent_id="b", parent_agent_id="a", query_source_safe="Explore")
    spans = span({}, call(**USAGE), call(agent_id="a"), nested, name="claude_code.interaction")
    assert [(r["depth"], r["own_usd"]) for r in read(spans, "tree")] == [
        (0, CALL),
        (1, CALL),
        (2, CALL),
    ]


def test_an_unknown_usage_attribute_and_a_torn_line_are_reported(run, tmp_path):
    known = {"gen_ai.usage.total_tokens": 1100, "gen_ai.usage.reasoning.output_tokens": 5}
    path = write_trace(tmp_path / "t.json", span(CHAT | known | {"gen_ai.usage.video_tokens": 7}))
    path.write_text(path.read_text() + '{"resourceSpans":[{"sc')
    first, second = run("summary", path).stderr.splitlines()
    assert "t.json:1: the usage attribute gen_ai.usage.video_tokens" in first
    assert "t.json:2: skipped: a torn line" in second


def test_a_cycle_of_spans_and_a_malformed_one_lose_nothing_else(read):
    spans = span(agent("a"), span(CHAT))
    spans[0]["parentSpanId"] = spans[1]["spanId"]
    summary = read([*spans, span(CHAT)[0] | {"attributes": 5}, {"name": "no ids"}])
    assert (summary["total_usd"], summary["bad_lines"]) == (CALL, 2)


def test_a_trace_split_over_files_is_one_trace(ask, tmp_path):
    parent, child = span(agent("a") | USAGE, span(CHAT))
    paths = [
        write_json_lines(tmp_path / each["spanId"], [request([each])]) for each in (parent, child)
    ]
    assert ask("summary", *paths)["input_tokens"] == 1000


@pytest.mark.parametrize("source", ["demo", 1, 2, 3, "claude-code"])
@pytest.mark.parametrize("output", ["trace.json", "trace.pb"])
def test_our_own_traces_read_back_the_same(
    ask, run, demo, samples, shellpilot, tmp_path, source, output
):
    named = {"demo": [demo / "events.jsonl"], "claude-code": [samples / "claude-code"]}
    inputs = named.get(source) or shellpilot(source)
    run("convert", *inputs, "-o", tmp_path / output)
    questions = (
        ("summary", "tree", "refusals", "attenuation") if output == "trace.json" else ("summary",)
    )
    for question in questions:
        answers = [ask(question, *each) for each in (inputs, [tmp_path / output])]
        rows = [answer if isinstance(answer, list) else [answer] for answer in answers]
        for row in (*rows[0], *rows[1]):
            for name in ("file", "line", "agent_id", "parent_id", "records"):
                row.pop(name, None)
        assert rows[1] == rows[0], question


def test_a_real_pydantic_ai_run_gives_the_totals_that_it_reports(ask, tmp_path):
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    traced = [Instrumentation(InstrumentationSettings(tracer_provider=provider))]
    helper = Agent("test", name="helper", capabilities=traced)
    lead = Agent("test", name="lead", capabilities=traced)

    @lead.tool
    async def delegate(context: RunContext, task: str) -> str:
        return (await helper.run(task, usage=context.usage)).output

    usage = lead.run_sync("Plan a trip.").usage
    path = tmp_path / "run.pb"
    path.write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
    summary = ask("summary", path)
    counts = (summary["calls"], summary["input_tokens"], summary["output_tokens"])
    assert counts == (usage.requests, usage.input_tokens, usage.output_tokens)
    assert [(r["agent"], r["depth"], r["calls"]) for r in ask("tree", path)] == [
        ("lead", 0, 2),
        ("helper", 1, 1),
    ]
