"""Run by `make test-wheel`: the package and the README's examples work once installed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import readme

pytestmark = pytest.mark.install
CHECKOUT = Path(__file__).parents[1]


def test_a_wheel_and_a_git_url_each_give_a_working_command(tmp_path):
    def call(*words):
        return subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    call(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT)
    call(sys.executable, "-m", "venv", "venv")
    sources = {"wheel": next(tmp_path.glob("dist/*.whl")), "git": f"git+{CHECKOUT.as_uri()}"}
    for name, source in sources.items():
        call("venv/bin/pip", "uninstall", "--quiet", "--yes", "shp-trace")
        call("venv/bin/pip", "install", "--quiet", source)
        assert call("venv/bin/shp-trace", "demo").endswith(b"demo/report.html\n")
        summary = call("venv/bin/shp-trace", "summary", "demo/events.jsonl", "--format", "json")
        assert json.loads(summary)["dispatches"] == 8
        assert json.loads(call("venv/bin/shp-trace", "convert", "demo/events.jsonl"))[
            "resourceSpans"
        ]
        printed = readme.outputs(tmp_path / name, tmp_path / "venv/bin")
        assert len(printed) == 3
        for command, shown in readme.examples():
            assert not readme.missing(shown, printed[command]), printed[command]
