"""Breaks the rules of money and safety one line at a time, and lists the breaks that no test sees.

python -m tests.mutation [python | edits [WORD...]]
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
EDIT_SEC = 900


def listed(name):
    return tomllib.loads((HERE / f"{name}.toml").read_text())[name]


def python_mutants():
    """Run mutmut, and yield each mutant's fate with what to show of it."""
    from mutmut.mutation.diff_apply import get_diff_for_mutant

    mutmut = [sys.executable, "-m", "mutmut"]
    progress = None if sys.stdout.isatty() else subprocess.DEVNULL
    subprocess.run([*mutmut, "run"], check=True, stdout=progress)
    results = subprocess.check_output([*mutmut, "results", "--all", "true"], text=True)
    harmless = {line for group in listed("harmless") for line in group["lines"]}
    for name, _, status in (line.strip().partition(": ") for line in results.splitlines()):
        if status in ("killed", "timeout"):
            yield "caught", name
            continue
        diff = get_diff_for_mutant(name).splitlines()[2:]
        added = " ".join(line[1:].strip() for line in diff if line.startswith("+"))
        changed = "\n".join(line for line in diff if line.startswith(("+", "-")))
        known = status == "survived" and added in harmless
        yield "harmless" if known else status, f"{name}\n{changed}"


def edits(words):
    """Make each edit in a copy of the checkout, where the tests on samples skip."""
    chosen = [edit for edit in listed("edits") if all(word in str(edit) for word in words)]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "checkout")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "demo"))
        for data in ("queries", "dashboards"):  # Or the installed ones would be read.
            (copy / "shp_trace" / data).symlink_to(copy / data)
        if pytest(copy, sorted({test for edit in chosen for test in edit["tests"]})):
            sys.exit("The tests that the edits name fail with no edit made.")
        for edit in chosen:
            yield fate_of(edit, copy), "{file}\n- {old}\n+ {new}".format(**edit)


def fate_of(edit, copy):
    path = copy / edit["file"]
    text = path.read_text() if path.exists() else ""
    if text.count(edit["old"]) != 1:
        return "out of date"
    path.write_text(text.replace(edit["old"], edit["new"]))
    try:
        return {0: "survived", 1: "caught"}.get(pytest(copy, edit["tests"]), "not run")
    finally:
        path.write_text(text)


def pytest(folder, tests):
    command = [sys.executable, "-B", "-m", "pytest", "-x", "-q", *tests]
    return subprocess.run(command, cwd=folder, capture_output=True, timeout=EDIT_SEC).returncode


def main(part=None, *words):
    parts = {"python": python_mutants(), "edits": edits(words)}
    fates = Counter()
    for name in [part] if part else parts:
        for fate, shown in parts[name]:
            fates[fate] += 1
            if fate not in ("caught", "harmless"):
                print(f"{fate}: {shown}\n", flush=True)
    print(", ".join(f"{count} {fate}" for fate, count in fates.most_common()))
    return not fates or bool(fates.keys() - {"caught", "harmless"})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
