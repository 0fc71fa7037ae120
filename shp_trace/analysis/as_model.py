"""`--as-model`: the same tokens at another model's prices."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

import pyarrow as pa

from shp_trace.core.errors import InputError
from shp_trace.core.prices import Context
from shp_trace.core.prices.names import spellings
from shp_trace.core.text import counted
from shp_trace.engine.catalog import Query
from shp_trace.engine.model import Model

SWAPPED, SWAPPED_BY_KIND = "swapped_charges", "swapped_by_token_kind"
_MOST_LISTED = 12
_SWAPS = pa.schema(dict.fromkeys(("model", "provider", "new_model", "new_provider"), pa.string()))
_SAME = "c.model = s.model AND coalesce(c.provider, '') = s.provider"
_PARTS = "event_id, input_usd, cache_read_usd, cache_write_usd, output_usd, requests_usd"
_QUERIES = {
    "swapped_calls": f"""-- view.
        SELECT c.* EXCLUDE (model, provider), s.new_model AS model, s.new_provider AS provider
        FROM charges_with_tokens c JOIN swaps s ON {_SAME}""",
    "swapped_splits": f"SELECT {_PARTS}, price_usd FROM swapped_prices WHERE price_usd IS NOT NULL",
    "mixed_splits": f"""-- view.
        SELECT {_PARTS} FROM swapped_splits UNION ALL
        SELECT {_PARTS} FROM charge_splits c ANTI JOIN swapped_splits s USING (event_id)""",
    SWAPPED: """-- view.
        SELECT
            c.* EXCLUDE (usd, basis, certainty, shared_by, sharers),
            coalesce(p.price_usd, c.usd) AS usd, p.price_usd IS NOT NULL AS swapped,
            CASE WHEN p.price_usd IS NULL THEN c.basis ELSE 'priced' END AS basis,
            CASE WHEN p.price_usd IS NULL THEN c.certainty ELSE 'estimate' END AS certainty,
            CASE WHEN p.price_usd IS NULL THEN c.shared_by END AS shared_by,
            CASE WHEN p.price_usd IS NULL THEN c.sharers END AS sharers
        FROM all_charges c
        LEFT JOIN swapped_splits p ON c.event_id = p.event_id AND c.unit <> 'agent'""",
}


def swap_models(model: Model, as_model: Mapping[str, str]) -> list[str]:
    """Define `SWAPPED` and `SWAPPED_BY_KIND`, and give sentences on what their figures are."""
    model.engine.put("swaps", _swaps(model, as_model))
    by_kind = model.queries["charges_by_token_kind"].sql
    by_kind = by_kind.replace("all_charges", SWAPPED).replace("charge_splits", "mixed_splits")
    texts = {**_QUERIES, SWAPPED_BY_KIND: by_kind}
    model.queries |= {name: Query(name, sql) for name, sql in texts.items()}
    model.define_priced("swapped_prices", "swapped_calls")
    # An earlier question may have had other models.
    model.built -= {name for name in model.built if name.startswith(("swapped_", "mixed_"))}
    changes = ", ".join(f"{old} at the prices of {new}" for old, new in as_model.items())
    sentences = [
        f"An estimate: the tokens of {changes}. Another model would use other tokens, and may "
        "need more calls."
    ]
    kept = model.rows(
        f"SELECT count(*) AS n FROM {SWAPPED} c SEMI JOIN swaps s ON {_SAME} "
        f"WHERE NOT swapped AND usd > 0 AND {model.scope.condition('time_ns')}"
    )[0]["n"]
    if kept:
        sentences.append(
            f"At the actual cost: {counted(kept, 'charge')} with no tokens on record, or at a "
            "time, tier or speed for which the other model has no price."
        )
    return sentences


def _swaps(model: Model, as_model: Mapping[str, str]) -> pa.Table:
    used = model.rows(
        "SELECT DISTINCT model, coalesce(provider, '') AS provider FROM all_charges "
        "WHERE model IS NOT NULL"
    )
    names = sorted({row["model"] for row in used})
    new_names: dict[str, str] = {}
    # The last to fit a model wins, so a name outranks a pattern.
    for old in sorted(as_model, key=lambda old: ("*" not in old, len(old))):
        fitting = [name for name in names if _is_called(name, old)]
        if not fitting:
            listed = ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
            raise InputError(f"No call is to {old!r}. The models here are: {listed or 'none'}.")
        new_names |= dict.fromkeys(fitting, as_model[old])
    rows = [
        row | {"new_model": new, "new_provider": _host(model, new, row["provider"])}
        for row in used
        if (new := new_names.get(row["model"])) is not None
    ]
    return pa.Table.from_pylist(rows, _SWAPS)


def _is_called(name: str, pattern: str) -> bool:
    wanted = pattern.lower().replace("[", "[[]")
    return any(fnmatchcase(spelling, wanted) for spelling in spellings(name))


def _host(model: Model, name: str, provider: str) -> str:
    """Stay with the host of the call if it has that model, and else go to the model's maker."""
    for host in (provider, ""):
        if model.prices.bands(Context(name, host)):
            return host
    cure = "--prices FILE" if model.known_rates is None else "`ingest --prices FILE`"
    raise InputError(f"{model.prices.why_unpriced(name, None)}. Give its rates with {cure}.")
