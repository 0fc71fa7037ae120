"""The tools that each agent was limited to, which newer versions log on its messages."""

from shp_trace.readers.claude_code.lines import MAIN
from shp_trace.readers.claude_code.session import Session

_RENAMED = {"Task": "Agent"}


def grants_by_thread(session: Session) -> dict[str, list[str]]:
    """Give nothing for an agent whose lines do not say."""
    found = {
        key: sorted({_grant(name) for name in tools if isinstance(name, str)})
        for key, thread in session.threads.items()
        if isinstance(thread.tool_limits, dict)
        if isinstance(tools := thread.tool_limits.get("tools"), list)
    }
    # In a version that logs limits, a conversation that has none may use every tool.
    return {MAIN: ["tool:*"], **found} if found else {}


def _grant(entry: str) -> str:
    name = entry.partition("(")[0].strip()  # As in `Agent(worker)`.
    if name.startswith("mcp__") and name.count("__") == 1:
        name += "__*"
    return f"tool:{_RENAMED.get(name, name)}"
