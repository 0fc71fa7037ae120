"""Finds the compactions whose call is not on record. Each sends the whole context to a model."""

from shp_trace.readers.claude_code.session import Session
from shp_trace.readers.claude_code.stated import Placed
from shp_trace.readers.protocol import Doubt

_UNLOGGED = Doubt(
    "no_usage",
    "at_least",
    "Claude Code compacted a conversation, and logged no tokens for that call. "
    "`shp-trace run` records every call: read its stream alone.",
)


def is_compaction(thread: str) -> bool:
    """Some versions log that call as a child that nothing spawned."""
    return thread.startswith("acompact")


def compaction_doubts(session: Session, calls: list[Placed]) -> dict[str, Doubt]:
    """Give a doubt for each thread that compacted, unless all those calls are accounted for."""
    if not session.compactions:
        return {}
    # What a process states has its compactions in it, and `reconcile` has judged that.
    stated = [(state.start_time * 1e6, until_ns) for until_ns, state in session.costs]
    unstated = [
        at
        for at in session.compactions.values()
        if not any(at.time_ns and since <= at.time_ns <= until for since, until in stated)
    ]
    logged = {call.agent for _, call in calls if is_compaction(call.agent)}
    return {at.thread: _UNLOGGED for at in unstated} if len(unstated) > len(logged) else {}
