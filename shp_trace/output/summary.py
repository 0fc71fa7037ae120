"""The summary, for people."""

from collections.abc import Iterator

from shp_trace.core.text import counted
from shp_trace.output.amounts import amount, amount_in_words
from shp_trace.output.rows import Row
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines

OUTCOMES = "completed refused exhausted cancelled failed replayed unfinished".split()


def total_text(totals: Row) -> str:
    """Write the total so that it never passes for more than it is."""
    partial = totals["unpriced_calls"] or totals["unknown_calls"] or totals["unknown_cost_agents"]
    certainty = ("at_least" if totals["total_usd"] else "unknown") if partial else "exact"
    return amount_in_words(totals["total_usd"], totals.get("certainty", certainty))


def summary_lines(row: Row, screen: Screen) -> Iterator[str]:
    outcomes = {f"{row[name]:,} {name}": row[name] for name in OUTCOMES}
    outcomes[f"{row['outcome_not_recorded']:,} with no outcome recorded"] = row[
        "outcome_not_recorded"
    ]
    bases = {f"{amount(row[f'{b}_usd'])} {b}": row[f"{b}_usd"] for b in ("stated", "priced")}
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
    rows = [{"name": name, "text": text} for name, text in lines.items()]
    return table_lines(("name", "text"), rows, screen, heading=False)


def _parts(parts: dict[str, object]) -> str:
    present = [text for text, amount in parts.items() if amount]
    return f"  ({', '.join(present)})" if present else ""
