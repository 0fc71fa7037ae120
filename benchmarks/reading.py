"""Reading other programs' logs, each beside the fastest thing that reads them at all."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

from benchmarks import repeats
from benchmarks.measure import Run, made, ours, run, settings, times

CCUSAGE = "20.0.24"
FRAMEWORKS = """pydantic-ai openai-agents-openinference langgraph-openllmetry crewai-openinference
    adk-litellm strands vercel-ai""".split()
READ_NDJSON = """
import duckdb, sys
texts = 'timestamp type traceId spanId parentSpanId runId turnId treeId parentRunId prev'.split()
columns = dict.fromkeys(texts, 'VARCHAR')
columns |= dict(schemaVersion='INT', sequence='BIGINT', data='JSON')
duckdb.execute('SET enable_progress_bar = false')
load = f'CREATE TABLE t AS FROM read_ndjson(?, columns = {columns})'
print(duckdb.execute(load, [sys.argv[1]]).fetchall()[0][0])
"""
_JSON_LOADS = """
import json, sys
for line in open(sys.argv[1], 'rb'):
    json.loads(line)
"""


def claude_code() -> None:
    size = int(10**9 * settings.scale)
    folder, usd = _input(f"transcripts-{size}", lambda path: repeats.transcripts(path, size))
    home = made("home", Path.mkdir)
    flags = "claude daily --offline --json -z UTC --mode calculate".split()
    places = {"CLAUDE_CONFIG_DIR": str(folder), "HOME": str(home)}
    baseline = run(_ccusage(), *flags, best_of=settings.runs, **places)
    measured = ours("spend", folder, "--by", "day", "--format", "json", best_of=settings.runs)
    work = f"`spend --by day`, {size / 10**6:,.0f} MB of Claude Code transcripts"
    times(work, measured, baseline, f"ccusage {CCUSAGE}", "at most 1")
    _check(work, sum(row["usd"] for row in _json(measured)), usd)
    _check("ccusage", _json(baseline)["totals"]["totalCost"], usd)


def codex() -> None:
    size = int(10**9 * settings.scale)
    folder, usd = _input(f"rollouts-{size}", lambda path: repeats.rollouts(path, size))
    places = {"CODEX_HOME": str(folder), "HOME": str(made("home", Path.mkdir))}
    flags = "codex daily --offline --json -z UTC".split()
    baseline = run(_ccusage(), *flags, best_of=settings.runs, **places)
    measured = ours("spend", folder, "--by", "day", "--format", "json", best_of=settings.runs)
    work = f"`spend --by day`, {size / 10**6:,.0f} MB of Codex rollouts"
    times(work, measured, baseline, f"ccusage {CCUSAGE}", "at most 1")
    days = _json(measured)
    _check(work, sum(row["usd"] for row in days), usd)
    tokens = sum(row["input_tokens"] + row["output_tokens"] for row in days)
    _check("ccusage's tokens", _json(baseline)["totals"]["totalTokens"], tokens)


def shellpilot() -> None:
    events = int(10**6 * settings.scale)
    path, usd = _input(f"shellpilot-{events}.jsonl", lambda path: repeats.shellpilot(path, events))
    baseline = run(sys.executable, "-c", READ_NDJSON, path, best_of=settings.runs)
    prices = repeats.SAMPLES / "shellpilot" / "prices.toml"
    measured = ours("summary", path, "--prices", prices, "--format", "json", best_of=settings.runs)
    work = f"`summary`, {events:,} ShellPilot events"
    times(work, measured, baseline, "`read_ndjson`", "at most 3")
    _check(work, _json(measured)["total_usd"], usd)
    _check(f"The records of {work}", _json(measured)["records"], int(baseline.printed))


def otlp() -> None:
    size = int(500 * 10**6 * settings.scale)
    for framework in settings.frameworks or FRAMEWORKS:
        path, usd = _input(
            f"{framework}-{size}.jsonl", lambda path, name=framework: repeats.otlp(path, name, size)
        )
        baseline = run(sys.executable, "-c", _JSON_LOADS, path, best_of=settings.runs)
        measured = ours("summary", path, "--format", "json", best_of=settings.runs)
        work = f"`summary`, {size / 10**6:,.0f} MB of OTLP from {framework}"
        times(work, measured, baseline, "a `json.loads` loop", "at most 3")
        _check(work, _json(measured)["total_usd"], usd)


def _input(name: str, write: Callable[[Path], Decimal]) -> tuple[Path, Decimal]:
    books = settings.cache / f"{name}.usd"
    return made(name, lambda path: books.write_text(str(write(path)))), Decimal(books.read_text())


def _ccusage() -> Path:
    found = shutil.which("ccusage")
    if found and CCUSAGE in run(found, "--version").printed:
        return Path(found)
    install = ["npm", "install", "--silent", "--no-audit", "--no-fund", f"ccusage@{CCUSAGE}"]
    tool = made("ccusage", lambda path: subprocess.run([*install, "--prefix", path], check=True))
    return tool / "node_modules" / ".bin" / "ccusage"


def _json(finished: Run):
    return json.loads(finished.printed, parse_float=Decimal)


def _check(what: str, found: Decimal | int | None, right: Decimal | int) -> None:
    """A quick wrong answer is no result. ccusage adds floats, so a cent is allowed."""
    if found is None or abs(found - right) >= Decimal("0.01"):
        settings.wrong.append(f"{what}: {found}, where {right} is right.")
