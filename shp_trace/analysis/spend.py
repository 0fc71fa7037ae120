"""`spend`: the charges grouped by any keys."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shp_trace.analysis.as_model import SWAPPED, SWAPPED_BY_KIND, swap_models
from shp_trace.analysis.compare import CHANGES, against_actual, against_previous, previous_period
from shp_trace.analysis.owners import Owners
from shp_trace.core.errors import InputError
from shp_trace.engine import catalog
from shp_trace.engine.model import Model
from shp_trace.engine.scope import Scope

_COLUMNS = {
    **{key: key for key in "agent model provider project principal task definition".split()},
    **{key: key for key in ("outcome", "basis", "token_kind", "source")},
    "tree": "tree_id",
    "trace": "trace_id",
}
_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
_LABEL = "label:"
KEYS = [*_COLUMNS, *_PERIODS, "owner", f"{_LABEL}NAME"]
# The keys that need none of the schema's `DESCRIPTIONS`.
UNDESCRIBED = frozenset(
    [*"agent model provider outcome basis token_kind source".split(), *_PERIODS]
)

# No time zone in use has an offset that is not a whole number of these.
_QUARTER_HOUR_NS = 900 * 10**9
# The charges whole, and cut by kind of token.
_ACTUAL, _ESTIMATED = ("all_charges", "charges_by_token_kind"), (SWAPPED, SWAPPED_BY_KIND)
_OWNED_BY = ("project", "labels", "file")


def parse_keys(given: str | Iterable[str]) -> list[str]:
    """Check keys, given one by one or with commas between them."""
    texts = [given] if isinstance(given, str) else given
    keys = list(dict.fromkeys(key.strip() for text in texts for key in text.split(",")))
    for key in keys:
        if key not in KEYS and not (key.startswith(_LABEL) and key != _LABEL):
            raise InputError(f"Spend cannot be grouped by {key!r}. Use: {', '.join(KEYS)}.")
    if not keys:
        raise InputError(f"Name a key to group by: {', '.join(KEYS)}.")
    return keys


class Spending:
    """The spend of one model's scope, on the terms given."""

    def __init__(
        self,
        model: Model,
        *,
        compare: bool = False,
        owners: Owners | None = None,
        as_model: Mapping[str, str] | None = None,
    ) -> None:
        self._model, self._owners = model, owners
        self.before = previous_period(model.scope) if compare else None
        if self.before:
            model.widen(replace(model.scope, since_ns=self.before.since_ns))
        self.notes = swap_models(model, as_model) if as_model else []
        self._charges = _ESTIMATED if as_model else _ACTUAL

    def by(self, keys: Sequence[str]) -> pa.Table:
        """Give a row for each mix of keys: in order of time, then dearest first."""
        if self.before and _PERIODS.keys() & set(keys):
            raise InputError("Two periods have no day or month in common. Compare by other keys.")
        scope = self._model.scope
        rows = self._grouped(self._charges, keys, scope)
        if self.before:
            rows = against_previous(keys, rows, self._grouped(self._charges, keys, self.before))
        elif self._charges != _ACTUAL:
            rows = against_actual(keys, rows, self._grouped(_ACTUAL, keys, scope))
        key = next((key for key in ("tree", "trace") if key in keys), None)
        return rows.append_column("title", _titles(self._model, key, rows)) if key else rows

    def total(self, rows: pa.Table) -> dict[str, Any]:
        """Give the total of these rows. No sum of theirs would do: a call is in several kinds."""
        total: dict[str, Any] = self.by([]).to_pylist()[0]
        # `totals` also knows of doubts that belong to no charge.
        certainty = "certainty" if self._charges == _ACTUAL else "actual_certainty"
        total[certainty] = self._model.rows("SELECT certainty FROM totals")[0]["certainty"]
        for name in CHANGES if self.before else ():
            total[name] = sum(rows[name].drop_null().to_pylist())
        return total

    def _grouped(self, charges: tuple[str, str], keys: Sequence[str], scope: Scope) -> pa.Table:
        joins, columns = self._lookups(keys, scope)
        places = [str(place) for place in range(1, len(keys) + 1)]
        order = [place for key, place in zip(keys, places, strict=True) if key in _PERIODS]
        order += [f"{len(keys) + 1} DESC", *places]
        chosen = [columns[key] for key in keys]
        rows = self._model.table(
            f"SELECT {', '.join([*chosen, catalog.with_parts('$spent')])}\n"
            f"FROM {charges['token_kind' in keys]} c{joins} WHERE {scope.condition('c.time_ns')} "
            + f"GROUP BY {', '.join(chosen)} " * bool(keys)
            + f"ORDER BY {', '.join(f'{term} NULLS LAST' for term in order)}"
        )
        return rows.rename_columns([*keys, *rows.column_names[len(keys) :]])

    def _lookups(self, keys: Sequence[str], scope: Scope) -> tuple[str, dict[str, str]]:
        """Give the joins that these keys need, and each key's column."""
        # Users' names never enter the SQL: keys are numbered, and labels are looked up in a table.
        model, labels = self._model, [key for key in keys if key.startswith(_LABEL)]
        joins = ""
        if _PERIODS.keys() & set(keys):
            model.engine.put("calendar", _calendar(model, scope))
            joins += f" LEFT JOIN calendar d ON c.time_ns // {_QUARTER_HOUR_NS} = d.quarter_hour"
        if labels:
            model.engine.put("label_values", _label_values(model, labels))
            joins += " LEFT JOIN label_values l ON c.labels = l.labels"
        if "owner" in keys:
            model.engine.put("owned", _owned(model, self._owners, scope))
            same = (f"c.{name} IS NOT DISTINCT FROM o.{name}" for name in _OWNED_BY)
            joins += f" LEFT JOIN owned o ON {' AND '.join(same)}"
        return joins, {
            **{key: f"c.{column}" for key, column in _COLUMNS.items()},
            **{key: f"d.{key}" for key in _PERIODS},
            **{key: f"l.value_{index}" for index, key in enumerate(labels)},
            "owner": "o.owner",
        }


