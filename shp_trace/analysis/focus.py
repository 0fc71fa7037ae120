"""The charges as a FOCUS 1.2 cost and usage dataset."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from shp_trace.analysis.owners import Owners
from shp_trace.analysis.spend import parse_labels
from shp_trace.core.json import to_json
from shp_trace.engine.model import Model

_NOT_RECORDED = "Not recorded"  # FOCUS allows no null in the columns that take this.
_EXTRA = {
    "x_Agent": "agent",
    "x_Model": "model",
    "x_Principal": "principal",
    "x_CostBasis": "basis",
    "x_InputTokens": "input_tokens",
    "x_OutputTokens": "output_tokens",
    "x_CacheReadTokens": "cache_read_tokens",
    "x_CacheWriteTokens": "cache_write_tokens",
    "x_TraceId": "trace_id",
    "x_SpanId": "span_id",
    "x_Certainty": "certainty",
}
COLUMNS = [
    *"""BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd
    BillingPeriodStart ChargeCategory ChargeClass ChargeDescription ChargeFrequency ChargePeriodEnd
    ChargePeriodStart ConsumedQuantity ConsumedUnit ContractedCost EffectiveCost InvoiceId
    InvoiceIssuerName ListCost PricingQuantity PricingUnit ProviderName PublisherName
    ServiceCategory ServiceName ServiceSubcategory Tags""".split(),
    *_EXTRA,
]


def focus_rows(model: Model, owners: Owners | None = None) -> Iterator[dict[str, Any]]:
    """Give a row for each charge that has an amount and a time; FOCUS requires both."""
    sql = (
        "SELECT * FROM charges WHERE usd IS NOT NULL AND time_ns IS NOT NULL "
        "AND (calls > 0 OR usd > 0) ORDER BY time_ns, trace_id, span_id"
    )
    for batch in model.engine.batches(model.prepare(sql)):
        yield from (_row(charge, owners) for charge in batch.to_pylist())


def _row(charge: dict[str, Any], owners: Owners | None) -> dict[str, Any]:
    start = datetime.fromtimestamp(charge["time_ns"] // 10**9, UTC)
    month = start.replace(day=1, hour=0, minute=0, second=0)
    provider = charge["provider"] or _NOT_RECORDED
    labels = parse_labels(charge["labels"])
    if owners and (owner := owners.of(charge["project"], labels, charge["file"])):
        labels["owner"] = owner
    requests = f"{max(1, charge['calls'])}.0"
    amount = f"{charge['usd']:.9f}"
    return {
        **dict.fromkeys(("BilledCost", "ContractedCost", "EffectiveCost"), amount),
        "ListCost": f"{charge['list_usd']:.9f}",
        "BillingAccountId": charge["project"] or _NOT_RECORDED,
        "BillingAccountName": charge["project"] or _NOT_RECORDED,
        "BillingCurrency": "USD",
        "BillingPeriodStart": _time(month),
        "BillingPeriodEnd": _time((month + timedelta(days=32)).replace(day=1)),
        "ChargeCategory": "Usage",
        "ChargeClass": None,
        "ChargeDescription": f"Model use by {charge['agent'] or 'an unnamed agent'}",
        "ChargeFrequency": "Usage-Based",
        "ChargePeriodStart": _time(start),
        "ChargePeriodEnd": _time(start + timedelta(seconds=1)),
        **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), requests),
        **dict.fromkeys(("ConsumedUnit", "PricingUnit"), "Requests"),
        "InvoiceId": None,
        **dict.fromkeys(("InvoiceIssuerName", "ProviderName", "PublisherName"), provider),
        "ServiceCategory": "AI and Machine Learning",
        "ServiceName": charge["model"] or _NOT_RECORDED,
        "ServiceSubcategory": "Generative AI",
        "Tags": to_json(labels) if labels else None,
        **{column: charge[name] for column, name in _EXTRA.items()},
    }


def _time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
