"""The demo's tree: the real dispatcher around a scripted model, with invented prices."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dispatcher.base.limits import Limits
from dispatcher.capability.grants import Capability
from dispatcher.hosts.tree import Tree
from dispatcher.run.request import Request
from dispatcher.tools.catalog import built_in
from shp_trace.core.tool_policy import ToolPolicy

NAME = "release-review"
PRICES = """\
# Invented models and prices, in USD per million tokens.
[demo-large]
input = 3.00
output = 15.00
cache_read = 0.30

[demo-small]
input = 0.80
output = 4.00
"""
# Each agent's model and tools.
_AGENTS = {
    "researcher": ("demo-large", "read_file, grep_files"),
    "fact-checker": ("demo-small", "read_file"),
    "tester": ("demo-small", "read_file, list_directory"),
    "deployer": ("demo-small", "run_command"),
    "indexer": ("demo-small", "list_directory"),
    "crawler": ("demo-small", "grep_files"),
    "translator": ("demo-small", ""),
    "proofreader": ("demo-small", ""),
}
_FILES = {
    "CHANGES.md": "2.0: new parser.\n",
    "src/parser.py": "def parse(): ...\n",
    "private/key": "",
}


def run_scenario(folder: Path, events: Path, prices: Path, **options: Any) -> Tree:
    """Set up a workspace in `folder`, run the tree, and give it."""
    prices.write_text(PRICES, "utf-8")
    texts = {f"agents/{name}.agent.md": _definition(name) for name in _AGENTS} | _FILES
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    policy = ToolPolicy(["Read(**)", "!Read(private/**)", "Write(notes/**)"], base=folder)
    tools = ["read_file", "list_directory", "grep_files", "write_file"]
    for tool in tools:
        built_in(tool)  # Imported now, or the timeline would show that as the first tool's time.
    with Tree(
        NAME,
        capability=Capability(tools=tools, reach=["files"], policies=[policy]),
        limits=Limits(max_total_usd="0.25", max_fan_out=6, max_concurrency=3),
        events=events,
        prices=prices,
        folder=folder,
        project="parser",
        principal="release-bot",
        labels={"team": "platform"},
        **options,
    ) as tree:
        _Script(folder / "agents").host(tree)
    return tree


def _definition(name: str) -> str:
    model, tools = _AGENTS[name]
    front = f"name: {name}\ndescription: The demo's {name}.\nmodel: {model}\ntools: [{tools}]"
    return f"---\n{front}\n---\nYou are the {name} of a release review.\n"


class _Script:
    """Each method plays the agent of its name."""

    def __init__(self, agents: Path) -> None:
        self._agents = agents
        self._together = threading.Barrier(2, timeout=60)
        self._stop_crawling = threading.Event()

    def run(self, parent: Tree | Request, name: str, **options: Any) -> None:
        invoker = getattr(self, name.replace("-", "_"), self.idle)
        path = self._agents / f"{name}.agent.md"
        options.setdefault("metered", True)
        parent.dispatch(path, f"Do your part as {name}.", invoker=invoker, **options)

    def host(self, tree: Tree) -> None:
        sources_only = tree.capability.narrow(policy=ToolPolicy(["Read(src/**)"], base=tree.folder))
        with ThreadPoolExecutor() as pool:
            tester = pool.submit(self.run, tree, "tester", capability=sources_only)
            self.run(tree, "researcher")
            tester.result()
        self.run(tree, "deployer")  # Asks for a tool that the tree does not hold.
        self.run(tree, "indexer")
        self.run(tree, "crawler", cancellation=self._stop_crawling)
        self.run(tree, "translator", metered=False)

    def researcher(self, request: Request) -> str:
        self._together.wait()
        _ask(request, 3100, 220)
        request.tools.call("grep_files", {"path": "src", "pattern": "parse"})
        request.tools.call("read_file", {"path": "private/key"})  # A rule denies this.
        self.run(request, "fact-checker")
        _ask(request, 4300, 580, cached=3000)
        return "The parser is the one risky change."

    def fact_checker(self, request: Request) -> str:
        _ask(request, 1900, 140)
        request.tools.call("read_file", {"path": "src/parser.py"})
        _ask(request, 2300, 90)
        return "Confirmed."

    def tester(self, request: Request) -> str:
        self._together.wait()
        _ask(request, 2800, 260)
        request.tools.call("list_directory", {"path": "src"})
        _ask(request, 3400, 410)
        return "Two cases lack a test."

    def indexer(self, request: Request) -> str:
        _ask(request, 3600, 180)
        raise RuntimeError("The index is locked.")

    def crawler(self, request: Request) -> str:
        _ask(request, 2100, 120)
        self._stop_crawling.set()
        _ask(request, 2500, 120)
        return "Never reached."

    def translator(self, request: Request) -> str:
        # An unmetered child is lent all that it may spend, which here leaves nothing for another.
        self.run(request, "proofreader")
        time.sleep(0.03)
        request.report("0.0042", input_tokens=2500, output_tokens=550)
        return "Translated."

    def idle(self, request: Request) -> str:
        return "Done."


def _ask(request: Request, sent: int, got: int, cached: int = 0) -> None:
    body = {"model": request.model, "messages": [{"role": "user", "content": "word " * sent}]}
    with request.model_call(body) as call:
        time.sleep(0.02 + got / 10_000)
        usage = {"prompt_tokens": sent, "completion_tokens": got}
        call.settle({"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}})
