"""Tables fit the screen, round their dollars, and say what they leave out."""

import os
import subprocess
import sys
from decimal import Decimal

import pytest
from rich.cells import cell_len

from shp_trace.output.amounts import amount
from shp_trace.output.screen import Screen
from shp_trace.output.table import table_lines
from tests.support.streams import Stream, one_call


@pytest.mark.parametrize(
    ("usd", "certainty", "text"),
    [
        ("3.18897225", "exact", "$3.19"),
        ("1234.5", "at_least", "≥ $1,234.50"),
        ("0.04425", "at_most", "≤ $0.04425"),
        ("0.91735935", "estimate", "≈ $0.91736"),
        ("0.999999", None, "$1.00"),
        ("0.000000081", None, "$0.000000081"),
        ("-2.345", None, "-$2.35"),
        ("0E-9", "exact", "$0.00"),
        ("0", "unknown", "unknown"),
    ],
)
def test_dollars_are_cents_from_one_up_and_never_round_to_nothing(usd, certainty, text):
    assert amount(Decimal(usd), certainty) == text


@pytest.mark.parametrize("width", [30, 60, 100])
def test_a_table_fits_and_loses_no_letter_or_digit(width):
    row = {"name": "界" * 90, "path": "q" * 150, "usd": Decimal("12345.678"), "calls": 10**9}
    lines = list(table_lines(list(row), [row], Screen(width)))
    assert max(map(cell_len, lines)) <= width
    text = "\n".join(lines)
    assert (text.count("界"), text.count("q")) == (90, 150)
    assert "$12,345.68" in text
    assert "1,000,000,000" in text


def test_neither_a_cell_nor_a_heading_is_markup():
    text = "[bold]a[/] [/x] :smile: [link=http://x.test]b"
    assert list(table_lines([text], [{text: text}], Screen())) == [text, text]


def test_a_long_table_goes_out_in_pages_with_one_total():
    rows = [{"n": f"row{n}"} for n in range(1001)]
    lines = list(table_lines(["n"], rows, Screen(most_rows=None), total={"n": "Total"}))
    assert [line for line in lines if line not in ("", "n")] == [*(r["n"] for r in rows), "Total"]


def test_long_lists_are_shortened_and_all_shows_the_rest(run, tmp_path):
    stream = Stream()
    for n in range(22):
        one_call(stream, 1, f"early{n}")
    tree = stream.tree()
    for n in range(60):
        tree.child(f"late{n:02}").call(n / 1000).end()
        tree.refuse(f"no{n}")
    path = stream.write(tmp_path / "e.jsonl")
    spent = run("spend", path).stdout
    assert "… and 32 cheaper rows: --all" in spent
    assert "$23.77" in spent
    assert run("spend", path, "--all").stdout.count("late") == 60
    drawn = run("tree", path).stdout
    assert all(text in drawn for text in ("3 earlier trees", "71 cheaper agents", "late59"))
    assert "10 later refusals" in run("refusals", path).stdout


def printed_on_a_terminal(words, columns, **env):
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
    subprocess.run([sys.executable, "-m", "shp_trace", *words], stdout=theirs, env=env, check=True)
    text = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    return text


def test_a_terminal_gets_its_own_width_and_colour_and_a_pipe_none(run, tmp_path, monkeypatch):
    path = one_call(Stream(), agent="word " * 30).write(tmp_path / "e.jsonl")
    assert "\x1b[32mcompleted" in printed_on_a_terminal(["tree", path], 80)
    plain = printed_on_a_terminal(["spend", path], 70, NO_COLOR="1")
    assert max(map(len, plain.splitlines())) == 70
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert max(map(len, run("spend", path).stdout.splitlines())) == 100


@pytest.mark.parametrize("module", ["rich.table", "shp_trace.readers.traces.dialects"])
def test_json_of_a_stream_does_not_load_what_it_has_no_use_for(tmp_path, module):
    path = one_call(Stream()).write(tmp_path / "e.jsonl")
    code = (
        "import sys; from shp_trace.cli.main import cli; "
        f"cli(sys.argv[1:], standalone_mode=False); assert {module!r} not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, "spend", path, "--format", "json"], check=True)
