"""Runs the checks, and counts what each could and could not judge.

A check gives a row for each thing that it looked at. Its `severity` is a finding's, or `passed`,
or `unsupported` where the input does not record what the check needs.
"""

import os
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from shp_trace.analysis.policy import judging
from shp_trace.analysis.policy.policy import Policy
from shp_trace.core.errors import InputError
from shp_trace.engine import catalog
from shp_trace.engine.catalog import Query
from shp_trace.engine.model import Model
from shp_trace.engine.portions import portions_of
from shp_trace.engine.text import fill

Rows = list[dict[str, Any]]
SEVERITIES = ("violation", "warning", "note")
_PASSED, _UNSUPPORTED = "passed", "unsupported"
_PLACE = {"trace_id": "VARCHAR", "span_id": "VARCHAR", "file": "VARCHAR", "line": "BIGINT"}
_FINDINGS = pa.schema(
    {
        **dict.fromkeys(("check", "severity", "trace_id", "span_id", "message"), pa.string()),
        "file": pa.string(),
        "line": pa.int64(),
        "agent": pa.string(),
        "time": pa.timestamp("us", "UTC"),
    }
)
_COVERAGE = pa.schema(
    {
        **dict.fromkeys(("check", "description"), pa.string()),
        **dict.fromkeys(("checked", "unsupported", "findings"), pa.int64()),
    }
)
_DATE = {"agent": "VARCHAR", "time_ns": "BIGINT"}
# The checks that look beyond one trace, and the tables that they need from every portion.
_ACROSS_TRACES = {
    "broken_chain": [],
    "ceiling": ["all_charges"],
    "changed_definition": ["child_identities"],
    "conflicting_records": [],
    "task_run_twice": ["child_identities"],
    "unusable_input": ["model_problems"],
}
_RULED = ("outside_policy", "outside_rules", "over_policy_limit")
_DATED = ("outside_policy", "over_policy_limit", "wider_child")


def own_checks(folders: Iterable[str | os.PathLike[str]]) -> dict[Path, Query]:
    """Read the user's checks: every .sql file in each folder."""
    found = {}
    for folder in map(Path, folders):
        paths = [folder] if folder.is_file() else sorted(folder.glob("*.[sS][qQ][lL]"))
        if not paths:
            raise InputError(f"{folder}: there is no .sql file to run as a check.")
        for path in paths:
            try:
                found[path] = Query(path.stem, path.read_text("utf-8-sig"))
            except UnicodeDecodeError:
                raise InputError(f"{path}: not UTF-8 text. Save the check as UTF-8.") from None
    return found


def audit(
    model: Model, own: dict[Path, Query], max_usd: Decimal | None, policy: Policy | None = None
) -> tuple[pa.Table, pa.Table]:
    """Give the findings, gravest first, and the coverage."""
    if max_usd is not None and not (max_usd.is_finite() and 0 <= max_usd < 10**15):
        raise InputError(f"A ceiling is an amount of dollars, not {max_usd}.")
    judged = _judge_all(model, max_usd, policy)
    for path, check in own.items():
        try:
            judged.append((check, _judge(model, _completed(model, check.sql), dated=True)))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    findings = [
        {"check": check.name, **row}
        for check, rows in judged
        for row in rows
        if row["severity"] in SEVERITIES
    ]
    findings.sort(key=_order)
    coverage = [_coverage(check, rows) for check, rows in judged]
    return pa.Table.from_pylist(findings, _FINDINGS), pa.Table.from_pylist(coverage, _COVERAGE)


def _judge_all(
    model: Model, max_usd: Decimal | None, policy: Policy | None
) -> list[tuple[Query, Rows]]:
    """Run each of our checks that applies."""
    applies = {
        "outside_policy": policy is not None,
        "over_policy_limit": bool(policy and policy.limits),
        "ceiling": max_usd is not None,
    }
    checks = {n: check for n, check in catalog.folder("checks").items() if applies.get(n, True)}
    across = {name: checks[name] for name in _ACROSS_TRACES if name in checks}
    within = {name: check for name, check in checks.items() if name not in across}
    gathered = [table for name in across for table in _ACROSS_TRACES[name]]
    rows: dict[str, Rows] = {name: [] for name in checks}
    for part in portions_of(model, gathered + ["trees_in_scope"] * (not model.scope.is_whole)):
        for name, found in _judge_each(part, checks if part is model else within, max_usd, policy):
            rows[name] += found
    if part is not model:
        rows.update(_judge_each(model, across, max_usd, policy))
    return [(check, rows[name]) for name, check in checks.items()]


