"""Puts the report together as one HTML file.

A section is a template that `report.html` lists, and a function here that gives its values.
"""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow.compute as pc
from markupsafe import Markup

from shp_trace.analysis import audit, caveats, touched
from shp_trace.analysis.explain import explain
from shp_trace.analysis.owners import Owners
from shp_trace.analysis.policy.policy import Policy
from shp_trace.analysis.spend import Spending
from shp_trace.core.json import to_json
from shp_trace.core.prices.catalog import SOURCE
from shp_trace.core.text import counted, printable
from shp_trace.core.version import __version__
from shp_trace.engine.model import Model
from shp_trace.output import amounts, names
from shp_trace.output import explain as words
from shp_trace.output.drivers import wording
from shp_trace.output.rows import Row, rows_of
from shp_trace.output.summary import OUTCOMES, total_text
from shp_trace.output.touched import HEADINGS, resource_of
from shp_trace.report import card, findings, overview, trees

_MOST_CHARS, _MOST_REFUSALS, _MOST_TOUCHED = 600, 1000, 300
_ASSETS = files("shp_trace.dashboards.report")
_SCRIPTS = ("tables", "charts", "timeline", "page")


def render(
    model: Model,
    notes: list[str],
    command: str,
    owners: Owners | None = None,
    policy: Policy | None = None,
) -> str:
    """`command` is the one that makes this report again."""
    explained = explain(model)
    values = _totals(model, notes) | _why(explained) | _spend(model, owners)
    values |= _audit(model, explained, policy) | _touched(model) | _refusals(model)
    values |= _inputs(model, command) | _assets()
    return _template(model).render(values)


def _totals(model: Model, notes: list[str]) -> Row:
    summary = model.rows("SELECT * FROM summary")[0]
    period = model.rows("SELECT min(time_ns) AS first_ns, max(time_ns) AS last_ns FROM records")
    return {
        "summary": summary,
        "total": total_text(summary),
        "outcomes": OUTCOMES,
        "caveats": [*caveats.left_out(model, summary), *notes],
        "period": period[0],
        "scope": model.scope,
    }


def _why(explained: Row) -> Row:
    return {
        "explained": explained,
        "headline": words.headline(explained),
        "parts_of_spend": words.SECTIONS,
        "wording": wording,
        "percent": words.share,
    }


def _spend(model: Model, owners: Owners | None) -> Row:
    spending = Spending(model, owners=owners)
    keys = ["agent", "model", "project", "principal", *overview.label_keys(model)]
    breakdowns = overview.breakdowns(spending, ["owner"] * bool(owners) + keys)
    return {"breakdowns": breakdowns, "over_time": overview.over_time(spending, breakdowns)}


def _audit(model: Model, explained: Row, policy: Policy | None) -> Row:
    """The findings and the trees, which link to each other, as what `explain` names does."""
    table, coverage = audit.audit(model, {}, None, policy)
    found = findings.placed(model, table)
    named = [*explained["trees"]["rows"], *explained["children"]["rows"]]
    named += [place for driver in explained["drivers"] for place in driver["places"]]
    shown_trees, other_trees = trees.choose_trees(model, found, named)
    return {
        "severities": {
            name: sum(f["severity"] == name for f in found) for name in audit.SEVERITIES
        },
        "findings": findings.first_of_each(found),
        "policy": policy,
        "coverage": coverage.to_pylist(),
        "trees": shown_trees,
        "other_trees": other_trees,
    }


def _touched(model: Model) -> Row:
    table, kinds = touched.touched(model), []
    for access, heading in HEADINGS.items():
        own = table.filter(pc.field("access") == access)
        most = own.sort_by([("calls", "descending")]).slice(0, _MOST_TOUCHED)
        rows = [row | {"resource": resource_of(row)} for row in rows_of(most, model.scope.zone)]
        if rows:
            kinds.append({"access": access, "heading": heading, "rows": rows, "count": len(own)})
    return {"touched": kinds, "not_touched": touched.left_out(model)}


def _refusals(model: Model) -> Row:
    latest = f"SELECT * FROM refusals ORDER BY time DESC, file, line LIMIT {_MOST_REFUSALS}"
    return {
        "codes": model.rows(model.queries["refusals_by_code"].sql),
        "refusals": list(rows_of(model.table(latest), model.scope.zone)),
    }


def _inputs(model: Model, command: str) -> Row:
    # One hash stands for all the inputs, however many are listed.
    hashes = sorted(model.table("SELECT sha256 FROM sources").column(0).to_pylist())
    lines = "".join(f"{each}\n" for each in hashes)
    return {
        "sources": model.rows(f"SELECT * FROM sources ORDER BY file LIMIT {overview.MOST_ROWS}"),
        "inputs": {"count": len(hashes), "sha256": hashlib.sha256(lines.encode()).hexdigest()},
        "prices": model.prices.name,
        "prices_hash": hashlib.sha256(model.prices.text.encode()).hexdigest(),
        "catalog": SOURCE,
        "stored_rates": model.known_rates is not None,
        "version": __version__,
        "command": command,
    }


def _assets() -> Row:
    scripts = [files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8")]
    scripts += [_asset(f"{name}.js") for name in _SCRIPTS]
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    return {
        "css": Markup("\n".join(_asset(f"{name}.css") for name in ("report", "phone", "print"))),
        "scripts": [Markup(script) for script in scripts],
        "script_hashes": " ".join(f"'sha256-{base64.b64encode(d).decode()}'" for d in digests),
    }


def _asset(name: str) -> str:
    return _ASSETS.joinpath(name).read_text("utf-8")


def _template(model: Model) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": lambda text, absent="": absent if text is None else _text(str(text)),
        "usd": amounts.amount,
        "amount_in": amounts.amount_in,
        "name_of": names.name_of,
        "titled": names.titled,
        "tree_name": names.tree_name,
        "short_id": names.short_id,
        "key_text": names.key_text,
        "number": "{:,}".format,
        "counted": counted,
        "duration": card.duration,
        "time": lambda ns: "" if ns is None else f"{model.scope.local(ns):%Y-%m-%d %H:%M}",
        "data": lambda value: Markup(to_json(_tamed(value)).replace("<", "\\u003c")),
    }
    return environment.get_template("report.html")


def _text(text: str) -> str:
    return printable(text[:_MOST_CHARS]) + "…" * (len(text) > _MOST_CHARS)


def _tamed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tamed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tamed(item) for item in value]
    return printable(value[:100]) if isinstance(value, str) else value
