"""Google's Agent Development Kit."""

import re

from shp_trace.readers.traces.facts import OTHER, Dialect, Facts, object_in
from shp_trace.readers.traces.span import Span

# ADK calls these itself, and any other model through LiteLLM.
_NATIVE = re.compile(r"(?:models/)?(?:gemini|gemma|claude)[^/]*$|(?:projects|tunedModels|apigee)/")
_THOUGHTS = "gen_ai.usage.reasoning.output_tokens"


def _refine(span: Span, facts: Facts) -> None:
    given = span.attributes
    if span.name == "execute_tool (merged)":  # It repeats the results of parallel calls.
        facts["role"] = OTHER
    if "input_tokens" not in facts:
        return
    asked = str(given.get("gen_ai.request.model") or facts.get("model") or "gemini")
    if _NATIVE.match(asked):
        # Older versions leave the thinking out of the output, and have it only in the response.
        said = object_in(
            object_in(given.get("gcp.vertex.agent.llm_response")).get("usage_metadata")
        )
        facts.setdefault("total_tokens", said.get("total_token_count"))
        facts.setdefault("cache_read_tokens", said.get("cached_content_token_count"))
        return
    if "/" not in asked and re.search("gemini|vertex", str(facts.get("provider"))):
        del facts["provider"]  # Its guess for a name that it does not know.
    output, thoughts = facts.get("output_tokens"), given.get(_THOUGHTS)
    # It adds the reasoning to LiteLLM's output, which has it already.
    if isinstance(output, int) and isinstance(thoughts, int) and output >= 2 * thoughts > 0:
        facts["output_tokens"] = output - thoughts


DIALECT = Dialect(
    names={
        "reasoning_tokens": "gen_ai.usage.experimental.reasoning_tokens",
        "arguments": "gcp.vertex.agent.tool_call_args",
        "result": "gcp.vertex.agent.tool_response",
    },
    repeats="gen_ai.usage.experimental.system_instruction_tokens",
    refine=_refine,
    marks="gcp.vertex.agent.invocation_id gcp.vertex.agent.event_id",
    scopes=("gcp.vertex.agent",),
)
