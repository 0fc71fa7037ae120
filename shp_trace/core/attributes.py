"""The `genai` mapping's table: the attribute that carries each field of each type of record.

To turn a span back into records, make one for each type in its `RECORD_TYPES` attribute and one
for each span event (named `EVENT_PREFIX` + type), and read that type's row backwards.

A field with no name here is carried as `shp.TYPE.FIELD`, so a new field needs no row.
"""

import re

from shp_trace.core import schema

SCOPE = "shp_trace"

# Attributes that no field holds.
RECORD_TYPES = "shp.record_types"
COST_USD = "shp.cost.usd"
COST_BASIS = "shp.cost.basis"
COST_UNKNOWN_MAX_USD = "shp.cost.unknown_max_usd"
RECORDED_SPAN_ID = "shp.recorded_span.id"
RECORDED_PARENT_ID = "shp.recorded_span.parent_id"
UNFINISHED = "shp.unfinished"
LABEL_PREFIX = "shp.label."
EVENT_PREFIX = "shp."
# The types of record that become span events. Each of the others opens or closes a span.
EVENT_TYPES = ("retry", "reasoning", "todo", "error")

# The conventions require a provider on every model call; this says that none was recorded.
UNKNOWN_PROVIDER = "unknown"

ENVELOPE = {
    "runId": "shp.run.id",
    "turnId": "shp.turn.id",
    "treeId": "shp.tree.id",
    "parentRunId": "shp.parent_run.id",
}

TOKENS = {
    "promptTokens": "gen_ai.usage.input_tokens",
    "completionTokens": "gen_ai.usage.output_tokens",
    "cachedTokens": "gen_ai.usage.cache_read.input_tokens",
    "cacheWriteTokens": "gen_ai.usage.cache_write.input_tokens",
    "reasoningTokens": "gen_ai.usage.reasoning.output_tokens",
    "cacheWrite1hTokens": "shp.usage.cache_write_1h.input_tokens",
}

_CAPABILITY = {"grants": "shp.grants", "guards": "shp.guards", "deadline": "shp.deadline"}
_OWNER = {"project": "shp.project", "principal": "shp.principal", "labels": "shp.labels"}
_OUTCOME = {"outcome": "shp.outcome", "code": "shp.code", "reason": "shp.reason"}
# What a record states, which may repeat what other spans own. Never to be summed.
_STATED = {"costUSD": "shp.stated.usd", "unknownUSD": "shp.stated.unknown_usd"}
_WORK = {
    "iterations": "shp.iterations",
    "toolCallCount": "shp.tool_call_count",
    "durationMs": "shp.duration_ms",
    "contentLength": "shp.answer.length",
}
_DISPATCH = {
    "agent": "gen_ai.agent.name",
    "title": "shp.agent.title",
    "conversationId": "gen_ai.conversation.id",
    "description": "gen_ai.agent.description",
    "depth": "shp.depth",
    "definitionPath": "shp.definition.path",
    "definitionHash": "shp.definition.hash",
    "agentId": "shp.agent.id",
    "taskId": "shp.task.id",
    "taskStore": "shp.task.store",
    "parentId": "shp.task.parent_id",
    "project": "shp.project",
}
_ITERATION = {"iteration": "shp.iteration"}
_REQUEST = {
    "model": "gen_ai.request.model",
    "endpoint": "shp.endpoint",
    "apiMode": "shp.api_mode",
    "streaming": "shp.streaming",
    "toolCount": "shp.tool_count",
}
_ATTEMPT = {**_ITERATION, "attempt": "shp.attempt", "provider": "gen_ai.provider.name"}
_HTTP_FAILURE = {"statusCode": "http.response.status_code", "errorCode": "shp.error.code"}
_TOOL = {
    **_ITERATION,
    "tool": "gen_ai.tool.name",
    "callId": "gen_ai.tool.call.id",
    "origin": "shp.tool.origin",
    "trust": "shp.tool.trust",
    "server": "shp.tool.server",
}
_MCP = {
    **_TOOL,
    "method": "mcp.method.name",
    "protocolVersion": "mcp.protocol.version",
    "era": "shp.mcp.era",
    "transport": "shp.mcp.transport",
}

