"""What a user's program can see of shp-trace. Each release and today's code run this."""

import dataclasses
import importlib
import inspect
import json
from decimal import Decimal
from typing import NamedTuple

import click
from click.testing import CliRunner

import shp_trace
from shp_trace.cli.main import cli

PRICES = "prices.toml"
ROADS = ("logs", "store.duckdb", "archive")
STREAM = "logs/events.jsonl"


class Asked(NamedTuple):
    """What one release could be asked. The first three are names with spaces between them."""

    tables: str
    queries: str
    keys: str
    commands: dict[str, str]


_V1 = Asked(
    "charges agents trees tool_calls capabilities spans problems events",
    """summary tree refusals attenuation dearest_trees input_problems refusals_by_code tasks
    totals touched unpriced""",
    """agent model provider project principal task definition outcome basis tree trace day month
    label:team""",
    {
        "summary": f"summary {STREAM}",
        "spend": f"spend {STREAM} --by agent,model",
        "compare": f"spend {STREAM} --since 2026-01 --until 2036-01 --compare",
        "tree": f"tree {STREAM}",
        "refusals": f"refusals {STREAM}",
        "attenuation": f"attenuation {STREAM}",
        "audit": "audit logs/open.jsonl",
        "verify": f"verify {STREAM} --key audit.pub --seal events.seal --strict",
    },
)
_V2 = Asked(
    f"{_V1.tables} accesses",
    f"""{_V1.queries} broken_cache doubted expired_cache failed_children grown_context large_starts
    repeated_calls small_tasks spend_by_child spend_by_model spend_by_token_kind spend_by_tree
    touched_resources""",
    f"{_V1.keys} week source token_kind",
    _V1.commands
    | {
        "explain": f"explain logs --prices {PRICES}",
        "touched": "touched logs",
        "prices": f"prices test-model --prices {PRICES}",
        "discount": "summary logs/codex --prices discount.toml",
        "owners": f"spend logs --by owner --owners owners.csv --prices {PRICES}",
        "as_model": f"spend logs/codex --as-model test-model=big --prices {PRICES}",
        "policy": "audit logs/codex --policy policy.toml --coverage",
        "month": f"summary archive --since 2026-05 --until 2026-06 --prices {PRICES}",
    },
)
ASKED = {"v1": _V1, "v2": _V2}
# docs/reference/tables.md says that these may differ from one run to the next.
_JOIN_KEYS = {"event_id", "source_id", "agent_id", "parent_id", "root_id", "start_id", "final_id"}


def command(*words):
    result = CliRunner().invoke(cli, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def printed(words):
    return json.loads(command(*words, "--format", "json"))


def answers(road, asked):
    """Give the rows of every question and table, and each one's columns with their types."""
    with shp_trace.load(road, prices=PRICES) as run:
        found = {name: run.query(name) for name in asked.queries.split()}
        found |= {f"spend by {key}": run.spend(key) for key in asked.keys.split()}
        found["findings"], found["coverage"] = run.audit()
        found |= {f"table {name}": run.sql(f"FROM {name}") for name in asked.tables.split()}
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
