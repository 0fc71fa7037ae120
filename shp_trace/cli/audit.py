"""`audit`."""

from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import click

from shp_trace.analysis import audit as auditing
from shp_trace.analysis.policy.file import load_policy
from shp_trace.analysis.policy.policy import Policy
from shp_trace.cli.asking import asked, format_option, input_options, warn
from shp_trace.core.json import to_json
from shp_trace.core.text import counted, printable
from shp_trace.output.rows import Row, rows_of
from shp_trace.output.sarif import sarif
from shp_trace.output.table import cell, table_lines

_MOST_SHOWN = 20


def _amount(context: click.Context, option: click.Parameter, text: str | None) -> Decimal | None:
    try:
        return None if text is None else Decimal(text.strip().removeprefix("$"))
    except InvalidOperation:
        raise click.BadParameter(f"{text!r} is not an amount, such as 12.50.") from None


def read_policy(path: str | None) -> Policy | None:
    """Load the file of --policy, and name each part of it that will not be judged."""
    policy = None if path is None else load_policy(path)
    warn(policy.notes if policy else ())
    return policy


policy_option = click.option(
    "--policy", metavar="FILE", help="Rules and limits in TOML, or Claude Code's settings.json."
)


@click.command()
@input_options
@format_option("sarif")
@policy_option
@click.option(
    "--include-content", is_flag=True, help="Judge whole commands, and not only their outlines."
)
@click.option(
    "--checks",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A folder of your own checks, one .sql file each.",
)
@click.option("--max-usd", metavar="USD", callback=_amount, help="A ceiling on the total spend.")
@click.option("--strict", is_flag=True, help="Fail on a warning, or on what cannot be checked.")
@click.option("--coverage", is_flag=True, help="Give the coverage as the rows, not the findings.")
def audit(
    format: str,
    policy: str | None,
    checks: list[Path],
    max_usd: Decimal | None,
    strict: bool,
    coverage: bool,
    **options: Any,
) -> None:
    """Check that every promise was kept. Exits 1 on a violation.

    \b
    Example:  shp-trace audit runs/ --max-usd 25
              shp-trace audit ~/.claude/projects --policy policy.toml
    """
    own, rules = auditing.own_checks(checks), read_policy(policy)
    with asked(options, hashes=True) as ask:
        findings, covered = auditing.audit(ask.model, own, max_usd, rules)
        severities = findings["severity"].to_pylist()
        counts = {name: severities.count(name) for name in auditing.SEVERITIES}
        rows = covered.to_pylist()
        blind = [row for row in rows if row["unsupported"]]
        verdict = [_verdict(counts, rows)]
        if blind:
            named = ", ".join(f"{row['check']} ({row['unsupported']:,})" for row in blind)
            verdict.append(f"Not checked, and so not passed, for want of records: {named}.")
        if format == "sarif":
            ask.warn_of_problems()
            first = ask.model.rows("SELECT min(file) AS file FROM files")[0]["file"]
            log = sarif(rows_of(findings, ask.model.scope.zone), rows, first or "logs")
            click.echo(to_json(log, indent=2))
            warn(verdict)
        elif coverage:
            ask.answer(covered, format, beside=verdict)
        else:
            ask.answer(findings, format, lines=lambda found: _lines(found, rows), beside=verdict)
    if counts["violation"] or (strict and (counts["warning"] or blind)):
        raise click.exceptions.Exit(1)


def _verdict(counts: dict[str, int], coverage: list[Row]) -> str:
    found = ", ".join(counted(count, name) for name, count in counts.items())
    judged = sum(row["checked"] for row in coverage)
    return f"{found}, in {counted(judged, 'judgement')} by {counted(len(coverage), 'check')}."


def _lines(findings: Iterable[Row], coverage: list[Row]) -> Iterator[str]:
    for (severity, check), group in groupby(findings, lambda row: (row["severity"], row["check"])):
        yield printable(f"{severity.upper()}  {check}")
        for row in islice(group, _MOST_SHOWN):
            place = f"{row['file']}:{row['line']}: " if row["file"] else ""
            span = f" (span {row['span_id']})" if row["span_id"] else ""
            # A limit's message has its time in it.
            is_dated = row["time"] and check != "over_policy_limit"
            when = f", at {cell('time', row['time'])}" if is_dated else ""
            yield printable(f"  {place}{row['message']}{when}{span}")
        if more := sum(1 for _ in group):
            yield f"  ... and {more:,} more; --format csv lists them all."
        yield ""
    if found := [row for row in coverage if row["findings"]]:
        yield from table_lines(("check", "checked", "unsupported", "findings"), found)
