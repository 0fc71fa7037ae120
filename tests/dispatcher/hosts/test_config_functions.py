import asyncio
import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from dispatcher import Tree, dispatch
from shp_trace import InputError
from tests.support.agents import write_agent
from tests.support.model_server import completion, scripted, tool_call
from tests.support.provider import Provider

SOURCE = '''
print("Loading.")
def stock(item: str) -> int:
    """How many of an item are in stock."""
    print("Counting.")
    return len(item)
'''


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (home := tmp_path / "host").mkdir()
    for name in ("shop_tools", "calendar"):
        (home / f"{name}.py").write_text(SOURCE)

    def write(text):
        (home / "c.toml").write_text(text)
        return home / "c.toml"

    yield write
    sys.modules.pop("shop_tools", None)


def counting():
    return scripted(completion(None, tool_call("stock", {"item": "gold"})), completion("Four."))


@pytest.mark.parametrize("named", ['["shop_tools:stock"]', '{ stock = "calendar:stock" }'])
def test_a_function_beside_the_config_is_a_tool_of_dispatch(configure, ask, words, named):
    with counting() as server:
        result = ask(*words(server, "--config", configure(f"functions = {named}")))
    assert server.received[1].body["messages"][-1]["content"] == "4"
    grants = result["capability"]["grants"]
    assert "tool:stock" in grants and "tool:*" not in grants


def test_it_is_a_tool_under_mcp_too(configure, agent, prices):
    async def main(config):
        words = ["-m", "shp_trace", "mcp", "--config", str(config)]
        async with Client(StdioServerParameters(command=sys.executable, args=words)) as client:
            return await client.call_tool("invoke_agent", {"prompt": "Go."})

    with counting() as server:
        config = configure(f"""
            api_base = "{server.url}"
            model = "test-model"
            prices = '{prices}'
            functions = ["shop_tools:stock"]
            agents.helper.definition = '{agent}'
        """)
        assert json.loads(asyncio.run(main(config)).content[0].text)["answer"] == "Four."
    assert server.received[1].body["messages"][-1]["content"] == "4"


def test_only_the_config_can_name_one(configure, tmp_path):
    agent = write_agent(tmp_path, front="functions: [shop_tools:stock]\ntools: shop_tools:stock")
    config = configure(f"agents.helper.definition = '{agent}'")
    sys.path.append(str(config.parent))
    assert dispatch(agent, "Go.", config=config, invoker=str).code == "tool"
    with Tree.from_config(config) as tree:
        asked = {"prompt": "Go.", "functions": ["shop_tools:stock"]}
        assert tree.delegation.call("invoke_agent", asked).failed
    assert "shop_tools" not in sys.modules


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ('["shop_tools.py:stock"]', "write module:function"),
        ('["shop_tool:stock"]', "No module named 'shop_tool'"),
        ('["shop_tools:stok"]', "no attribute 'stok'"),
        ('["shop_tools:__name__"]', "is a str"),
        ('["shop_tools:stock", "calendar:stock"]', "two have one name"),
        ('{ read_file = "shop_tools:stock" }', "name of a built-in tool"),
    ],
)
def test_a_wrong_name_says_why(configure, named, cause):
    with pytest.raises(InputError, match=cause):
        Tree.from_config(configure(f"functions = {named}"))


def test_run_loads_no_function_and_starts_no_server(configure, run):
    config = configure('functions = ["missing:stock"]\nmcp_servers.m.command = "no-such-program"')
    with Provider() as server:
        run("run", "--config", config, "--max-total-usd", 1, *server.flags, "--", "true")
