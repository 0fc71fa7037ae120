"""All that reading may need of a span or a log record. `receive` drops the rest unwritten.

What a dialect lists is kept by that. Whatever else it reads must be named here. A test compares the
answers from the samples with those from what is kept of them.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from fnmatch import translate
from functools import lru_cache
from typing import Any

import msgspec

from shp_trace.core import attributes as ours
from shp_trace.core.accesses import Access
from shp_trace.core.redaction import secrets_in
from shp_trace.core.schema import CONTENT
from shp_trace.core.shellpilot_attributes import WITH_CONTENT
from shp_trace.readers.stream.shellpilot import accesses_of_call, classify
from shp_trace.readers.traces import facts
from shp_trace.readers.traces.conventions import facts_of
from shp_trace.readers.traces.dialects import DIALECTS
from shp_trace.readers.traces.dialects.claude_code import EVENT_PREFIX
from shp_trace.readers.traces.dialects.openai_agents import CONTRIB, DESCRIPTION
from shp_trace.readers.traces.span import MISSHAPEN, Span
from shp_trace.readers.traces.touched import ACCESSES, touched_by, without_content
from shp_trace.readers.traces.usage import BadNumber


class Keep(Enum):
    WHOLE = auto()
    NUMBER = auto()
    """Kept if it is a number or a flag."""
    PARTS = auto()
    """Content, of which `parts_of` saves what is not."""
    NOTHING = auto()


def _globs(names: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, names.split())))


def _stating(*wanted: str) -> set[str]:
    listed = (each.names.get(fact, "") for each in DIALECTS.values() for fact in wanted)
    return set(" ".join(listed).split())


_LISTED = {
    *(key for each in DIALECTS.values() for key in each.roles),
    *_stating("model", "provider", "response_id", "request_id", "service_tier", "asked_tier"),
    *_stating("speed", "region", "agent", "title", "conversation", "tool", "call_id", "failed"),
}
_WHOLE = _globs("""
    shp.* shellpilot.* service.name service.namespace service.version service.instance.id
    deployment.environment deployment.environment.name telemetry.sdk.name telemetry.sdk.language
    telemetry.sdk.version host.name cloud.provider cloud.region aws.region server.address
    session.id user.id user.email user.account_uuid user.account_id organization.id enduser.id
    project project.name openinference.project.name error.type exception.type event.name
    event.timestamp http.request.method http.route mcp.method.name mcp.protocol.version
    jsonrpc.request.id

    gen_ai.request.id gen_ai.response.finish_reasons gen_ai.output.type gen_ai.agent.id
    gen_ai.agent.call.id gen_ai.tool.type gen_ai.tool.status gen_ai.task.id gen_ai.task.kind
    gen_ai.task.status gen_ai.task.parent.id gen_ai.transfer.mode gen_ai.transfer.target.name
    gen_ai.handoff.from_agent gen_ai.handoff.to_agent gen_ai.usage.cost.currency
    gen_ai.usage.cost.source gen_ai.guardrail.name *service_tier *inference_geo
    anthropic.message.stop_reason anthropic.provider

    llm.finish_reason tool_call.id graph.node.id graph.node.parent_id graph.node.name
    traceloop.entity.path traceloop.workflow.name *.lc_agent_name *.langgraph_node *.ls_provider
    *.ls_model_name *.ls_model_type *.ls_integration *.is_langchain_root langsmith.span.kind
    mlflow.message.format ai.operationId ai.response.finishReason gen_ai.usage.*put_token_details
    langfuse.observation.level logfire.span_type logfire.msg_template sdk_span_type response_id name
    from_agent to_agent pydantic_ai.tool.retry.cause gcp.vertex.agent.invocation_id
    gcp.vertex.agent.event_id crew_key task_key smolagents.max_steps gen_ai.event.start_time

    span.type speed effort request_id client_request_id prompt.id agent_id parent_agent_id
    agent_type subagent_type query_source query_source_safe tool_use_id decision source cache_ttl
    decision_type decision_source error_type stop_reason mcp_server_name mcp_tool_name app.version
""")
# Any name that may state usage is here, so that one which we do not know is still reported.
_NUMBER = _globs("""
    *usage* *[tT]oken* *cost* *duration* *status_code *_ms *length server.port success attempt
    event.sequence gen_ai.request.* gen_ai.workflow.nested logfire.level_num exception.escaped
    triggered gen_ai.guardrail.triggered pydantic_ai.tool.retry.* langfuse.internal.as_root
