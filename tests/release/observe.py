"""What a user's program can see of shp-trace. The release and today's code both run this."""

import dataclasses
import importlib
import inspect
import json
from decimal import Decimal

import click
from click.testing import CliRunner

import shp_trace
from shp_trace.cli.main import cli

PRICES = "prices.toml"
ROADS = ("logs", "store.duckdb", "archive")
TABLES = "charges agents trees tool_calls capabilities spans problems events".split()
QUERIES = """summary tree refusals attenuation dearest_trees input_problems refusals_by_code tasks
    totals touched unpriced""".split()
KEYS = """agent model provider project principal task definition outcome basis tree trace day month
    label:team""".split()
STREAM = "logs/events.jsonl"
COMMANDS = {
    "summary": ["summary", STREAM],
    "spend": ["spend", STREAM, "--by", "agent,model"],
    "compare": ["spend", STREAM, "--since", "2026-01", "--until", "2036-01", "--compare"],
    "tree": ["tree", STREAM],
    "refusals": ["refusals", STREAM],
    "attenuation": ["attenuation", STREAM],
    "audit": ["audit", "logs/open.jsonl"],
    "verify": ["verify", STREAM, "--key", "audit.pub", "--seal", "events.seal", "--strict"],
}
# docs/reference/tables.md says that these may differ from one run to the next.
_JOIN_KEYS = {"event_id", "source_id", "agent_id", "parent_id", "root_id", "start_id", "final_id"}


def command(*words):
    result = CliRunner().invoke(cli, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def printed(words):
    return json.loads(command(*words, "--format", "json"))


def answers(road):
    """Give the rows of every question and table, and each one's columns with their types."""
    with shp_trace.load(road, prices=PRICES) as run:
        found = {name: run.query(name) for name in QUERIES}
        found |= {f"spend by {key}": run.spend(key) for key in KEYS}
        found["findings"], found["coverage"] = run.audit()
        found |= {f"table {name}": run.sql(f"SELECT * FROM {name}") for name in TABLES}
    rows = {name: [_plain(row) for row in table.to_pylist()] for name, table in found.items()}
    types = {name: {f.name: str(f.type) for f in table.schema} for name, table in found.items()}
    return rows, types


def _plain(row):
    def plain(value):
        return format(value.normalize(), "f") if isinstance(value, Decimal) else str(value)

    kept = {name: value for name, value in row.items() if name not in _JOIN_KEYS}
    if kept.get("data"):
        kept["data"] = json.loads(kept["data"])
    return json.loads(json.dumps(kept, default=plain))


def span_ids(road, *flags):
    lines = command("convert", road, "--prices", PRICES, *flags).splitlines()
    return sorted(
        f"{span['traceId']} {span['spanId']} {span.get('parentSpanId', '')}"
        for line in lines
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    )


def flags():
    """Give each command's options and arguments."""
    context = click.Context(cli)
    return {
        name: {
            spelling: {
                "required": each.required,
                "flag": getattr(each, "is_flag", False),
                "many": each.multiple or each.nargs == -1,
                "choices": list(getattr(each.type, "choices", ())),
            }
            for each in cli.get_command(context, name).params
            for spelling in (
                each.opts + each.secondary_opts if isinstance(each, click.Option) else ["ARGUMENT"]
            )
        }
        for name in cli.list_commands(context)
    }


def public_names():
    """Give each public name and member, with its parameters if it can be called."""
    found = {}
    for package in map(importlib.import_module, ("shp_trace", "dispatcher")):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            found[path] = _parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{each}": _parameters(getattr(value, each, None))
                          for each in _members(value)}  # fmt: skip
    return found


def _members(cls):
    ours = [c for c in cls.__mro__ if c.__module__.startswith(("shp_trace", "dispatcher"))]
    names = {name for each in ours for name in vars(each)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    protocols = {"__enter__", "__aenter__"}
    return sorted(name for name in names if not name.startswith("_") or name in protocols)


def _parameters(value):
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, each.default is each.empty] for each in parameters]
