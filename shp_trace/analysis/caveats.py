"""Sentences that stand beside a total and say what it leaves out."""

from collections.abc import Mapping
from typing import Any

from shp_trace.core.money import dollars
from shp_trace.core.text import counted
from shp_trace.engine.model import Model

_MOST_MODELS = _MOST_DOUBTS = 5
_LEADS = {"at_most": "May be high", "estimate": "An estimate", "exact": "Note"}
# In a stream or a trace, a parent may be code that calls no model and is never recorded.
_ORPHANS = """
    SELECT count(*) AS n FROM lineage a JOIN formats f ON a.format = f.format
    WHERE a.parent_missing AND a.kind = 'dispatch' AND NOT f.chained AND NOT f.scattered"""


def left_out(model: Model, totals: Mapping[str, Any]) -> list[str]:
    """Word the unpriced and unknown figures of `totals`, each with its cure."""
    sentences = []
    if totals["unpriced_calls"]:
        sentences.append(_unpriced(model, totals["unpriced_calls"]))
    unknown = [
        counted(totals[key], thing)
        for key, thing in (("unknown_calls", "call"), ("unknown_cost_agents", "agent"))
        if totals[key]
    ]
    if unknown:
        most = totals["unknown_max_usd"]
        bound = "" if most is None else f", at most {dollars(most)} in all"
        sentences.append(
            f"Left out: {' and '.join(unknown)} of unknown cost{bound}. No usage for that work is "
            "in the input: add any missing files, or look it up on the provider's bill."
        )
    if totals["incomplete_calls"]:
        sentences.append(
            f"May be low: the log never marks the output count of "
            f"{counted(totals['incomplete_calls'], 'call')} as final."
        )
    if totals["shared_calls"]:
        sentences.append(
            f"Shared by tokens: {counted(totals['shared_calls'], 'call')} with no price took part "
            "of a cost that the log states for many. That cost is exact, and its split is an "
            "estimate. Give the rates with --prices FILE to price each call."
        )
    if count := model.rows(_ORPHANS)[0]["n"]:
        sentences.append(
            f"Left out: whatever was spent above {counted(count, 'agent')} whose parent is not in "
            "the input. `tree` shows which: add the parent's file."
        )
    skipped = model.rows("SELECT count(*) AS n FROM problems WHERE skipped")[0]["n"]
    sentences += _doubts(model, lines_counted=skipped > 0)
    if model.scope.has_range:
        timeless = model.rows("SELECT count(*) AS n FROM all_charges WHERE time_ns IS NULL")[0]["n"]
        if timeless:
            sentences.append(
                f"Left out: {counted(timeless, 'charge')} with no time. Drop the time range to "
                "count them."
            )
    if skipped:
        lines = counted(skipped, "line")
        sentences.append(f"Left out: whatever stood on {lines} that could not be read.")
    return sentences


def _doubts(model: Model, *, lines_counted: bool) -> list[str]:
    sentences: dict[str, str] = {}
    for row in model.rows(model.queries["doubted"].sql):
        advices = row["advice"].splitlines()
        if lines_counted and "unused_lines" in (row["doubt"] or "").split():
            advices.pop()  # That code's advice comes last.
        for advice in advices:
            sentences.setdefault(advice, f"{_LEADS.get(row['certainty'], 'May be low')}: {advice}")
    more = ["`query doubted` lists the other doubts."] * (len(sentences) > _MOST_DOUBTS)
    return [*list(sentences.values())[:_MOST_DOUBTS], *more]


def _unpriced(model: Model, calls: int) -> str:
    models = model.rows(model.queries["unpriced"].sql)
    causes = dict.fromkeys(
        model.prices.why_unpriced(row["model"], row["provider"], row["speed"])
        if row["model"]
        else "some calls name no model"
        for row in models[:_MOST_MODELS]
    )
    more = "; `query unpriced` lists the rest" if len(models) > _MOST_MODELS else ""
    cure = "--prices FILE" if model.known_rates is None else "`ingest --reprice --prices FILE`"
    return (
        f"Left out: {counted(calls, 'unpriced call')}: {'; '.join(causes)}{more}. "
        f"Give the rates with {cure}, or fetch a newer list with `shp-trace prices --update`."
    )
