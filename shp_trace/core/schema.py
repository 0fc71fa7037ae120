"""Each field of a record and each column of `events`, declared once.

The loader, the Sink, the migrations and the test of `docs/reference/tables.md` all read this,
so a new column is one row of `DATA`.
"""

from typing import NamedTuple

SCHEMA_VERSION = 1
TITLE_CHARS = 80

TEXT, FLAG, TEXTS = "VARCHAR", "BOOLEAN", "VARCHAR[]"
NUMBER, COUNT, USD = "INTEGER", "BIGINT", "DECIMAL(18, 9)"


class Field(NamedTuple):
    """`wire` is the name in a record, and `column` the name in `events`. Either may be absent."""

    wire: str | None
    column: str | None = None
    type: str = TEXT
    meaning: str = ""
    content: bool = False
    """Written, stored and exported only on request, and redacted even then."""


# The types that reports read. A record of any other type is kept in `events` and nowhere else.
TYPES = (
    "tree.start tree.final subagent.start subagent.final turn.start final model.request usage "
    "tool.call tool.decision tool.result mcp.request mcp.response retry reasoning todo error"
).split()

# What reading adds to a record, and its envelope.
HEAD = (
    Field(None, "event_id", COUNT, "A key for joins"),
    Field(None, "source_id", NUMBER, "The file's number"),
    Field(None, "line", COUNT, "Where the record was read"),
    Field(None, "line_hash", TEXT, "The line's SHA-256"),
    Field("prev", "prev", TEXT, "The hash that the line states for the line before"),
    Field(None, "secrets", TEXT, "The kinds of secret that the line held"),
    Field("schemaVersion"),
    Field("sequence", "sequence", COUNT, "Rises by one within a file"),
    Field("timestamp", "time_ns", COUNT, "When it happened"),
    Field("type", "type", TEXT, "The record's type"),
    Field("traceId", "trace_id", TEXT, "Its trace"),
    Field("spanId", "span_id", TEXT, "Its span"),
    Field("parentSpanId", "parent_span_id", TEXT, "The span above that"),
    Field("runId", "run_id", TEXT, "Its tree or dispatch"),
    Field("turnId", "turn_id", TEXT, "Its turn"),
    Field("treeId", "tree_id", TEXT, "The run id of the tree whose ledger it is in"),
    Field("parentRunId", "parent_run_id", TEXT, "The run id of its parent"),
    Field("data", "data", TEXT, "The record's fields, without content unless that was asked for"),
)

