"""Who the agents of a trace are, how each ended, and what their tools did."""

import json

import pytest

from tests.shp_trace.readers.traces.cases import CALL, as_json, failed, opened, scoped
from tests.support.traces import CHAT, TOOL, agent, span

CHAIN = {"openinference.span.kind": "CHAIN"}
LIMIT = "UsageLimitExceeded: The next request would exceed the request_limit of 1"


def graph(name, *children, within=None, kind="CHAIN"):
    said = as_json(metadata={"lc_agent_name": within})
    return span({"openinference.span.kind": kind} | said, *children, name=name)


def node(name, *children, within=None, kind="CHAIN"):
    said = as_json(metadata={"lc_agent_name": within, "langgraph_node": name})
    return span({"openinference.span.kind": kind} | said, *children, name=name)


def langgraph():
    def named(name, within, *more):
        return graph(name, node("model", span(CHAT), within=within), *more, within=within)

    hook = node("log.before_agent", within="scout", kind="AGENT")
    tools = node("tools", span(TOOL, named("a run name", "scout", hook)), within="lead")
    return named("lead", "lead", tools, span(TOOL, named("LangGraph", "lead")))


def openllmetry():
    def task(name, *children, **said):
        prefix = "traceloop.association.properties."
        own = {"traceloop.span.kind": "task", "traceloop.entity.name": name}
        return span(own | {prefix + key: value for key, value in said.items()}, *children)

    work = task("scout", task("model", span(CHAT), langgraph_node="model"), lc_agent_name="scout")
    return span(agent("lead"), span(CHAT), span(TOOL, span(agent("scout")), work))


def flat_metadata(prefix, written):
    said = {f"{prefix}.lc_agent_name": written("scout")}
    step = span(said | {f"{prefix}.langgraph_node": written("model")}, span(CHAT), name="model")
    return span(said, step, name="scout")


def mlflow_runner():
    kind = as_json(mlflow__spanType="AGENT")
    return span(kind, span(kind, span(CHAT), name="scout"), name="AgentRunner.run")


def crew():
    def delegation(coworker, *children, answer="done"):
        name = "Delegate work to coworker"
        given = {"openinference.span.kind": "TOOL", "tool.name": name, "output.value": answer}
        asked = as_json(input__value={"coworker": coworker})
        return span(given | asked, *children, name=f"{name}.run")

    lead = {"openinference.span.kind": "AGENT", "graph.node.id": "Dr. Lead", "crew_key": "k"}
    work = (
        delegation("Senior Scout", span(CHAT)),
        delegation("Nobody", answer="Error executing tool."),
    )
    return span(lead, span(CHAT), *work, name="Dr. Lead.Plan the trip._execute_core")


def logfire():
    def logged(template, name, *children, **more):
        return span({"logfire.msg_template": template, "name": name, **more}, *children)

    guardrail = logged("Guardrail {name!r} {triggered=}", "polite", triggered="true")
    tool = logged("Function: {name}", "ask", logged("Agent run: {name!r}", "scout", guardrail))
    lead = logged("Agent run: {name!r}", "lead", span(CHAT), tool)
    return logged("OpenAI Agents trace: {name}", "Trip", lead)


def under_lead(*children):
    return span(agent("lead"), span(CHAT), *children)


def claude_code():
    def tool(name, id, *children, **more):
        given = {"tool_name": name, "tool_use_id": id, **more}
        return span(given, *children, name="claude_code.tool")

    def phase(name, *children, **given):
        return span(given, *children, name=f"claude_code.tool.{name}")

    used = {"model": "test-model", "input_tokens": 1000, "output_tokens": 100}
    call = span(
        used | {"agent_id": "a", "query_source_safe": "agent.custom"},
        name="claude_code.llm_request",
    )
    return span(
        {"session.id": "s-1"},
        tool("Agent", "t1", phase("execution", call), subagent_type="reviewer"),
        tool("Bash", "t2", phase("blocked_on_user", decision="reject", source="config")),
        tool("Bash", "t3", phase("execution", success="false"), full_command="ls x && rm 'a b'"),
        name="claude_code.interaction",
    )


def strands_tool():
    (tool,) = span(TOOL | {"gen_ai.tool.name": "file_write", "gen_ai.tool.status": "error"})
    content = {"key": "content", "value": {"stringValue": json.dumps({"path": "/tmp/a"})}}
    return [tool | {"events": [{"name": "gen_ai.tool.message", "attributes": [content]}]}]


