"""A question that needs no `data` reads a stream by a shorter way, to the same columns."""

import json
import random
from contextlib import ExitStack

import pytest

from shp_trace.core import schema
from shp_trace.engine import parsing
from shp_trace.engine.reading import Reading, find_logs, read_logs, scratch_database
from tests.support.streams import write_lines

TYPES = "subagent.final final error tool.call tool.result usage".split()
FLAG = [True, False, "true", 1]
CHOICES = {
    "refused": FLAG,
    "cancelled": FLAG,
    "budgetExceeded": FLAG,
    "argumentsWithheld": FLAG,
    "costUSD": [0, 0.0, 0.25, "0"],
    "iterations": [0, 3],
    "policy": ["denied", "allowed"],
    "code": ["", "a|b"],
    "outcome": ["", "failed"],
    "executed": [True, False],
    "preview": ['{"denied":true}', "fine"],
    "reason": [
        "",
        "Cancelled",
        "ToolIterationLimit",
        "The Subagent failed: boom | bang",
        "The Subagent was cancelled before it began",
        "It would pass the fan-out cap.",
        "It asked to drop the redaction rule 'x'.",
        "No rule allows 'https://example.test/a?key=1'.",
    ],
}
ONLY_WITH_DATA = "data turn_id grants guards accesses".split()


def read(path, data, descriptions=True):
    reading = Reading(data=data, hashes=False, descriptions=descriptions)
    with ExitStack() as stack:
        db, scratch = scratch_database(reading, stack)
        read_logs(db, find_logs([str(path)], scratch, reading).sources, reading)
        rows = db.sql(f"SELECT * EXCLUDE ({', '.join(ONLY_WITH_DATA)}) FROM parsed ORDER BY line")
        return rows.to_arrow_table().to_pylist()


def line(type, data):
    return json.dumps(
        {"schemaVersion": 1, "timestamp": "2026-03-10T12:00:00Z", "type": type, "data": data}
    )


def test_outcomes_and_codes_are_the_same_by_either_way(tmp_path):
    draw = random.Random(1)
    lines = [
        line(
            draw.choice(TYPES),
            {name: draw.choice(among) for name, among in CHOICES.items() if draw.random() < 0.4},
        )
        for _ in range(3000)
    ]
    path = write_lines(tmp_path / "log.jsonl", lines)
    quick, full = read(path, data=False), read(path, data=True)
    assert {row["code"] for row in full} >= {"fan_out", "policy_denied", "contract_denied"}
    undescribed, nulls = read(path, False, descriptions=False), dict.fromkeys(schema.DESCRIPTIONS)
    for text, one, bare, other in zip(lines, quick, undescribed, full, strict=True):
        assert one == other, text
        assert bare | nulls == other | nulls, text


@pytest.mark.parametrize("name", ["webSearches", "web\\u0053earches"])
def test_a_field_that_only_a_late_line_has_is_read(tmp_path, name):
    rare = line("usage", {"webSearches": 2}).replace("webSearches", name)
    lines = [*[line("usage", {"promptTokens": 5, "model": "m" * 900})] * 6000, rare]
    rows = read(write_lines(tmp_path / "log.jsonl", lines), data=False)
    assert [row["web_searches"] for row in rows[-2:]] == [None, 2]
    assert rows[0].keys() == schema.COLUMNS.keys() - set(ONLY_WITH_DATA)


@pytest.mark.parametrize("data", [False, True])
def test_a_ledgers_ids_are_read_where_only_a_late_line_has_them(tmp_path, monkeypatch, data):
    monkeypatch.setattr(parsing, "sample_of", lambda texts: texts[:1])
    usual = line("usage", {"promptTokens": 5, "model": "m"})
    late = [json.dumps(json.loads(usual) | {name: "AB"}) for name in ("treeId", "parentRunId")]
    rows = read(write_lines(tmp_path / "log.jsonl", [usual, *late]), data)
    ids = [(row["tree_id"], row["parent_run_id"]) for row in rows]
    assert ids == [(None, None), ("ab", None), (None, "ab")]


@pytest.mark.parametrize("data", [False, True])
def test_a_line_reads_the_same_whether_or_not_the_sample_showed_its_fields(
    tmp_path, monkeypatch, data
):
    draw = random.Random(2)
    values = {schema.TEXT: ["a b", "", 7], schema.FLAG: [True, False], schema.USD: [0, 0.125, "2"]}
    choices = {f.wire: values.get(f.type, [0, 12]) for f in schema.DATA if f.wire and f.column}
    choices |= CHOICES | {"costKnown": [True, False], "description": ["Look  around"]}
    lines = [
        line(
            draw.choice(TYPES),
            {name: draw.choice(among) for name, among in choices.items() if draw.random() < 0.1},
        )
        for _ in range(1500)
    ]
    path = write_lines(tmp_path / "log.jsonl", lines)
    monkeypatch.setattr(parsing, "sample_of", lambda texts: texts)
    shown = read(path, data)
    monkeypatch.setattr(parsing, "sample_of", lambda texts: texts[:0])
    for text, one, other in zip(lines, shown, read(path, data), strict=True):
        assert one == other, text


def test_a_late_line_that_is_no_json_costs_no_other_line(tmp_path):
    good = line("usage", {"promptTokens": 5, "model": "m" * 900})
    lines = [*[good] * 14000, good[:-9], *[good] * 6000]
    rows = read(write_lines(tmp_path / "log.jsonl", lines), data=False)
    assert [row["line"] for row in rows] == [n for n in range(1, 20002) if n != 14001]
