"""`python -m benchmarks [NAME...]`: each figure beside its baseline, as rows of a Markdown table.

Inputs are generated into .cache/bench once. All of them take about 20 GB.
"""

import argparse
import compileall
import json
import os
import platform
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.generate import Trees, whole_trees, write
from benchmarks.measure import made, ours, row, run, settings, times
from benchmarks.policy import policy
from benchmarks.reading import READ_NDJSON, claude_code, codex, otlp, shellpilot
from benchmarks.receiving import receive
from benchmarks.relaying import gateway
from benchmarks.repeats import SAMPLES

MILLION = 10**6
LIMIT = ("--memory-limit", "2GB")
ROOMY = ("--memory-limit", "8GB")


def million(seed: int = 1) -> Path:
    return made(
        f"million-{seed}.jsonl", lambda path: write(path, whole_trees(Trees(seed), MILLION))
    )


def ten_million() -> list[Path]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(million, range(1, 11)))


def rate(*words: object) -> float:
    return max(
        float(run(sys.executable, "-m", "benchmarks.baselines", *words).printed) for _ in range(3)
    )


def summary() -> None:
    baseline = run(sys.executable, "-c", READ_NDJSON, million(), best_of=3)
    measured = ours("summary", million(), best_of=3)
    times("`summary`, 1 million events", measured, baseline, "`read_ndjson`", "at most 3")
    audited = ours("audit", million())
    times("`audit`, 1 million events", audited, baseline, "`read_ndjson`", "at most 7")


def convert() -> None:
    count = "SELECT count(*) AS n FROM spans"
    spans = json.loads(ours("sql", count, million(), "--format", "json").printed)[0]["n"]
    runs = {
        e: ours("convert", million(), "-o", settings.cache / f"trace.{e}", best_of=2)
        for e in ("json", "pb")
    }
    sdk = rate("sdk_spans", settings.cache / "trace.json")
    for name, measured in zip(("JSON", "protobuf"), runs.values(), strict=True):
        speed = spans / measured.seconds
        figures = f"{speed:,.0f} spans/s ({measured})", f"the SDK: {sdk:,.0f} spans/s"
        row(f"`convert` to {name}", *figures, f"{speed / sdk:.1f} times the rate", "at least 5")


