"""`--trace`: finds a trace by the id that the user's own program shows, or by its start."""

import re
from collections import defaultdict
from dataclasses import replace

from shp_trace.core.errors import InputError
from shp_trace.engine.model import Model
from shp_trace.engine.text import literal

_MOST_LISTED = 8
_WHOLE_TRACE_ID = re.compile("[0-9a-f]{32}")


def narrow_to_trace(model: Model) -> None:
    """Put the traces that the scope's id stands for in its place. One that fits none stays."""
    scope = model.scope
    if not scope.trace or (_WHOLE_TRACE_ID.fullmatch(scope.trace) and _is_there(model)):
        return
    model.widen(replace(scope, trace=None))
    traces = _traces_named(model, scope.trace)
    if len(traces) == 1:
        scope = replace(scope, trace=traces[0])
    elif traces:
        scope = replace(scope, trace=None, conversation=tuple(traces))
    model.widen(scope)
    model.set_scope(scope)


def _is_there(model: Model) -> bool:
    trace = literal(model.scope.trace)
    return bool(model.rows(f"SELECT 1 AS found FROM all_events WHERE trace_id = {trace} LIMIT 1"))


def _traces_named(model: Model, given: str) -> list[str]:
    start = given.replace("-", "")
    by_id: dict[str, set[str]] = defaultdict(set)
    # A tree's id is what `spend --by tree` shows, and a turn's run id what ShellPilot does.
    run_id = "CASE WHEN type IN ('tree.start', 'turn.start') THEN run_id END"
    for column in ("trace_id", "conversation_id", "tree_id", run_id):
        plain = f"replace(lower({column}), '-', '')"
        rows = model.rows(
            f"SELECT DISTINCT {plain} AS plain, {column} AS id, trace_id FROM all_events "
            f"WHERE trace_id IS NOT NULL AND starts_with({plain}, {literal(start or given)})"
        )
        if whole := {row["trace_id"] for row in rows if row["plain"] == start}:
            return sorted(whole)
        # A start that a table showed must not turn ambiguous for an id that none shows.
        for row in rows if not by_id or column == "conversation_id" else ():
            by_id[row["id"]].add(row["trace_id"])
    meant = {frozenset(traces) for traces in by_id.values()}
    if len(meant) > 1:
        ids = sorted(by_id)
        listed = ", ".join(ids[:_MOST_LISTED]) + ", ..." * (len(ids) > _MOST_LISTED)
        raise InputError(f"{len(ids):,} ids begin with {given!r}: {listed}. Give more of one.")
    return sorted(next(iter(meant), ()))
