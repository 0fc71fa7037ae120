"""What a dialect is, and the facts that it may give of a span."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from shp_trace.readers.traces.span import Json, Span

AGENT, MODEL, TOOL, OTHER = "agent", "model", "tool", "other"
# These are an agent that only directs others, and model calls with no output or no tokens at all.
WORKFLOW, EMBEDDING, UNCOUNTED = "workflow", "embedding", "uncounted"

Facts = Json
"""By these keys, any of which may be absent:

- `role`, and the name in `agent` or `tool`; `title`, `conversation`, `call_id`.
- Each field of `Usage`; `total_tokens`; `cache_beside`, where the input leaves out the cache.
- `model`, `response_id`, `request_id`, `cost_usd`, `status_code`, `server`, `port`.
- `reply`, the provider's own as JSON; `steps`, billed beside the call; `stated`, a parent's input
  and output that only serve as a check; `unknown`, names of usage; `doubts`, codes of `advice`.
- `attempts`, with the number of those of which nothing is told.
- `suspect`, the doubt that it gives if it proves to be a call with no counts.
- `failed`; `stop`, the code of what refused it; and those fields of `Reading` that tie spans.
- `program`, whose table says what its tools touch; `arguments_event`, where that has them.
- The content: `prompt`, `answer`, `arguments`, `result`.
"""
CONTENT = ("prompt", "answer", "arguments", "result")


class Dialect(NamedTuple):
    """How one instrumentation words its spans. Lists of attributes are separated by spaces."""

    names: Mapping[str, str] = {}
    """For each fact, the attributes that state it. The first that a span has is taken."""
    roles: Mapping[str, Mapping[str, str]] = {}
    """For an attribute, the role that each value gives, in lower case."""
    repeats: str = ""
    """Globs of the usage attributes that are known to change no total."""
    refine: Callable[[Span, Facts], None] | None = None
    """Mends the facts of each span that has one of the marks, scopes or prefixes."""
    marks: str = ""
    scopes: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()
    """Beginnings of span names."""
    advice: Mapping[str, str] = {}
    """For a code of `doubts.py`, the cause and the cure in this instrumentation."""


def decoded(value: Any) -> Any:
    """Read an attribute that holds JSON. What is not JSON stays as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def object_in(value: Any) -> Json:
    found = decoded(value)
    return found if isinstance(found, dict) else {}


def is_true(value: Any) -> bool:
    """Some programs write each flag as text."""
    return value in (True, "true", "True")
