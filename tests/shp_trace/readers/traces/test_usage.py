"""What each instrumentation's names say that one call used."""

import json

import pytest

from tests.shp_trace.readers.traces.cases import as_json, opened, scoped
from tests.support.traces import CHAT, MODEL, span

LLM = {"openinference.span.kind": "LLM", "llm.model_name": "test-model"}
COUNTED = LLM | {"llm.token_count.prompt": 1000, "llm.token_count.completion": 100}
GENERATION = {"langfuse.observation.type": "generation"}
CLAUDE = {"model": "test-model", "input_tokens": 400, "output_tokens": 100}
ANTHROPIC = {
    "input_tokens": 300,
    "output_tokens": 100,
    "cache_read_input_tokens": 500,
    "cache_creation_input_tokens": 200,
    "cache_creation": {"ephemeral_1h_input_tokens": 150},
}
BY_LIFE = {"cache_read": 500, "ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150}
SMITH = CHAT | {"langsmith.span.kind": "llm"}
CACHED = {"cache_read_tokens": 500, "cache_write_tokens": 200, "cache_write_1h_tokens": 150}


def usage(**counts):
    return {f"gen_ai.usage.{name.replace('__', '.')}": n for name, n in counts.items()}


def langfuse(**details):
    return GENERATION | as_json(langfuse__observation__usage_details=details)


def adk(model, output):
    given = usage(output_tokens=output, reasoning__output_tokens=40)
    return CHAT | given | {"gen_ai.request.model": model, "gcp.vertex.agent.event_id": "e"}


def reply(**fields):
    return {"output.value": json.dumps(fields)}


# Each has a span's attributes, and the columns that are not those of 1,000 in and 100 out.
def asked(mark=None):
    part = {"type": "text", "text": 'What is "cache_control"?', "cache_control": mark}
    return as_json(mlflow__spanInputs={"messages": [{"role": "user", "content": [part]}]})


MARK = {"type": "ephemeral"}
ML_CLAUDE = CHAT | {"gen_ai.request.model": "claude-haiku-4-5"}
ML_CLAUDE |= as_json(mlflow__message__format="langchain", mlflow__spanType="CHAT_MODEL")
CASES = {
    "thinking is only in the total": (
        CHAT | usage(total_tokens=1500),
        {"output_tokens": 500, "reasoning_tokens": 400},
    ),
    "the total shows that the input leaves out the cache": (
        CHAT | usage(total_tokens=1400, cache_read__input_tokens=300),
        {"input_tokens": 1300},
    ),
    "more cache than input": (CHAT | usage(cache_read__input_tokens=3000), {"input_tokens": 4000}),
    "counts as text": (MODEL | usage(input_tokens="1000", output_tokens="100.0"), {}),
    "zeros": (
        MODEL | usage(input_tokens=0, output_tokens=0),
        {"input_tokens": None, "output_tokens": None, "doubt": "no_usage"},
    ),
    "a negative count": (
        CHAT | usage(cache_read__input_tokens=-1),
        {"input_tokens": None, "output_tokens": None, "doubt": "no_usage"},
    ),
    "audio": (
        COUNTED
        | {
            "llm.token_count.prompt_details.audio": 9,
            "llm.token_count.completion_details.audio": 8,
        },
        {"input_audio_tokens": 9, "output_audio_tokens": 8},
    ),
    "images": (CHAT | usage(image__input_tokens=7), {"input_image_tokens": 7}),
    "the tier that was given beats that asked for": (
        CHAT
        | {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"},
        {"service_tier": None},
    ),
    "a tier that was asked for": (
        CHAT | {"openai.request.service_tier": "flex"},
        {"service_tier": "flex"},
    ),
    "an unknown count that the total accounts for": (
        CHAT | usage(total_tokens=1100, video_tokens=5),
        {},
    ),
    "an unknown count": (CHAT | usage(sandbox_seconds=5), {"doubt": "unknown_usage"}),
    "a cost of nothing": (CHAT | {"gen_ai.cost.total_cost": 0.0}, {"doubt": "zero_cost"}),
    "a cost in euros": (
        CHAT | usage(cost__amount=0.5, cost__currency="EUR"),
        {"cost_usd": None},
    ),
    "an embedding": (
        MODEL | usage(input_tokens=1000) | {"gen_ai.operation.name": "embeddings"},
        {"output_tokens": 0},
    ),
    "an image that was made": (
        MODEL | {"gen_ai.operation.name": "image_generation"},
        {"input_tokens": None, "output_tokens": None, "doubt": "uncounted_call"},
    ),
    "a reranker": (
        {"openinference.span.kind": "RERANKER", "reranker.model_name": "rerank-3"},
        {"input_tokens": None, "output_tokens": None, "doubt": "uncounted_call"},
    ),
    "a reply has the id, the tier and a search": (
        COUNTED
        | reply(
            id="resp_1",
            service_tier="priority",
            usage={"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
            output=[{"type": "web_search_call"}, {"type": "message"}],
        ),
        {"response_id": "resp_1", "service_tier": "priority", "web_searches": 1},
    ),
    "an answer that only looks like a reply": (COUNTED | reply(id="42"), {"response_id": None}),
    "a reply that states more": (
        COUNTED | reply(usage={"prompt_tokens": 1700, "completion_tokens": 100}),
        {"doubt": "source_total"},
    ),
    "LangChain's wrapping of Anthropic's reply": (
        COUNTED | reply(generations=[[{}]], llm_output={"id": "msg_1", "usage": ANTHROPIC}),
        CACHED | {"response_id": "msg_1"},
    ),
    "Anthropic's SDK": (
        CHAT
        | usage(cache_write__input_tokens=200)
        | {"anthropic.usage.cache_creation.ephemeral_1h_input_tokens": 150},
        {"cache_write_1h_tokens": 150},
    ),
    "Anthropic's SDK, with no long writes": (
        CHAT | usage(cache_write__input_tokens=200) | {"scope": "com.anthropic.sdk.python"},
        {"cache_write_1h_tokens": 0},
    ),
    "writes of unstated life": (
        CHAT | usage(cache_write__input_tokens=200),
        {"cache_write_1h_tokens": None},
    ),
    "OpenLLMetry on Bedrock": (
        CHAT
        | usage(cache_read__input_tokens=300, total_tokens=1100)
        | {"scope": "opentelemetry.instrumentation.bedrock"},
        {"input_tokens": 1300},
    ),
    "ADK through LiteLLM": (adk("openai/gpt-5", 140), {"reasoning_tokens": 40}),
    "ADK on Gemini": (adk("gemini-2.5-pro", 100), {"reasoning_tokens": 40}),
    "an older ADK on Gemini": (
        CHAT
        | {"gen_ai.request.model": "gemini-2.5-pro", "scope": "gcp.vertex.agent"}
        | as_json(gcp__vertex__agent__llm_response={"usage_metadata": {"total_token_count": 1150}}),
        {"output_tokens": 150},
    ),
    "Claude Code": (
        CLAUDE
        | {"cache_read_tokens": 600, "speed": "fast", "name": "claude_code.llm_request"}
        | {"request_id": "req_1", "gen_ai.response.id": "req_1"},
        {"speed": "fast", "request_id": "req_1", "response_id": None},
    ),
    "Vercel's AI SDK 5 on Anthropic": (
        {
            "ai.usage.inputTokens": 300,
            "ai.usage.outputTokens": 100,
            "name": "ai.streamText.doStream",
        }
        | as_json(ai__response__providerMetadata={"anthropic": {"usage": ANTHROPIC}}),
        CACHED,
    ),
    "MLflow": (
        as_json(
            mlflow__spanType="CHAT_MODEL",
            mlflow__llm__model="test-model",
            mlflow__llm__cost={"total_cost": 0.5},
            mlflow__chat__tokenUsage={
                "input_tokens": 1000,
                "output_tokens": 100,
                "cache_read_input_tokens": 500,
                "cache_creation_input_tokens": 200,
                "cache_creation_input_tokens_above_1hr": 150,
            },
        ),
        CACHED | {"model": "test-model", "cost_usd": 0.5},
    ),
    "Langfuse's buckets": (
        langfuse(input=500, input_cache_read=500, output=60, output_reasoning=40, total=1100),
        {"cache_read_tokens": 500, "reasoning_tokens": 40},
    ),
    "Langfuse's buckets for Anthropic": (
        langfuse(
            input=300,
            output=100,
            cache_read_input_tokens=500,
            cache_creation_input_tokens=200,
            cache_creation_ephemeral_1h_input_tokens=150,
            cache_creation_ephemeral_5m_input_tokens=50,
        ),
        CACHED,
    ),
    "Langfuse's buckets for a tier": (
        langfuse(input=1000, input_priority=700, input_priority_cache_read=300, output=100),
        {"cache_read_tokens": 300, "service_tier": "priority"},
    ),
    "Langfuse with OpenAI's names": (
        langfuse(
            prompt_tokens=1000, completion_tokens=100, prompt_tokens_details={"cached_tokens": 500}
        )
        | as_json(langfuse__observation__cost_details={"input": 0.25, "output": 0.25}),
        {"cache_read_tokens": 500, "cost_usd": 0.5},
    ),
    "Langfuse with a bucket of the user's": (
        langfuse(input=1000, output=100, ocr_pages=3),
        {"doubt": "unknown_usage"},
    ),
    "Langfuse with writes both summed and by life": (
        langfuse(
            output=100,
            total=1100,
            input_cache_read=700,
            input_cache_creation=200,
            input_ephemeral_1h_input_tokens=200,
        ),
        {"cache_write_tokens": 200, "cache_write_1h_tokens": 200},
    ),
    "LangSmith": (
        SMITH | as_json(langsmith__metadata__usage_metadata={"input_token_details": BY_LIFE}),
        CACHED,
    ),
    "LangSmith's printed details": (
        SMITH | usage(input_token_details=str({"flex": 500, "flex_cache_read": 500})),
        {"cache_read_tokens": 500, "service_tier": "flex"},
    ),
    "LangSmith with no details": (SMITH, {"doubt": "no_cache"}),
    "MLflow on LangChain's Claude, which reads the cache": (
        ML_CLAUDE | asked() | usage(cache_read__input_tokens=500),
        {"doubt": "no_cache_writes"},
    ),
    "whose prompt asks for the cache": (ML_CLAUDE | asked(MARK), {"doubt": "no_cache_writes"}),
    "whose parameters ask for it": (
        ML_CLAUDE | asked() | as_json(invocation_params={"cache_control": MARK}),
        {"doubt": "no_cache_writes"},
    ),
    "whose prompt is not on record": (ML_CLAUDE, {"doubt": "no_cache_writes"}),
    "whose prompt does not ask for it": (ML_CLAUDE | asked(), {}),
    "whose prompt is too short for it": (ML_CLAUDE | usage(input_tokens=99), {"input_tokens": 99}),
    "what OpenInference was asked for": (
        COUNTED
        | {"llm.model_name": "", "llm.cost.prompt": 0.1, "llm.cost.completion": 0.4}
        | as_json(llm__invocation_parameters={"model": "asked", "service_tier": "flex"}),
        {"model": "asked", "service_tier": "flex", "cost_usd": 0.5},
    ),
    "Pydantic AI's details": (
        CHAT | usage(details__cache_read_input_tokens=500),
        {"cache_read_tokens": 500},
    ),
    "a cache under an unknown name": (
        CHAT | usage(cache_hit_tokens=500, total_tokens=1100),
        {"doubt": "unknown_cache"},
    ),
    "another host behind OpenAI's SDK": (
        CHAT | {"gen_ai.system": "openai", "server.address": "api.groq.com"},
        {"provider": "groq"},
    ),
    "a host whose name only ends alike": (
        CHAT | {"gen_ai.system": "openai", "server.address": "minimax.ai"},
        {"provider": "openai"},
    ),
    "Ollama behind OpenAI's SDK": (
        CHAT | {"gen_ai.system": "openai", "server.address": "gpu", "server.port": 11434},
        {"provider": "ollama"},
    ),
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    def spans(given):
        given = dict(given)
        scope, name = given.pop("scope", ""), given.pop("name", "work")
        return lambda: scoped(scope, span(given, name=name))

    made = {name: spans(given) for name, (given, _) in CASES.items()}
    with opened(made, tmp_path_factory.mktemp("usage")) as find:
        yield find


@pytest.mark.parametrize("name", CASES)
def test_a_call_has_the_usage_that_its_span_states(case, name):
    right = {"input_tokens": 1000, "output_tokens": 100, "doubt": None} | CASES[name][1]
    rows = case(name).rows(", ".join(right), "(FROM events WHERE type = 'usage')", "1")
    assert [dict(zip(right, row, strict=True)) for row in rows] == [right]