CASES = {
    "langgraph": langgraph,
    "older langgraph": lambda: graph("scout", node("agent", span(CHAT), kind="AGENT")),
    "subgraph": lambda: graph("top", node("scout", node("scout", node("model", span(CHAT))))),
    "openllmetry": openllmetry,
    "crew": crew,
    "langgraph in langfuse": lambda: flat_metadata("langfuse.observation.metadata", json.dumps),
    "langgraph in langsmith": lambda: flat_metadata("langsmith.metadata", str),
    "openai agents in mlflow": mlflow_runner,
    "logfire": logfire,
    "smolagents": lambda: scoped(
        "openinference.instrumentation.smolagents",
        span({"openinference.span.kind": "AGENT"}, span(CHAT), name="scout.run"),
    ),
    "mlflow": lambda: span(as_json(mlflow__spanType="AGENT"), span(CHAT), name="scout"),
    "langfuse": lambda: span({"langfuse.observation.type": "agent"}, span(CHAT), name="scout"),
    "limit": lambda: under_lead(failed(LIMIT, span(TOOL, failed(LIMIT, span(agent("scout")))))),
    "limit at the top": lambda: failed(LIMIT, span(agent("lead"))),
    "limit after work": lambda: under_lead(failed(LIMIT, span(agent("scout"), span(CHAT)))),
    "guardrail": lambda: under_lead(
        span(agent("scout"), failed("Guardrail tripwire triggered: polite", span(CHAIN)))
    ),
    "guardrail on a tool": lambda: under_lead(
        failed("ToolInputGuardrailTripwireTriggered: no", span(TOOL))
    ),
    "an error that quotes a limit": lambda: under_lead(failed(f"KeyError: {LIMIT}", span(TOOL))),
    "crash before work": lambda: under_lead(failed("KeyError: 'a'", span(agent("scout")))),
    "claude code": claude_code,
    "strands": lambda: under_lead(strands_tool()),
    "arguments": lambda: under_lead(
        span(TOOL | {"gen_ai.tool.name": "read_file"} | as_json(input__value={"path": "/a/../b"})),
        span(TOOL | {"gen_ai.tool.name": "bash"}),
    ),
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    with opened(CASES, tmp_path_factory.mktemp("agents")) as find:
        yield find


@pytest.mark.parametrize(
    ("name", "agents"),
    [
        ("langgraph", [("LangGraph", 1, 1), ("lead", 0, 1), ("scout", 1, 1)]),
        ("older langgraph", [("scout", 0, 1)]),
        ("subgraph", [("scout", 1, 1), ("top", 0, 0)]),
        ("openllmetry", [("lead", 0, 1), ("scout", 1, 1)]),
        ("crew", [("Dr. Lead", 0, 1), ("Senior Scout", 1, 1)]),
        ("logfire", [("Trip", 0, 0), ("lead", 1, 1), ("scout", 2, 0)]),
        ("smolagents", [("scout", 0, 1)]),
        ("langgraph in langfuse", [("scout", 0, 1)]),
        ("langgraph in langsmith", [("scout", 0, 1)]),
        ("openai agents in mlflow", [("scout", 0, 1)]),
        ("mlflow", [("scout", 0, 1)]),
        ("langfuse", [("scout", 0, 1)]),
        ("claude code", [("claude-code", 0, 0), ("reviewer", 1, 1)]),
    ],
)
def test_each_agent_has_its_own_name_and_calls(case, name, agents):
    assert sorted(case(name).agents()) == agents


@pytest.mark.parametrize(
    ("name", "ending", "calls"),
    [
        ("limit", ("scout", "refused", "usage_limit"), 1),
        ("limit at the top", ("lead", "refused", "usage_limit"), 0),
        ("limit after work", ("scout", "failed", "usage_limit"), 2),
        ("guardrail", ("scout", "refused", "guardrail"), 1),
        ("logfire", ("scout", "refused", "guardrail"), 1),
        ("crash before work", ("scout", "failed", None), 1),
    ],
)
def test_an_agent_that_was_stopped_costs_only_its_work(case, name, ending, calls):
    endings = case(name).agents("agent, outcome, code")
    assert [each for each in endings if each[1] != "completed"] == [ending]
    assert case(name).total() == (calls * CALL,)


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("limit", [("ask", True, None)]),
        ("guardrail on a tool", [("ask", False, "guardrail")]),
        ("an error that quotes a limit", [("ask", True, None)]),
        ("strands", [("file_write", True, None)]),
        (
            "claude code",
            [("Agent", False, None), ("Bash", False, "permission_rule"), ("Bash", True, None)],
        ),
    ],
)
def test_a_denied_tool_call_is_told_from_one_that_failed(case, name, tools):
    assert case(name).tools() == tools


@pytest.mark.parametrize(
    ("name", "touched"),
    [
        ("arguments", [("read", "/b"), ("shell", None)]),
        ("strands", [("write", "/tmp/a")]),
        ("claude code", [("shell", "ls"), ("shell", "rm"), ("shell", None)]),
    ],
)
def test_a_tool_span_says_what_it_touched(case, name, touched):
    table = "(FROM accesses WHERE access <> 'argument')"
    assert case(name).rows("access, resource", table, "1, 2") == touched


def test_a_title_and_a_conversation_are_kept(case):
    assert case("crew").agents("title")[0] == ("Plan the trip",)
    starts = "(FROM events WHERE type = 'turn.start')"
    assert case("claude code").rows("conversation_id", starts, "1") == [("s-1",)]