def _judge_each(
    model: Model, checks: dict[str, Query], max_usd: Decimal | None, policy: Policy | None
) -> list[tuple[str, Rows]]:
    model.build(table for check in checks.values() for table in catalog.tables_read(check.sql))

    def judge(name: str) -> Rows:
        model.on_step(name)
        sql = model.prepare(fill(checks[name].sql, max_usd=max_usd))
        return _judge(model, sql, dated=name in _DATED)

    rows = {}
    with model.engine.together() as pool:
        jobs = {name: pool.submit(judge, name) for name in checks if name not in _RULED}
        # These go in turn, since each fills the same tables with its rules.
        for name in filter(checks.__contains__, _RULED):
            _set_rules(model, name, policy)
            rows[name] = judge(name)
        return [*rows.items(), *((name, job.result()) for name, job in jobs.items())]


def _set_rules(model: Model, check: str, policy: Policy | None) -> None:
    if check == "outside_rules" or policy is None:
        judging.apply_guards(model)
    elif check == "outside_policy":
        judging.apply_policy(model, policy)
    else:
        judging.apply_limits(model, policy)


def _judge(model: Model, sql: str, *, dated: bool) -> Rows:
    """Give each finding as a row, and the rest as one row for each verdict."""
    quiet = f"severity IN ('{_PASSED}', '{_UNSUPPORTED}')"
    columns = {name: name for name in (*_PLACE, "message")}
    if dated:
        columns |= {"agent": "agent", "time": "utc(time_ns)"}
    shown = ", ".join(f'CASE WHEN NOT {quiet} THEN {c} END AS "{n}"' for n, c in columns.items())
    scope = ""
    if not model.scope.is_whole:
        # A tree is judged whole, so a finding counts if its tree was at work in the range.
        scope = "WHERE trace_id IN (SELECT trace_id FROM trees_in_scope) OR trace_id IS NULL"
    rows: Rows = model.engine.table(
        f"SELECT severity, {shown}, count(*) AS subjects FROM ({sql}\n) judged {scope} "
        "GROUP BY " + ", ".join(str(n + 1) for n in range(len(columns) + 1))
    ).to_pylist()
    for row in rows:
        if row["severity"] not in (*SEVERITIES, _PASSED, _UNSUPPORTED):
            raise InputError(
                f"{row['severity']!r} is no severity. Use {', '.join(SEVERITIES)}, {_PASSED} or "
                f"{_UNSUPPORTED}."
            )
    return rows


def _completed(model: Model, text: str) -> str:
    """Give a user's check every column that it left out."""
    sql = model.prepare(catalog.single_query(text), ours=False)
    present = set(
        map(str.lower, model.engine.table(f"SELECT * FROM ({sql}\n) c LIMIT 0").schema.names)
    )
    if "message" not in present:
        raise InputError("a check must give a column named message.")
    kinds = {"severity": "VARCHAR", "message": "VARCHAR", **_PLACE, **_DATE}
    absent = {"severity": "'violation'"}
    columns = ", ".join(
        f"{'TRY_' * (name in _DATE)}CAST({name if name in present else absent.get(name, 'NULL')} "
        f"AS {kind}) AS {name}"
        for name, kind in kinds.items()
    )
    return f"SELECT {columns} FROM ({sql}\n) own"


def _coverage(check: Query, rows: Rows) -> dict[str, Any]:
    return {
        "check": check.name,
        "description": check.description,
        "checked": sum(row["subjects"] for row in rows if row["severity"] != _UNSUPPORTED),
        "unsupported": sum(row["subjects"] for row in rows if row["severity"] == _UNSUPPORTED),
        "findings": sum(row["severity"] in SEVERITIES for row in rows),
    }


def _order(finding: dict[str, Any]) -> tuple[Any, ...]:
    place = (finding["file"] or "", finding["line"] or 0, finding["message"] or "")
    return SEVERITIES.index(finding["severity"]), finding["check"], *place