""")
_CONTENT = {
    *ours.CONTENT_FIELDS.values(),
    *(name for field, name in WITH_CONTENT.items() if field in CONTENT),
}

_PREVIEW, _REASON = WITH_CONTENT["preview"], WITH_CONTENT["reason"]
_SHELLPILOT_PARTS = (_PREVIEW, _REASON, WITH_CONTENT["arguments"])

_ARGUMENTS = _stating("arguments")
_ARGUMENTS |= {"input", "tool_input", "tool_parameters", "full_command", "file_path"}
_TOOL_MARKS = {*_stating("tool"), "mlflow.spanType", "langfuse.observation.type", "name"}

# JSON about a call, with its text inside. Only the keys below are kept of it.
_ENVELOPES = """llm.invocation_parameters metadata response request_data response_data usage
    gen_ai.usage.raw ai.response.providerMetadata gcp.vertex.agent.llm_response
    mlflow.chat.tokenUsage mlflow.llm.cost tool_parameters output.value mlflow.spanOutputs
    langfuse.observation.usage_details langfuse.observation.cost_details
    langfuse.observation.model.parameters
    langsmith.metadata.usage_metadata gen_ai.completion""".split()
# On any span but a model call's, these are the answer itself.
_ANSWERS = {
    "output.value": "openinference.span.kind",
    "mlflow.spanOutputs": "mlflow.spanType",
    "gen_ai.completion": "langsmith.span.kind",
}
_OF_MODELS = ("LLM", "CHAT_MODEL", "llm")
_BILLED_ITEM = re.compile(r"(?:web_search|file_search|code_interpreter|image_generation)_call")
_LABELS = """id model model_name modelVersion model_version responseId response_id object
    service_tier serviceTier speed inference_geo modality lc_agent_name langgraph_node ls_provider
    ls_model_name ls_integration subagent_type mcp_server_name mcp_tool_name
    stop_reason trafficType""".split()
_CONTAINERS = "generations message kwargs response_metadata llm_output openai anthropic".split()
_USAGE = re.compile("usage|tokens|cost", re.IGNORECASE)
_LABEL = re.compile(r"[\w.:/@\[\]-]{1,200}")
_MOST_DEPTH = 12

_NUMERAL = re.compile(r"-?\d{1,20}(?:\.\d{1,30})?(?:[eE][-+]?\d{1,3})?|[tT]rue|[fF]alse")
_EVENT = re.compile(r"exception|(?:shp|shellpilot|gen_ai|claude_code|ai|tool)(?:\.\w{1,64}){1,5}")
_CAUSE = re.compile(
    r"(?:[\w.]{0,200}(?:Error|Exception|Exceeded|Triggered)"
    r"|Guardrail tripwire triggered|Max turns exceeded)\b"
)


def rule_for(attribute: str) -> Keep:
    if attribute == DESCRIPTION:
        return Keep.PARTS
    if attribute in _ARGUMENTS or attribute in _ENVELOPES or attribute in _SHELLPILOT_PARTS:
        return Keep.PARTS
    if attribute in _CONTENT:
        return Keep.NOTHING
    if attribute in _LISTED or _WHOLE.match(attribute):
        return Keep.WHOLE
    return Keep.NUMBER if _NUMBER.match(attribute) else Keep.NOTHING


def is_numeral(text: str) -> bool:
    """Some programs write each number and flag as text."""
    return bool(_NUMERAL.fullmatch(text))


def is_event(text: str) -> bool:
    """Say whether a log record's body is only the name of an event."""
    return bool(_EVENT.fullmatch(text))


def event_in(name: str) -> str:
    """Loggers put their whole message in a span event's name."""
    return name if is_event(name) else "event"


def cause_in(status_message: str) -> str:
    """Give the kind of error with which a message begins. The rest may quote anything."""
    return found[0] if (found := _CAUSE.match(status_message)) else ""