def _titles(model: Model, key: str, rows: pa.Table) -> pa.Array:
    roots = model.rows(
        f"SELECT {_COLUMNS[key]} AS id, min(title) AS title FROM all_lineage "
        "WHERE parent_id IS NULL AND kind <> 'dispatch' AND title IS NOT NULL GROUP BY 1"
    )
    titles = {root["id"]: root["title"] for root in roots if root["id"]}
    return pa.array(map(titles.get, rows[key].to_pylist()), pa.string())


def _owned(model: Model, owners: Owners | None, scope: Scope) -> pa.Table:
    if owners is None:
        raise InputError("To group by owner, name the sheet of owners: --owners FILE.csv.")
    in_scope = scope.condition("time_ns")
    work = model.table(f"SELECT DISTINCT {', '.join(_OWNED_BY)} FROM all_charges WHERE {in_scope}")
    names = [
        owners.of(w["project"], parse_labels(w["labels"]), w["file"]) for w in work.to_pylist()
    ]
    return work.append_column("owner", pa.array(names, pa.string()))


def _calendar(model: Model, scope: Scope) -> pa.Table:
    quarters = model.table(
        f"SELECT DISTINCT time_ns // {_QUARTER_HOUR_NS} FROM all_charges WHERE time_ns IS NOT NULL"
    ).column(0)
    moments = [scope.local(quarter * _QUARTER_HOUR_NS) for quarter in quarters.to_pylist()]
    named = {
        key: pa.array([moment.strftime(form) for moment in moments], pa.string())
        for key, form in _PERIODS.items()
    }
    return pa.table({"quarter_hour": quarters, **named})


def _label_values(model: Model, keys: Sequence[str]) -> pa.Table:
    texts = model.table("SELECT DISTINCT labels FROM all_charges").column(0).drop_null()
    maps = [parse_labels(text) for text in texts.to_pylist()]
    values = {
        f"value_{index}": pa.array([each.get(key[len(_LABEL) :]) for each in maps], pa.string())
        for index, key in enumerate(keys)
    }
    return pa.table({"labels": texts, **values})


def parse_labels(text: str | None) -> dict[str, str]:
    """Read a tree's labels. Text that is no JSON object holds none."""
    with suppress(ValueError, AttributeError, RecursionError):
        return {k: str(v) for k, v in json.loads(text or "{}").items() if v is not None}
    return {}