_COLUMNS = (
    Field("agent", "agent", TEXT, "The agent's name"),
    Field("title", "title", TEXT, "The short name or description that its program logged"),
    Field("conversationId", "conversation_id", TEXT, "Its program's id, if not the trace id"),
    Field("depth", "depth", NUMBER, "The depth that the record states"),
    Field("outcome", "outcome", TEXT, "How the agent ended"),
    Field("policy", "policy", TEXT, "The verdict on a tool call before it ran"),
    Field("code", "code", TEXT, "Why it was refused or stopped, for programs"),
    Field("reason", "reason", TEXT, "The same, for people"),
    Field("model", "model", TEXT, "The model"),
    Field("provider", "provider", TEXT, "The host of the model"),
    Field("responseId", "response_id", TEXT, "What a copy of the record elsewhere would share"),
    Field("requestId", "request_id", TEXT, "Another id that a copy of a call may share"),
    Field("instrumentation", "instrumentation", TEXT, "What wrote the call's span, or its log"),
    Field(None, "preference", COUNT, "Of two such copies, the one with the lower value counts"),
    Field("promptTokens", "input_tokens", COUNT, "Input, with both cache counts"),
    Field("completionTokens", "output_tokens", COUNT, "Output, with reasoning"),
    Field("cachedTokens", "cache_read_tokens", COUNT, "Input read from the cache"),
    Field("cacheWriteTokens", "cache_write_tokens", COUNT, "Input written to the cache"),
    Field("cacheWrite1hTokens", "cache_write_1h_tokens", COUNT, "Of that, what is kept an hour"),
    Field("reasoningTokens", "reasoning_tokens", COUNT, "Output that was thinking"),
    Field("inputAudioTokens", "input_audio_tokens", COUNT, "Input that was audio"),
    Field("cachedAudioTokens", "cache_audio_read_tokens", COUNT, "Of that, what the cache gave"),
    Field("outputAudioTokens", "output_audio_tokens", COUNT, "Output that was audio"),
    Field("inputImageTokens", "input_image_tokens", COUNT, "Input that was images"),
    Field("cachedImageTokens", "cache_image_read_tokens", COUNT, "Of that, what the cache gave"),
    Field("outputImageTokens", "output_image_tokens", COUNT, "Output that was images"),
    Field("webSearches", "web_searches", COUNT, "Web searches that the provider ran and bills"),
    Field("fileSearches", "file_searches", COUNT, "The same, of stored files"),
    Field("alsoBilled", "also_billed", TEXT, "What else was billed, for which there is no rate"),
    Field("serviceTier", "service_tier", TEXT, "The tier, such as priority, flex or batch"),
    Field("speed", "speed", TEXT, "The speed, such as fast"),
    Field("region", "region", TEXT, "Where the call was bound to run, such as us"),
    Field("maybeFree", "maybe_free", FLAG, "The provider may not have billed the call"),
    Field("listUSD", "list_usd", USD, "The stated cost before a discount"),
    Field("priceCertainty", "price_certainty", TEXT, "Which way the ledger's own price may be off"),
    Field("priceAdvice", "price_advice", TEXT, "Why, and the cure"),
    Field("costUSD", "cost_usd", USD, "The cost that the record states"),
    Field("pricedUSD", "priced_usd", USD, "The price that `convert` had put on a span"),
    Field("sharedUSD", "shared_usd", USD, "Its part, by tokens, of a cost stated for many calls"),
    Field(
        "sharedBy",
        "shared_by",
        TEXT,
        "What stated that cost, if prices must be set against it. For `claude -p`, where its "
        "result lies in the conversation's running total of tokens",
    ),
    Field("unknownUSD", "unknown_usd", USD, "The most that an unknown cost can be"),
    Field("heldUSD", "held_usd", USD, "What the ledger held for the call"),
    Field("iterations", "iterations", COUNT, "The model calls that the record stands for"),
    Field("statusCode", "status_code", NUMBER, "The HTTP status of a failed call"),
    Field("errorCode", "error_code", TEXT, "Why the call failed"),
    Field("incomplete", "incomplete", FLAG, "A token count may be too low"),
    Field("doubt", "doubt", TEXT, "The codes of what a reader doubts in the amount"),
    Field("certainty", "certainty", TEXT, "Which way the amount may be off for that"),
    Field("advice", "advice", TEXT, "The cause and cure of each doubt, one on each line"),
    Field("unusedLines", "unused_lines", FLAG, "`convert` could not use some lines of its log"),
    Field("countedElsewhere", "counted_elsewhere", FLAG, "`convert` left out copies of its calls"),
    Field(None, "step", TEXT, "The call id or iteration of a record with no trace id"),
    Field("taskId", "task", TEXT, "The durable task"),
    Field("definitionPath", "definition", TEXT, "The agent file"),
    Field("project", "project", TEXT, "The project"),
    Field("principal", "principal", TEXT, "On whose behalf the tree ran"),
    Field("labels", "labels", TEXT, "The host's labels, as JSON"),
    Field("grants", "grants", TEXTS, "What the agent may use"),
    Field("guards", "guards", TEXTS, "What binds the agent"),
    Field("folder", "folder", TEXT, "The agent's working folder"),
    Field("accesses", "accesses", TEXTS, "What a tool call touched, unless that is one thing"),
    Field("totalUSD", None, USD),
)

# These stay in `data`. docs/reference/stream.md says what each one means.
_OTHERS = """
    access agentId allowanceIterations allowanceUSD apiMode argumentsLength argumentsWithheld asked
    attachmentCount attempt budgetExceeded callId cancelled command completed configHash
    contentLength contextBudget contextTokens costKnown credits deadline decision definitionHash
    delaySeconds description dispatches durationMs endpoint era errorId evidenceRefs executed failed
    finishReason gated iteration length limit maxChildIterations maxChildUSD maxConcurrency maxDepth
    maxDurationSec maxFanOut maxOutputTokens maxToolIterations maxTotalIterations maxTotalUSD
    messageCount metered method origin parentId parentRunId perCall phase policyId priceSource
    promptLength protocolVersion redaction refused repeatOf replayOf resource rule runId server
    streaming target taskStore tool toolCallCount toolCount total transport treeId truncated trust
    turnId unattended url usageKnown refusedCalls
"""
_CONTENT = "prompt content arguments commands preview text detail message current"

DATA = (
    *_COLUMNS,
    *map(Field, _OTHERS.split()),
    *(Field(wire, content=True) for wire in _CONTENT.split()),
)

COLUMNS = {field.column: field for field in (*HEAD, *DATA) if field.column}
WIRE_NAMES = {column: field.wire for column, field in COLUMNS.items() if field.wire}
ENVELOPE = [field.wire for field in HEAD if field.wire]
# These say what an agent was, and whose. No count and no amount depends on them.
DESCRIPTIONS = ("title", "reason", "task", "definition", "project", "principal", "labels", "folder")
CONTENT = frozenset(field.wire for field in DATA if field.content)
# Text under any name but these is treated as content.
METADATA = frozenset(field.wire for field in DATA if field.wire and not field.content)
AMOUNTS = [field.wire for field in DATA if field.wire and field.type == USD]
COUNTS = [field.wire for field in DATA if field.wire and field.type == COUNT]
