"""The summary, for people."""

from collections.abc import Iterator

from shp_trace.core.money import dollars
from shp_trace.core.text import counted
from shp_trace.output.rows import Row

OUTCOMES = "completed refused exhausted cancelled failed replayed unfinished".split()


def total_text(totals: Row) -> str:
    """Write the total so that it never passes for more than it is."""
    partial = totals["unpriced_calls"] or totals["unknown_calls"] or totals["unknown_cost_agents"]
    if not partial:
        return dollars(totals["total_usd"])
    return f"at least {dollars(totals['total_usd'])}" if totals["total_usd"] else "unknown"


def summary_lines(row: Row) -> Iterator[str]:
    outcomes = {f"{row[name]:,} {name}": row[name] for name in OUTCOMES}
    outcomes[f"{row['outcome_not_recorded']:,} with no outcome recorded"] = row[
        "outcome_not_recorded"
    ]
    bases = {f"{dollars(row[f'{b}_usd'])} {b}": row[f"{b}_usd"] for b in ("stated", "priced")}
    cache = {
        f"{row[f'cache_{part}_tokens']:,} {verb} cache": row[f"cache_{part}_tokens"]
        for part, verb in (("read", "read from"), ("write", "written to"))
    }
    flaws = {
        counted(row["bad_lines"], "bad line"): row["bad_lines"],
        f"{row['untraced_records']:,} untraced": row["untraced_records"],
    }
    lines = {
        "Spend": total_text(row) + _parts(bases),
        "Model calls": f"{row['calls']:,}",
        "Input tokens": f"{row['input_tokens']:,}{_parts(cache)}",
        "Output tokens": f"{row['output_tokens']:,}",
        "Trees": f"{row['trees']:,}",
        "Dispatches": f"{row['dispatches']:,}{_parts(outcomes)}",
        "Records": f"{row['records']:,}{_parts(flaws)}",
    }
    return (f"{name:15}{text}" for name, text in lines.items())


def _parts(parts: dict[str, object]) -> str:
    present = [text for text, amount in parts.items() if amount]
    return f"  ({', '.join(present)})" if present else ""
