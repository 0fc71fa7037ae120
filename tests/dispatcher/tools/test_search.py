import os

import pytest

from dispatcher.tools import search
from tests.support.gated import TOKEN, error

RULES = ["Read(**)", "!Read(**/.env)", "!Read(vault)"]


@pytest.fixture(autouse=True)
def project(bench):
    hidden = [".env", "src/.env", "vault/hidden.py", "../outside/hidden.py"]
    bench.write(dict.fromkeys(hidden, "needle hidden\n"))
    bench.write({"a.py": "hay\nneedle one\n", "src/b.py": "needle two\r\n", "src/c.md": "needle\n"})
    if os.name != "nt":
        (bench.folder / "out").symlink_to("../outside")
        (bench.folder / "out.py").symlink_to("../outside/hidden.py")
        (bench.folder / "env.py").symlink_to(".env")


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("list_directory", {}, ["a.py", "src/"]),
        ("list_directory", {"path": "src"}, ["b.py", "c.md"]),
        ("glob_files", {"pattern": "**"}, ["a.py", "src/b.py", "src/c.md"]),
        ("glob_files", {"pattern": "./*.py"}, ["a.py"]),
        ("glob_files", {"pattern": "*.py", "path": "src"}, ["src/b.py"]),
        ("glob_files", {"pattern": "../outside/*"}, ["[Nothing found.]"]),
        ("grep_files", {"pattern": r"needle \w+$"}, ["a.py:2:needle one", "src/b.py:1:needle two"]),
        ("grep_files", {"pattern": "needle", "include": "*.md"}, ["src/c.md:1:needle"]),
        ("grep_files", {"pattern": "^hay", "path": "a.py"}, ["a.py:1:hay"]),
        ("grep_files", {"pattern": "hidden"}, ["[Nothing found.]"]),
    ],
)
def test_searches_show_all_that_read_allows_and_nothing_else(bench, tool, arguments, expected):
    assert bench.call(tool, arguments, rules=RULES).split("\n") == expected


def test_a_list_that_is_cut_says_so(bench):
    text = bench.call("glob_files", {"pattern": "**", "maxResult": 2}, rules=RULES)
    assert text == "a.py\nsrc/b.py\n[There are more than these 2.]"


def test_files_that_were_not_searched_are_counted(bench):
    bench.write({"src/image": b"\0needle"})
    text = bench.call("grep_files", {"pattern": "needle", "path": "src"}, rules=RULES)
    assert text.endswith("unreadable: 1.]")


def test_a_pattern_cannot_test_guesses_at_a_secret(bench):
    bench.write({"config": f"token: {TOKEN}\n"})
    assert bench.call("grep_files", {"pattern": TOKEN[:6]}) == "[Nothing found.]"
    found = bench.call("grep_files", {"pattern": "token:"})
    assert found == "config:1:token: [redacted:github-token]"


def test_a_bad_pattern_is_explained(bench):
    assert "not a regular expression" in error(bench.call("grep_files", {"pattern": "("}))


def test_a_pattern_that_would_backtrack_without_end_is_just_answered(bench):
    bench.write({"f": "a" * 200 + "!"})
    assert bench.call("grep_files", {"pattern": "(a|aa)+$", "path": "f"}) == "[Nothing found.]"


@pytest.mark.parametrize(
    "pattern",
    ["(((a{999}){999}){999}){999}", "(?R)", r"(a)\1", "(?=a)", r"\pL{999}" * 99, "a" * 5000],
    ids="repeats recursion back-reference look-ahead large long".split(),
)
def test_a_pattern_that_needs_unbounded_memory_fails_that_call_alone(bench, pattern):
    assert error(bench.call("grep_files", {"pattern": pattern})).startswith("The pattern is")


def test_a_search_that_would_take_too_long_says_so(bench, monkeypatch):
    monkeypatch.setattr(search, "MAX_MATCH_STEPS", 1000)
    bench.write({"f": "é needle\n" * 500 + "a" * 999})
    lines = bench.call("grep_files", {"pattern": "needle", "path": "f", "maxResult": 999})
    assert lines.count("é needle") == 500
    assert "ran out of time" in lines


def test_whether_a_line_is_shown_never_depends_on_a_secret(bench):
    bench.write({"f": f"key {TOKEN}"})
    right, wrong = (f"{guess}|redacted" for guess in (TOKEN[:6], "ghp_zz"))
    shown = [bench.call("grep_files", {"pattern": pattern}) for pattern in (right, wrong)]
    assert shown == ["f:1:key [redacted:github-token]"] * 2
