"""Breaks the rules of money and safety one line at a time, and lists the breaks that no test sees.

python -m tests.mutation [python | edits [WORD...]]
"""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
EDIT_SEC = 900
GOOD_FATES = {"caught", "harmless", "timed out"}


class Edit(NamedTuple):
    file: Path
    old: str
    new: str
    tests: str
    keyword: str

    def __str__(self):
        return f"{self.file}\n- {self.old}\n+ {self.new}"

    def applies(self):
        path = ROOT / self.file
        return path.exists() and path.read_text().count(self.old) == 1


def listed(name):
    return tomllib.loads((HERE / f"{name}.toml").read_text())[name]


def python_mutants():
    """Run mutmut, and yield each mutant's fate with what to show of it."""
    from mutmut.mutation.diff_apply import get_diff_for_mutant

    mutmut = [sys.executable, "-m", "mutmut"]
    subprocess.run([*mutmut, "run"], check=True, stdout=sys.stderr)
    results = subprocess.check_output([*mutmut, "results", "--all", "true"], text=True)
    harmless = {line for group in listed("harmless") for line in group["lines"]}
    for name, _, status in (line.strip().partition(": ") for line in results.splitlines()):
        if status in ("killed", "timeout"):
            yield "caught" if status == "killed" else "timed out", name
            continue
        diff = get_diff_for_mutant(name).splitlines()[2:]
        added = " ".join(line[1:].strip() for line in diff if line.startswith("+"))
        function = re.split(r"\.x_|ǁ", name.partition("__mutmut_")[0])[-1]
        line = f"{function}: {added}"
        known = status == "survived" and line in harmless
        changed = "\n".join(each for each in diff if each.startswith("-"))
        yield "harmless" if known else status, f"{name}\n{changed}\n+ {line}"


def edits(words):
    """Make each edit in a copy of the checkout, where the tests on samples skip."""
    every = (
        Edit(Path(group["folder"], file), old, new, group["tests"], keyword)
        for group in listed("edits")
        for file, old, new, keyword in group["changes"]
    )
    chosen = [edit for edit in every if not words or any(word in str(edit) for word in words)]
    yield from (("out of date", edit) for edit in chosen if not edit.applies())
    if not (chosen := [edit for edit in chosen if edit.applies()]):
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "checkout")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "demo"))
        for data in ("queries", "dashboards"):  # Or the installed ones would be read.
            (copy / "shp_trace" / data).symlink_to(copy / data)
        clean = pytest(copy, chosen)
        if clean.returncode:
            sys.exit(f"{clean.stdout}\nThe tests that the edits name fail with no edit made.")
        yield from ((fate_of(edit, copy), edit) for edit in chosen)


def fate_of(edit, copy):
    path = copy / edit.file
    text = path.read_text()
    path.write_text(text.replace(edit.old, edit.new))
    try:
        ran = pytest(copy, [edit])
    finally:
        path.write_text(text)
    # Any test fails on SQL that cannot run, and that shows nothing.
    if re.search("(Parser|Binder|Catalog) Error", ran.stdout):
        return "not valid"
    return {0: "survived", 1: "caught"}.get(ran.returncode, "not run")


def pytest(folder, edits):
    tests = sorted({edit.tests for edit in edits})
    keywords = " or ".join(f"({edit.keyword})" for edit in edits)
    command = [sys.executable, "-m", "pytest", "-x", "-q", "--tb=line", "-k", keywords, *tests]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=EDIT_SEC)


def main(part=None, *words):
    parts = {"edits": edits(words), "python": python_mutants()}
    if part and part not in parts:
        return __doc__
    fates = Counter()
    for name in [part] if part else parts:
        for fate, shown in parts[name]:
            fates[fate] += 1
            if fate not in GOOD_FATES:
                print(f"{fate}: {shown}\n", flush=True)
    print(", ".join(f"{count} {fate}" for fate, count in fates.most_common()) or "Nothing matches.")
    return not fates or bool(fates.keys() - GOOD_FATES)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
