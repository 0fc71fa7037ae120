"""Opens a store for questions."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from shp_trace.core.errors import InputError
from shp_trace.engine import titles
from shp_trace.engine.model import Model
from shp_trace.engine.text import literal
from shp_trace.store import layout

_TITLED = ("all_lineage", "all_agents", "all_trees")


def open_store(
    db: duckdb.DuckDBPyConnection, path: Path, model: Model, formats: Sequence[str] = ()
) -> list[str]:
    """Give the model the store's tables and prices, and give notes for the user."""
    facts = layout.attach(db, path, write=False)
    if "model_hash" not in facts:
        raise InputError(f"{path} is an empty store. Fill it with `shp-trace ingest`.")
    read = {"all_events": "events", "read_problems": "read_problems", "files": "sources"}
    tables = {ours: f"stored_{name}" for ours, name in read.items()}
    tables["all_events"] = f"({titles.shown('FROM stored_events', model.titles)})"
    if formats:
        named = ", ".join(map(literal, formats))
        # A file that could not be read may be in any format.
        sources = f"SELECT source_id FROM stored_sources WHERE coalesce(format IN ({named}), TRUE)"
        tables = {ours: f"(FROM {t} WHERE source_id IN ({sources}))" for ours, t in tables.items()}
    elif facts["model_hash"] == layout.model_hash() and model.titles != "prompts":
        tables |= {ours: f"store.{name}" for ours, name in layout.MODELLED.items()}
        for name in _TITLED if model.titles == "none" else ():
            tables[name] = f"(SELECT * REPLACE (NULL::VARCHAR AS title) FROM {tables[name]})"
    db.execute("".join(f"CREATE VIEW {ours} AS FROM {name};" for ours, name in tables.items()))
    model.built.update(tables)
    model.known_rates = model.engine.table("FROM store.rates")
    given, model.prices = model.prices, layout.stored_prices(facts)
    if given.name and given.text != model.prices.text:
        return [
            f"{given.name} is not applied, because a store keeps its own rates. To apply it: "
            f"shp-trace ingest --store {path} --reprice --prices {given.name}"
        ]
    return []
