"""`explain`: each driver has a guilty conversation and a look-alike, with sums done by hand."""

import json
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from rich.cells import cell_len

import shp_trace
from shp_trace.analysis.explain import DRIVERS
from shp_trace.output.explain import explain_lines
from shp_trace.output.screen import Screen
from tests.support.streams import Stream, one_call
from tests.support.transcripts import PRICES, Thread, use

MORE_PRICES = "[huge]\ninput = 5\noutput = 25\n"


def conversation(title):
    return Thread(session=title).add("ai-title", aiTitle=title)


def calls(thread, *cached, pause=0, long=False):
    """Each call reads and writes so many tokens of the cache, and `pause` minutes pass between."""
    for n, (reads, writes) in enumerate(cached):
        usage = {"cache_read_input_tokens": reads, "cache_creation_input_tokens": writes}
        usage["cache_creation"] = {f"ephemeral_{'1h' if long else '5m'}_input_tokens": writes}
        thread.says(f"msg_{thread.session}_{n}", input_tokens=0, output=10 + n, **usage)
        time = datetime.fromisoformat(thread.lines[-1]["timestamp"]) + timedelta(minutes=pause * n)
        thread.lines[-1]["timestamp"] = time.isoformat()
    return thread


def tool_calls(thread, *commands):
    for n, command in enumerate(commands):
        id = f"toolu_{thread.session}_{n}"
        thread.says(f"msg_{id}", use(id, command=command), output=100 + 100 * n).gets(id)
    return thread


def write_conversations(folder):
    threads = [
        calls(conversation("grows"), (0, 2000), (2000, 8000), (10_000, 8000), (18_000, 100)),
        calls(conversation("steady"), (0, 10_000), (10_000, 10), (10_010, 10), (10_020, 10)),
        calls(conversation("pauses"), (0, 10_000), (0, 11_000), pause=20),
        calls(conversation("outlives its pause"), (0, 9000), (9000, 10), pause=20, long=True),
        calls(conversation("compacted"), (0, 10_000), (0, 3000), pause=20),
        calls(conversation("breaks"), (0, 9000), (0, 9500), pause=20, long=True),
        calls(conversation("starts large"), (10_000, 20_000)),
        tool_calls(conversation("loops"), "make", "ls", "make", "make"),
        tool_calls(conversation("tries twice"), "make", "make", "ls"),
    ]
    for thread in threads:
        thread.write(folder)


def write_children(folder):
    stream = Stream()
    tree = stream.tree("lead")
    tree.child("broken").call(0.03).end(outcome="failed")
    tree.child("stopped").call(0.01).end(outcome="cancelled")
    tree.child("small", description="Rename it").call(None, model="huge").end(costUSD=None)
    tree.child("large").call(None, model="huge", completionTokens=5000).end(costUSD=None)
    tree.child("cheap").call(None, model="big").end(costUSD=None)
    tree.child("retries").call(0.004).call(0.004).end()
    reader = tree.child("rereads")
    for n in range(3):
        reader.call(0.001, promptTokens=2000 + n).tool(argumentsLength=20)
    reader.end()
    editor = tree.child("edits")
    for n in range(3):
        editor.call(0.001, promptTokens=2000 + n).tool(argumentsLength=20)
        editor.tool("write_file", access="write")
    editor.end()
    tree.end(totalUSD=None)
    stream.write(folder / "events.jsonl")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    write_conversations(folder / "logs")
    write_children(folder / "logs")
    (folder / "prices.toml").write_text(PRICES + MORE_PRICES)
    return [folder / "logs", "--prices", folder / "prices.toml"]


@pytest.fixture(scope="module")
def opened(logs):
    with shp_trace.load(logs[0], prices=logs[2]) as run:
        yield run


@pytest.fixture(scope="module")
def found(opened):
    return opened.explain()


EXPECTED = {
    "large_starts": {"starts large": "0.041"},  # 10,000 at 0.1 and 20,000 at 2.
    "grown_context": {"grows": "0.0024"},  # 8,000 and 16,000 beyond the first 2,000, at 0.1.
    "expired_cache": {"pauses": "0.02"},  # 10,000 of the 11,000, at 2.
    "broken_cache": {"breaks": "0.036"},  # 9,000 at 4.
    "failed_children": {"broken": "0.03", "stopped": "0.01"},
    "repeated_calls": {"loops": "0.009", "retries": "0.004", "rereads": "0.002"},
    "small_tasks": {"Rename it": "0.0075"},
}


@pytest.mark.parametrize("name", DRIVERS)
def test_a_drivers_query_finds_the_guilty_alone_and_explain_adds_it_up(opened, found, name):
    rows = opened.query(name).to_pylist()
    amounts = {key: Decimal(usd) for key, usd in EXPECTED[name].items()}
    assert {row["title"] or row["agent"]: row["usd"] for row in rows} == amounts
    (driver,) = [each for each in found["drivers"] if each["query"] == name]
    assert (driver["usd"], driver["places"]) == (sum(amounts.values()), rows)


def test_a_place_is_the_line_of_the_call(opened):
    (row,) = opened.query("expired_cache").to_pylist()
    with open(row["file"]) as file:  # noqa: PTH123
        line = json.loads(file.readlines()[row["line"] - 1])
    assert line["message"]["id"] == "msg_pauses_1"


def test_each_list_adds_up_to_the_total_and_the_largest_is_first(found):
    for key in ("token_kinds", "models", "trees"):
        amounts = [row["usd"] for row in found[key]["rows"]]
        assert amounts == sorted(amounts, reverse=True)
        assert sum(amounts) + found[key]["more_usd"] == found["total_usd"]
    amounts = [driver["usd"] for driver in found["drivers"]]
    assert amounts == sorted(amounts, reverse=True)
    assert [row["title"] or row["name"] for row in found["trees"]["rows"][:2]] == ["lead", "breaks"]


@pytest.mark.parametrize("width", [30, 60, 80, 100, 200])
def test_every_driver_and_many_caveats_fit_one_screen(found, width):
    lines = list(explain_lines(found, ["Left out: " + "a long story " * 20] * 9, Screen(width)))
    assert len(lines) < 60
    assert max(map(cell_len, lines)) <= width
    assert "`summary` has" in lines[-1]


def test_the_command_prints_titles_queries_and_cures(run, ask, logs, found):
    text = run("explain", *logs).stdout
    assert all(f"query {name}" in text for name in DRIVERS)
    assert all(part in text for part in ("small: Rename it", "--as-model huge=big", "20 minutes"))
    assert "\x1b" not in text
    alone = ask("explain", *logs, "--trace", "pauses")
    assert [driver["query"] for driver in alone["drivers"]] == ["expired_cache"]
    assert alone.keys() == found.keys()


def test_where_there_is_nothing_to_say_nothing_is_said(run, tmp_path):
    path = one_call(Stream(), 2.5).write(tmp_path / "events.jsonl")
    text = run("explain", path).stdout
    assert text.startswith("$2.50 went on 1 model call.\n")
    assert "drove" not in text
    assert run("explain", path, "--until", "2001-01").stdout == "Nothing was spent.\n"


def test_the_samples_money_went_on_writing_first_prompts_to_the_cache(ask, samples):
    found = ask("explain", samples / "claude-code")
    assert sum(row["usd"] or 0 for row in found["token_kinds"]["rows"]) == Decimal("3.18897225")
    assert found["token_kinds"]["rows"][0]["cache_write_tokens"] == 475_263
    assert found["drivers"][0]["query"] == "large_starts"
