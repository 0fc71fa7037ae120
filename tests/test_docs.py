"""The manual's examples run, and it names all that a user can reach."""

import inspect
import re
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import click
import pytest

import shp_trace
from dispatcher import Limits, Tree
from dispatcher.hosts.arguments import Arguments
from dispatcher.hosts.config import Config, load_config
from dispatcher.run.order import Order
from shp_trace.cli.main import SECTIONS, cli
from shp_trace.core import schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
TABLES = "events problems spans agents charges tool_calls accesses capabilities trees".split()


def text(name):
    return next(page for page in PAGES if page.stem == name).read_text()


def blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page.read_text(), "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("shp-trace ")]


def unnamed(names, markdown):
    return [name for name in names if f"`{name}`" not in markdown]


@pytest.fixture
def desk(tmp_path, demo, monkeypatch):
    """A working folder with the files that the manual has its reader make."""
    shutil.copytree(demo, tmp_path / "demo")
    shutil.copy(demo / "events.jsonl", tmp_path / "run.jsonl")
    for path, content in {
        "agents/reviewer.agent.md": blocks(text("dispatch"), "markdown")[0],
        "agents.toml": blocks(text("config"), "toml")[0],
        "checks/no_commands.sql": blocks(text("audit"), "sql")[0],
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(content)
    monkeypatch.chdir(tmp_path)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@each_page
def test_examples_work(page, desk, run):
    for name, *words in commands(page):
        command = cli.get_command(click.Context(cli), name)
        words = words[: words.index("--")] if "--" in words else words
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags
        is_local = name not in ("dispatch", "export", "mcp", "run") and "spark" not in words
        if is_local and any(Path(word).exists() for word in words if len(word) < 40):
            run(name, *words)
    for code in blocks(page.read_text(), "python"):
        exec(code, {})


def test_the_toml_examples_load(tmp_path, demo):
    path = tmp_path / "example.toml"
    for content in blocks(text("config"), "toml"):
        path.write_text(content)
        assert load_config(path).hash
    path.write_text(blocks(text("prices"), "toml")[0])
    with shp_trace.load(demo / "events.jsonl", prices=path) as run:
        assert run.summary().num_rows == 1


def test_the_manual_shows_what_the_demo_prints(demo):
    printed = (demo / "workspace" / "printed.txt").read_text()
    shown = blocks(text("dispatch"), "text")[0]
    # Parallel children start in any order.
    rows = [
        {re.sub("[│├└─]", "", line).strip() for line in lines.splitlines()}
        for lines in (shown, printed)
    ]
    assert rows[0] <= rows[1]


def test_help_groups_the_commands_as_the_manual_does():
    rows = re.findall(r"^\| \[(.*?)\]\(docs/\w+\.md\) \| (`.*) \|$", text("README"), re.MULTILINE)
    groups = [(title, re.findall(r"`(\w+)`", names)) for title, names in rows]
    assert groups == [(title, list(section)) for title, section in SECTIONS.items()]


def test_every_name_is_explained():
    def stems(folder):
        return [path.stem for path in (ROOT / "queries" / folder).glob("*.sql")]

    keywords = [field.name for kind in (Order, Limits) for field in fields(kind)]
    assert not unnamed(cli.list_commands(click.Context(cli)), PAGES[0].read_text())
    assert not unnamed(stems("questions"), text("commands"))
    assert not unnamed(stems("checks"), text("checks"))
    assert not unnamed([*inspect.signature(Tree).parameters, *keywords], text("dispatcher"))
    assert not unnamed(Config.model_fields, text("config"))
    assert not unnamed(Arguments.model_fields, text("hosts"))


@pytest.mark.parametrize("table", TABLES)
def test_every_column_is_explained(demo, table):
    common, *sections = text("tables").split("\n## ")
    own = next(section for section in sections if section.startswith(table))
    with shp_trace.load(demo / "events.jsonl") as run:
        assert not unnamed(run.sql(f"FROM {table}").column_names, common + own)


def test_the_columns_of_events_mean_what_the_schema_says():
    rows = [f"| `{name}` | {field.meaning} |" for name, field in schema.COLUMNS.items()]
    assert [row for row in rows if row not in text("tables")] == []
