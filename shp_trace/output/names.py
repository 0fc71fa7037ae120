"""What agents and trees are called, the same in the terminal and in the report."""

from shp_trace.output.rows import Row

# Findings and FOCUS rows call it this too.
UNNAMED = "unnamed agent"
_SHORT_ID = 8


def name_of(agent: Row) -> str:
    return str(agent["agent"] or UNNAMED)


def titled(agent: Row) -> str:
    """Give an agent's name and, if it has one, its title: `Explore: Find the retry logic`."""
    return f"{name_of(agent)}: {agent['title']}" if agent.get("title") else name_of(agent)


def tree_name(tree: Row) -> str:
    return str(tree.get("title") or tree["name"] or UNNAMED)


def short_id(row: Row) -> str:
    """Give the start of a trace id, which tells like-named trees apart and which --trace takes."""
    return str(row["trace_id"] or "")[:_SHORT_ID]


def key_text(key: str, value: str | None) -> str:
    """Give a row's name in `spend`, where a null holds whatever has no such key."""
    if value is not None:
        return value
    return {"agent": UNNAMED, "owner": "(no owner)", "token_kind": "(no amount)"}.get(key, "(none)")
