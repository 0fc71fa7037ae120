"""Traces that real frameworks wrote, against the bill that their scripted model kept."""

import json
from decimal import Decimal

import pytest

import shp_trace
from tests.conftest import SAMPLES

_TRUTH = SAMPLES / "frameworks" / "truth.json"
TRUTH = json.loads(_TRUTH.read_text()) if _TRUTH.exists() else {"absent": {}}
COUNTS = ("calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
MENDED_BY = {
    "openai-agents-contrib": ("at_most", "OpenAIInstrumentor"),
    "smolagents-openinference": ("at_most", "OpenAIInstrumentor"),
    "langgraph-openinference-stream": ("unknown", "stream_usage=True"),
    "crewai-openinference-alone": ("unknown", "use_event_listener=True"),
}
REFUSED = {"openai-agents-openinference-guardrail": "guardrail", "pydantic-ai-limit": "usage_limit"}


@pytest.mark.parametrize("name", [*TRUTH, "ms-agent-framework.console.txt"])
def test_the_total_and_each_agent_are_the_bills(samples, name):
    truth = TRUTH[name.partition(".")[0]]
    with shp_trace.load(samples / "frameworks" / (name if "." in name else f"{name}.json")) as run:
        (summary,) = run.summary().to_pylist()
        rows, refusals = run.tree().to_pylist(), run.refusals().to_pylist()
        failed = run.sql("SELECT tool FROM tool_calls WHERE failed")["tool"].to_pylist()
        advice = str(run.query("doubted").to_pylist())
        assert run.query("input_problems").to_pylist() == []
    names = {row["span_id"]: row["agent"] for row in rows}
    parents = {agent: each["parent"] for agent, each in truth["agents"].items()}
    parents |= {truth["workflow_root"]: None} if truth["workflow_root"] else {}
    assert sorted((r["agent"], names.get(r["parent_span_id"])) for r in rows) == sorted(
        parents.items()
    )
    assert failed == truth["failed_tools"]
    refused = [("writer", REFUSED[name])] if name in REFUSED else []
    assert [(row["agent"], row["code"]) for row in refusals] == refused
    if not truth["spans_suffice"]:
        certainty, setting = MENDED_BY[name]
        assert summary["certainty"] == certainty
        assert setting in advice
        return
    assert summary["certainty"] == "exact"
    assert {key: summary[key] for key in COUNTS} == {key: truth[key] for key in COUNTS}
    for row in rows:
        bill = truth["agents"].get(row["agent"], {"calls": 0, "usd": 0})
        assert row["calls"] == bill["calls"]
        assert truth["usd"] is None or row["own_usd"] == Decimal(bill["usd"])