def parts_of(name: str, attributes: Mapping[str, Any]) -> dict[str, str]:
    """Give the attributes that stand in for the content of a span or event, redacted."""
    texts = {}
    for key in filter(attributes.get, _ENVELOPES):
        if key in _ANSWERS and str(attributes.get(_ANSWERS[key])).strip('"') not in _OF_MODELS:
            continue
        whole = _decoded(attributes[key])
        if part := _pruned(whole, _roles_of(key)[2], _MOST_DEPTH):
            if isinstance(whole, dict) and (billed := _billed_items(whole.get("output"))):
                part["output"] = billed
            # Labels need no escapes, so none can hide a secret.
            texts[key] = secrets_in(msgspec.json.encode(part).decode(), set())
    told = _of_tool(name, attributes)
    texts |= {key: json.dumps(secrets_in(value, set())) for key, value in told.items() if value}
    if attributes.get(DESCRIPTION) == CONTRIB:  # Any other is the user's own text.
        texts[DESCRIPTION] = CONTRIB
    if _PREVIEW in attributes or _REASON in attributes:
        texts |= _of_shellpilot(attributes)
    return texts


def _of_shellpilot(attributes: Mapping[str, Any]) -> dict[str, str]:
    """A denial shows in a tool's result, and its reason may quote the call."""
    call = {field: attributes.get(key) for field, key in WITH_CONTENT.items()}
    result = {"preview": call["preview"]}
    classify("tool.call", call, include_content=False)
    classify("tool.result", result, include_content=False)
    texts = {_REASON: call["reason"], _PREVIEW: result.get("code") and '{"denied":true}'}
    return {key: secrets_in(text, set()) for key, text in texts.items() if isinstance(text, str)}


def _of_tool(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    if WITH_CONTENT["arguments"] in attributes:
        call = {field: attributes.get(key) for field, key in WITH_CONTENT.items()}
        return {ACCESSES: _rows(without_content(accesses_of_call(call)))}
    if ours.RECORD_TYPES in attributes or not _may_be_a_tool(attributes):
        return {}
    given = {key: value for key, value in attributes.items() if value is not None}
    if name.startswith("claude_code.") and "event.name" in given:
        name = EVENT_PREFIX + name.removeprefix("claude_code.")
    span = Span("", "", None, name, 0, 0, given)
    with suppress(BadNumber, *MISSHAPEN):
        if (found := facts_of(span)[0]).get("role") == facts.TOOL:
            coworker = {"coworker": found["delegate"][:200]} if "delegate" in found else None
            return {ACCESSES: _rows(touched_by(span, found, False)), "input.value": coworker}
    return {}


def _may_be_a_tool(attributes: Mapping[str, Any]) -> bool:
    """Far quicker than asking the dialects, and most spans are none."""
    return not _ARGUMENTS.isdisjoint(attributes) and not _TOOL_MARKS.isdisjoint(attributes)


def _rows(accesses: tuple[Access, ...]) -> list[list[str | None]]:
    return list(map(list, accesses))


def _billed_items(output: Any) -> list[dict[str, Any]]:
    """Of a reply's items, those for which the provider bills, with no more than shows that."""
    items = (item for item in output if isinstance(item, dict)) if isinstance(output, list) else ()
    billed = []
    for item in items:
        if _BILLED_ITEM.fullmatch(str(item.get("type"))):
            action = item.get("action")
            searched = not isinstance(action, dict) or action.get("type") in (None, "search")
            if searched and item.get("status") != "failed":
                billed.append({"type": item["type"]})
    return billed


def _decoded(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    for decode in (msgspec.json.decode, json.loads):  # The slower one takes Python's NaN.
        with suppress(ValueError, RecursionError):
            return decode(value)
    return None


def _pruned(value: Any, in_usage: bool, depth: int) -> Any:
    if isinstance(value, list) and depth:
        return [part for item in value if (part := _pruned(item, in_usage, depth - 1))]
    if not (isinstance(value, dict) and depth):
        return None
    parts: dict[str, Any] = {}
    for key, item in value.items():
        is_label, leads_on, names_usage, is_name = _roles_of(key)
        if not (leads_on or is_label or (in_usage and is_name)):
            continue
        counts = names_usage or in_usage
        if isinstance(item, str):
            if is_label and _LABEL.fullmatch(item):
                parts[key] = item
        elif isinstance(item, int | float):
            if counts:
                parts[key] = item
        elif (counts or leads_on) and (part := _pruned(item, counts, depth - 1)):
            parts[key] = part
    return parts


@lru_cache(maxsize=1024)
def _roles_of(key: str) -> tuple[bool, bool, bool, bool]:
    """Say whether a key holds a label, may lead to usage, names usage, and is a name at all."""
    is_name = bool(_LABEL.fullmatch(key))
    names_usage = is_name and bool(_USAGE.search(key))
    return key in _LABELS, names_usage or key in _CONTAINERS, names_usage, is_name
