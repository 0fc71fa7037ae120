"""What the agents touched, by agent and resource."""

from collections.abc import Collection

import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.resources import ACCESSES
from shp_trace.core.text import counted
from shp_trace.engine import catalog
from shp_trace.engine.model import Model


def touched(model: Model, accesses: Collection[str] = ()) -> pa.Table:
    """With no `accesses`, give every kind."""
    import pyarrow.compute as pc  # Slow to import, and every question imports this module.

    if unknown := sorted(set(accesses) - set(ACCESSES)):
        raise InputError(f"There is no access {unknown[0]!r}. Choose from {', '.join(ACCESSES)}.")
    table = model.table(catalog.folder("questions")["touched_resources"].sql)
    return table.filter(pc.field("access").isin(list(accesses))) if accesses else table


def left_out(model: Model) -> list[str]:
    """Say which calls a list of what was touched does not show."""
    (calls,) = model.rows(
        "SELECT count(CASE WHEN NOT may_have_run AND access IS NOT NULL THEN 1 END) AS stopped, "
        "count(CASE WHEN may_have_run AND NOT accesses_known THEN 1 END) AS silent FROM tool_calls"
    )
    sentences = {
        "stopped": "Left out: {} that did not run. `shp-trace refusals` lists those denied.",
        "silent": "Not known: what was touched by {}. The source does not say, or an older "
        "release stored it, in which case read the logs themselves.",
    }
    return [text.format(counted(calls[n], "call")) for n, text in sentences.items() if calls[n]]
