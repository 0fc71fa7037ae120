"""Run by `make test-model`."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from dispatcher.models.formats import FORMATS
from shp_trace.cli.main import cli
from tests.support.agents import records, write_agent
from tests.support.servers import free_port, running

pytestmark = pytest.mark.model
CHECKOUT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program, model = (CHECKOUT / os.environ[name] for name in ("LLAMA_SERVER", "MODEL_GGUF"))
    command = [program, "-m", model, "--offline", "--no-ui", "--jinja", "-c", 4096, "--temp", 0]
    if template := os.environ.get("MODEL_TEMPLATE"):
        command += ["--chat-template-file", CHECKOUT / template]
    with running(command, free_port(), tmp_path_factory.mktemp("llama")) as url:
        yield SimpleNamespace(url=f"{url}/v1")


@pytest.mark.parametrize("api", FORMATS)
def test_a_child_calls_a_tool_on_a_real_llama_cpp_server(
    server, api, ask, run, words, events, tmp_path, prices
):
    (tmp_path / "notes.txt").write_text("The meeting is on Friday.")
    write_agent(tmp_path, front="tools: read_file", body="You read files for the user.")
    short = ["--api", api, "--max-output-tokens", 300, "--max-child-iterations", 2]
    # So small a model may call its tool until it runs out of iterations.
    CliRunner().invoke(cli, [*map(str, words(server, *short, prompt="Read the file notes.txt."))])
    answered = ask(*words(server, "--tools", "", *short, prompt="Say hello in one word."))
    assert answered["answer"]
    # It may well make up a path, which is then denied.
    assert "read_file" in [record["data"]["tool"] for record in records(events, "tool.result")]
    usages = [record["data"] for record in records(events, "usage")]
    assert len(usages) == 3
    assert usages[1]["promptTokens"] > usages[0]["promptTokens"]  # It was told the tool's result.
    ledgers = sum(record["data"]["totalUSD"] for record in records(events, "tree.final"))
    assert ask("summary", events)["total_usd"] == ledgers > 0
    run("audit", events, "--prices", prices, "--strict")
