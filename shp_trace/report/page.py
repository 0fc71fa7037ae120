"""Puts the report together as one HTML file."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import groupby, islice
from typing import Any

import jinja2
from markupsafe import Markup

from shp_trace import __version__
from shp_trace.analysis import audit, caveats
from shp_trace.core.json import to_json
from shp_trace.core.money import dollars
from shp_trace.core.prices.catalog import SOURCE
from shp_trace.core.text import counted, printable
from shp_trace.engine.model import Model
from shp_trace.output.rows import Row, rows_of
from shp_trace.output.summary import OUTCOMES, total_text
from shp_trace.report import overview, trees

_MOST_PER_CHECK, _MOST_CHARS = 40, 300
_ASSETS = files("shp_trace.dashboards.report")


def render(model: Model, notes: list[str], command: str) -> str:
    """`command` is the one that makes this report again."""
    summary = model.rows("SELECT * FROM summary")[0]
    found, coverage = (table.to_pylist() for table in audit.audit(model, {}, None))
    shown_trees, other_trees = trees.choose_trees(model, found)
    breakdowns = overview.breakdowns(model)
    refusals = model.table(
        f"SELECT * FROM refusals ORDER BY time DESC, file, line LIMIT {overview.MOST_ROWS}"
    )
    period = model.rows("SELECT min(time_ns) AS first_ns, max(time_ns) AS last_ns FROM records")[0]
    scripts = [files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8")]
    scripts += [
        _ASSETS.joinpath(f"{n}.js").read_text("utf-8") for n in ("tables", "charts", "page")
    ]
    return _template(model).render(
        summary=summary,
        total=total_text(summary),
        outcomes=OUTCOMES,
        caveats=[*caveats.left_out(model, summary), *caveats.unread(model), *notes],
        period=period,
        scope=model.scope,
        breakdowns=breakdowns,
        over_time=overview.over_time(model, breakdowns),
        trees=shown_trees,
        other_trees=other_trees,
        card_of={tree["trace_id"]: n for n, tree in reversed(list(enumerate(shown_trees, 1)))},
        codes=model.rows(model.queries["refusals_by_code"].sql),
        refusals=list(rows_of(refusals, model.scope.zone)),
        severities={name: sum(f["severity"] == name for f in found) for name in audit.SEVERITIES},
        findings=list(_first_of_each(found)),
        coverage=coverage,
        sources=model.rows(f"SELECT * FROM sources ORDER BY file LIMIT {overview.MOST_ROWS}"),
        inputs=_inputs(model),
        prices=model.prices.name,
        prices_hash=hashlib.sha256(model.prices.text.encode()).hexdigest(),
        catalog=SOURCE,
        stored_rates=model.known_rates is not None,
        version=__version__,
        command=command,
        css=Markup(_ASSETS.joinpath("report.css").read_text("utf-8")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=" ".join(map(_policy_source, scripts)),
    )


def _template(model: Model) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _ASSETS.joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": lambda text, absent="": absent if text is None else _text(str(text)),
        "usd": lambda amount: "unknown" if amount is None else dollars(amount),
        "number": "{:,}".format,
        "counted": counted,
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


def _first_of_each(findings: Iterable[Row]) -> Iterator[Row]:
    for _, group in groupby(findings, lambda finding: (finding["severity"], finding["check"])):
        yield from islice(group, _MOST_PER_CHECK)


def _inputs(model: Model) -> Row:
    """One hash stands for all the inputs, however many are listed."""
    hashes = sorted(model.table("SELECT sha256 FROM sources").column(0).to_pylist())
    lines = "".join(f"{each}\n" for each in hashes)
    return {"count": len(hashes), "sha256": hashlib.sha256(lines.encode()).hexdigest()}


def _policy_source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
