"""Works through more events than memory holds, in portions of whole traces."""

from collections.abc import Iterator, Sequence

from shp_trace.engine.duck import DuckEngine
from shp_trace.engine.model import Model

# All that looks from one trace to another. Each other table of the model keeps to one portion.
ACROSS_TRACES = """read_formats sources duplicates unknown_types untraced shortfalls ledgers
    metered_agents""".split()
# `twins` sets a logged trace against a ledger's, so all such traces are one portion.
_EXTENTS = """
    WITH traces AS (
        SELECT
            coalesce(trace_id, '') AS trace, min(event_id) AS first_id, max(event_id) AS last_id,
            count(*) AS events
        FROM all_events
        GROUP BY ALL
    )
    SELECT
        *,
        CASE WHEN trace IN (SELECT unnest([trace_id, twin_trace_id]) FROM metered_agents) THEN -1
            ELSE (sum(events) OVER (ORDER BY first_id) - events) * {} // sum(events) OVER ()
        END AS portion
    FROM traces"""


def portions_of(model: Model, gathered: Sequence[str]) -> Iterator[Model]:
    """Give a model of each portion, or else `model`. At the end it has the tables `gathered`."""
    engine = model.engine
    if not isinstance(engine, DuckEngine) or (count := _count(model)) < 2:
        model.build(gathered)
        yield model
        return
    model.build(ACROSS_TRACES)
    engine.define("extents", _EXTENTS.format(count), keep=True)
    ranges = model.rows(
        "SELECT portion, min(first_id) AS first_id, max(last_id) AS last_id FROM extents "
        "GROUP BY portion ORDER BY portion"
    )
    missing = [name for name in dict.fromkeys(gathered) if name not in model.built]
    for nth, extent in enumerate(ranges):
        with engine.apart() as own:
            _supply_events(own, **extent)
            part = Model(own, model.scope, model.prices, model.titles)
            part.known_rates, part.on_step = model.known_rates, model.on_step
            part.built.update(ACROSS_TRACES)
            part.build(missing)
            yield part
            for name in missing:
                # Portions may need the same rates.
                rows = f"FROM {name}" + f" EXCEPT FROM main.{name}" * bool(nth and name == "rates")
                into = (
                    f"INSERT INTO main.{name}" if nth else f"CREATE OR REPLACE TABLE main.{name} AS"
                )
                own.table(f"{into} {rows}")
    model.built.update(missing)


def _count(model: Model) -> int:
    if not model.events_per_portion or "all_lineage" in model.built:
        return 1
    events: int = model.rows("SELECT count(*) AS n FROM all_events")[0]["n"]
    return round(events / model.events_per_portion)


def _supply_events(engine: DuckEngine, portion: int, first_id: int, last_id: int) -> None:
    events = f"FROM main.all_events WHERE event_id BETWEEN {first_id} AND {last_id}"
    others = (
        f"SELECT trace FROM extents WHERE portion <> {portion} "
        f"AND first_id <= {last_id} AND last_id >= {first_id}"
    )
    # DuckDB skips to a range of ids at no cost, but picking traces is dear enough to do only once.
    is_mixed = bool(engine.table(f"{others} LIMIT 1").num_rows)
    picked = f" AND coalesce(trace_id, '') NOT IN ({others})"
    engine.define("all_events", events + picked * is_mixed, keep=is_mixed)