_NAMED: dict[str, dict[str, str]] = {
    "tree.start": {
        "agent": "gen_ai.workflow.name",
        "maxTotalUSD": "shp.limit.max_total_usd",
        "maxChildUSD": "shp.limit.max_child_usd",
        "maxTotalIterations": "shp.limit.max_total_iterations",
        "maxChildIterations": "shp.limit.max_child_iterations",
        "maxDepth": "shp.limit.max_depth",
        "maxFanOut": "shp.limit.max_fan_out",
        "maxConcurrency": "shp.limit.max_concurrency",
        "maxDurationSec": "shp.limit.max_duration_sec",
        "configHash": "shp.config.hash",
        "perCall": "shp.limit.per_call",
        "gated": "shp.tree.gated",
        **_CAPABILITY,
        **_OWNER,
    },
    "tree.final": {
        **_OUTCOME,
        "totalUSD": "shp.tree.total_usd",
        "unknownUSD": "shp.tree.unknown_usd",
        "iterations": "shp.tree.iterations",
        "dispatches": "shp.tree.dispatches",
    },
    "subagent.start": {
        **_DISPATCH,
        **_CAPABILITY,
        "model": "gen_ai.request.model",
        "maxDepth": "shp.limit.max_depth",
        "toolCount": "shp.tool_count",
        "allowanceUSD": "shp.allowance.usd",
        "allowanceIterations": "shp.allowance.iterations",
        "metered": "shp.metered",
        "target": "shp.target",
        "evidenceRefs": "shp.evidence_refs",
        "promptLength": "shp.prompt.length",
    },
    "subagent.final": {
        **_DISPATCH,
        **_OUTCOME,
        **_STATED,
        **_WORK,
        "costKnown": "shp.stated.known",
        "refused": "shp.refused",
        "cancelled": "shp.cancelled",
        "asked": "shp.refusal.asked",
        "limit": "shp.refusal.limit",
        "replayOf": "shp.replay_of",
    },
    "turn.start": {
        **_REQUEST,
        **_OWNER,
        "agent": "gen_ai.agent.name",
        "promptLength": "shp.prompt.length",
        "attachmentCount": "shp.attachment_count",
        "maxToolIterations": "shp.limit.max_tool_iterations",
        "contextBudget": "shp.limit.context_tokens",
        "unattended": "shp.unattended",
        "redaction": "shp.redaction",
    },
    "final": {
        **_OUTCOME,
        **_STATED,
        **_WORK,
        "model": "gen_ai.request.model",
        "finishReason": "gen_ai.response.finish_reasons",
        "promptTokens": "shp.turn.input_tokens",
        "completionTokens": "shp.turn.output_tokens",
        "contextTokens": "shp.context_tokens",
        "credits": "shp.stated.credits",
        "budgetExceeded": "shp.budget_exceeded",
    },
    "model.request": {
        **_REQUEST,
        **_ATTEMPT,
        "maxOutputTokens": "gen_ai.request.max_tokens",
        "messageCount": "shp.message_count",
        "heldUSD": "shp.held_usd",
    },
    "usage": {
        **_ATTEMPT,
        **TOKENS,
        **_STATED,
        **_HTTP_FAILURE,
        "model": "gen_ai.request.model",
        "responseId": "gen_ai.response.id",
        "finishReason": "gen_ai.response.finish_reasons",
        "contextTokens": "shp.context_tokens",
        "usageKnown": "shp.usage.known",
        "priceSource": "shp.price_source",
        "metered": "shp.metered",
        "incomplete": "shp.usage.incomplete",
        "iterations": "shp.iterations",
    },
    "tool.call": {
        **_TOOL,
        "access": "shp.tool.access",
        "resource": "shp.tool.resource",
        "command": "shp.tool.command",
        "accesses": "shp.tool.accesses",
        "policy": "shp.tool.policy",
        "rule": "shp.tool.rule",
        "code": "shp.code",
        "reason": "shp.reason",
        "repeatOf": "shp.tool.repeat_of",
        "argumentsLength": "shp.tool.arguments.length",
        "argumentsWithheld": "shp.tool.arguments.withheld",
    },
    "tool.result": {
        **_TOOL,
        "executed": "shp.tool.executed",
        "failed": "shp.tool.failed",
        "code": "shp.tool.result.code",
        "reason": "shp.tool.result.reason",
        "length": "shp.tool.result.length",
        "truncated": "shp.tool.result.truncated",
    },
    "tool.decision": {
        **_ITERATION,
        # Under the conventions' names, a backend would count each verdict as a tool call.
        "tool": "shp.decision.tool",
        "callId": "shp.decision.call_id",
        "phase": "shp.decision.phase",
        "decision": "shp.decision.verdict",
        "policyId": "shp.decision.policy_id",
        "failed": "shp.decision.failed",
        "reason": "shp.reason",
    },
    "mcp.request": _MCP,
    "mcp.response": _MCP,
    # The rest are span events.
    "retry": {
        **_ITERATION,
        **_HTTP_FAILURE,
        "attempt": "shp.attempt",
        "reason": "shp.reason",
        "delaySeconds": "shp.retry.delay_sec",
    },
    "reasoning": {**_ITERATION, "length": "shp.reasoning.length"},
    "todo": {**_ITERATION, "total": "shp.todo.total", "completed": "shp.todo.completed"},
    "error": {
        **_ITERATION,
        **_HTTP_FAILURE,
        "reason": "shp.reason",
        "errorId": "shp.error.id",
        "outcome": "shp.outcome",
    },
}


def _row(type: str) -> dict[str, str]:
    named = _NAMED.get(type, {})
    row = dict(named)
    # `pricedUSD` is what a reader makes of COST_USD.
    for field in sorted(schema.METADATA - named.keys() - {"pricedUSD"}):
        name = f"shp.{type}.{re.sub('(?<=[a-z0-9])(?=[A-Z])', '_', field).lower()}"
        row[field] = f"{name}_field" if name in _TAKEN else name
    return row


_TAKEN = {name for row in _NAMED.values() for name in row.values()}
FIELDS = {type: _row(type) for type in schema.TYPES}
FIELD_OF = {type: {name: field for field, name in row.items()} for type, row in FIELDS.items()}

# Only with content switched on, and on any type of record.
CONTENT_FIELDS = {
    "prompt": "gen_ai.input.messages",
    "content": "gen_ai.output.messages",
    "arguments": "gen_ai.tool.call.arguments",
    "commands": "shp.tool.commands",
    "preview": "gen_ai.tool.call.result",
    "message": "shp.error.message",
    "text": "shp.reasoning.text",
    "detail": "shp.retry.detail",
    "current": "shp.todo.current",
}

# Arrays of text in a span, and JSON text in a record.
LISTS = frozenset({"shp.grants", "shp.guards"})
# An array of one in a span, and that one in a record.
SINGLETONS = frozenset({"gen_ai.response.finish_reasons"})
# Doubles in a span, whatever digits the record has.
AMOUNTS = frozenset(
    attribute for row in FIELDS.values() for field, attribute in row.items() if "USD" in field
)