def store() -> None:
    path, grown = settings.cache / "store.duckdb", settings.cache / "grown.jsonl"
    path.unlink(missing_ok=True)
    *others, last = ten_million()
    files = [*others, shutil.copy(last, grown)]
    first = ours("ingest", *files, "--store", path, *ROOMY)
    kept, raw = ours("spend", path, best_of=3), ours("spend", *files, *ROOMY)
    assert kept.printed == raw.printed
    ratio = f"{raw.seconds / kept.seconds:.0f} times faster"
    row("`spend`, a store of 10 million", kept, f"the raw files: {raw}", ratio, "at least 50")
    more = made("more.jsonl", lambda new: write(new, whole_trees(Trees(11), MILLION // 10)))
    with grown.open("ab") as file:
        file.write(more.read_bytes())
    added = ours("ingest", *files, "--store", path, *ROOMY)
    share = f"{added.seconds / first.seconds:.1%} of the time"
    row("`ingest` of 1% more, appended", added, f"the first: {first}", share, "at most 5%")
    grown.unlink()
    path.unlink()


def child() -> None:
    measured, baseline = (10**6 / rate(name, 10_000) for name in ("children", "span_and_appends"))
    figures = f"{measured:.0f} µs", f"a span and two appends: {baseline:.0f} µs"
    row(
        "A recorded no-op child", *figures, f"{measured / baseline:.2f} times the time", "at most 4"
    )


def start() -> None:
    small = made("small.jsonl", lambda path: write(path, whole_trees(Trees(1), 100)))
    baseline = run(sys.executable, "-c", "import duckdb", best_of=10)
    times("`--help`", ours("--help", best_of=10), baseline, "`import duckdb`", "at most 1")
    measured = ours("summary", small, best_of=10)
    times("`summary`, a small file", measured, baseline, "`import duckdb`", "at most 4")


def growth() -> None:
    path = settings.cache / "growth.duckdb"
    flags = {"summary": [], "ingest": ["--store", path], "audit": [], "convert": ["-o", os.devnull]}
    for command, more in flags.items():
        runs = []
        for files in ([million()], ten_million()):
            runs.append(ours(command, *files, *more, *LIMIT))
            path.unlink(missing_ok=True)
        target = "at most 11" if command in ("ingest", "audit") else ""
        times(f"`{command}`, 10 million, 2 GB limit", runs[1], runs[0], "1 million", target)


def shapes() -> None:
    def scatter(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        trees = Trees(1)
        for number in range(50_000):
            write(folder / f"{number}.jsonl", trees.tree(children=1))

    inputs = {
        "100,000 children": made("wide", lambda path: write(path, Trees(1).tree(children=100_000))),
        "a chain 1,000 deep": made("deep", lambda path: write(path, Trees(1).tree(chain=1000))),
        "50,000 files": made("files", scatter),
    }
    for name, path in inputs.items():
        events = json.loads(ours("summary", path, "--format", "json").printed)["records"]
        usual = made(f"usual-{events}", lambda new, n=events: write(new, whole_trees(Trees(2), n)))
        for command in ("tree", "audit"):
            runs = (ours(command, each) for each in (path, usual))
            times(f"`{command}`, {name}", *runs, f"{events:,} usual events")


def export() -> None:
    """Needs the tests' receiver, on loopback."""
    from tests.support.receivers import Act, http_receiver

    tenth = made("tenth.jsonl", lambda path: write(path, whole_trees(Trees(1), MILLION // 5)))
    with http_receiver() as receiver:
        receiver.script = iter(lambda: Act(store=False), None)
        files = ([tenth], [million(seed) for seed in (1, 2, 3)])
        small, large = (ours("export", *each, *receiver.flags) for each in files)
    ratio = f"{large.megabytes / small.megabytes:.2f} times the memory"
    row("`export`, 3 million events", large, f"200,000 events: {small}", ratio, "at most 1.5")


def main() -> None:
    from_samples = (claude_code, codex, policy, shellpilot, otlp, receive)
    every = (*from_samples, summary, convert, store, child, start, growth, shapes, export)
    every += (gateway,)
    named = {each.__name__: each for each in every}
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(named))
    parser.add_argument("--cache", type=Path, help="where inputs are kept")
    parser.add_argument("--cpu", action="store_true", help="take CPU time, for a busy machine")
    group = parser.add_argument_group(
        "for claude_code, codex, policy, shellpilot, otlp and receive"
    )
    group.add_argument("--scale", type=float, help="the share of the full size, such as 0.1")
    group.add_argument("--runs", type=int, help="take the best of so many")
    group.add_argument("--framework", dest="frameworks", action="append", help="a sample's name")
    names = parser.parse_args(namespace=settings).names
    if unknown := set(names) - named.keys():
        parser.error(f"There is no benchmark {unknown.pop()}. There are: {', '.join(named)}.")
    # As an install does, and also where the environment turns Python's own caching off.
    for package in ("shp_trace", "dispatcher"):
        compileall.compile_dir(package, quiet=1)
    settings.cache.mkdir(parents=True, exist_ok=True)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Baseline | Ratio | Target |\n|-|-|-|-|-|")
    for name in names or named:
        if named[name] in from_samples and not SAMPLES.is_dir():
            print(f"Skipped {name}: the sample inputs are not at {SAMPLES}.", file=sys.stderr)
        else:
            named[name]()
    if settings.wrong:
        raise SystemExit("\n".join(["Wrong totals:", *settings.wrong]))


if __name__ == "__main__":
    main()
