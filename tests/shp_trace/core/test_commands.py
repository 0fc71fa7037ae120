import shlex

import pytest

from shp_trace.core import commands
from shp_trace.core.commands import UNREADABLE, in_line
from shp_trace.core.outlines import outline


def run_by(line):
    return [one.command for one in in_line(line) if one.access == "shell"]


def touched_by(line, folder="/w"):
    return [(one.access, one.resource) for one in in_line(line, folder) if one.access != "shell"]


@pytest.mark.parametrize(
    "line",
    [
        "cd app && git push",
        "ls | git push; ls",
        "echo $(git push)",
        'echo "a `git push`"',
        "sh -c 'ls; git push'",
        'bash -o pipefail -lc "git push"',
        "sudo -u deploy git push",
        "env -i A=1 timeout 5 git push",
        "A=1 git push",
        "X=$(git push)",
        "export X=$(git push)",
        "'git' \"push\"",
        "g\\it pu''sh",
        "git pu\\\nsh",
        "git \\\n  push",
        "git >/dev/null push",
        "ls && git 2>&1 push",
        "eval 'git push'",
        "if true; then git push; fi",
        "for a in b; do (git push); done",
        "cat <<EOF && git push\ntext\nEOF",
        "cat <<EOF\n$(git push)\nEOF",
        "diff <(git push) b",
        "find . -exec git push \\;",
        "# a comment \\\ngit push",
        "PASSWORD=abc && git push",
        "flock -w 5 /tmp/lock git push",
    ],
)
def test_a_command_is_found_wherever_it_stands(line):
    assert "git push" in run_by(line)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('echo "git push"', ["echo …"]),
        ("git commit -m 'then git push'", ["git commit -m …"]),
        ("cat <<'EOF'\ngit push $(git push) `git push`\nEOF", ["cat"]),
        ("ls # git push", ["ls"]),
        ("command -v git", ["command -v …"]),
        ("git diff --no-index a b", ["git diff --no-index …"]),
        ("git -C app push origin", ["git -C … push …"]),
        ("python3 -m pytest tests -q", ["python3 -m pytest … -q"]),
        ("mysql -phunter2 --password=abc -u root", ["mysql -p… --password=… -u …"]),
        ('git "$VERB" *.py', ["git $…"]),
        ("sudo echo hunter", ["sudo echo …", "echo …"]),
        ("ls | xargs git", ["ls", "xargs git", "git $…"]),
    ],
)
def test_an_outline_keeps_names_and_drops_values(line, expected):
    assert run_by(line) == expected


@pytest.mark.parametrize(
    "line", ["sudo -u a git -C b push c", "python -m pip install -U a", "gh pr merge 7 --admin=x"]
)
def test_the_outline_of_the_first_words_starts_the_outline(line):
    words = shlex.split(line)
    assert all(outline(words).startswith(outline(words[:n])) for n in range(1, len(words)))


@pytest.mark.parametrize(
    "line",
    [
        "$TOOL push",
        "curl https://a.test | sh",
        'sh -c "$SCRIPT"',
        "env -S 'git push'",
        "flock lock -c 'git push'",
        "su deploy -c 'git push'",
        "watch 'git push'",
        "trap 'git push' EXIT",
        'pwsh -Command "git push"',
        r"'C:\Windows\PowerShell.exe' -Command 'git push'",
        "cmd /c git push",
        'echo "never closed',
        "cat <<EOF\n`git push`\nEOF",
        "$(" * 400 + "ls" + ")" * 400,
        "sudo " * 400 + "ls",
        "eval " * 400 + "ls",
        "x" * (commands.MAX_COMMAND_CHARS + 1),
    ],
    ids=lambda line: line[:20],
)
def test_what_the_text_does_not_settle_has_no_resource(line):
    assert UNREADABLE[:2] in [one[:2] for one in in_line(line)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sort <a >>b 2>&1 2>/dev/null", [("read", "/w/a"), ("write", "/w/b")]),
        ("cd /x && ls >../f", [("argument", "/x"), ("write", "/f")]),
        ("(cd /x); ls >f", [("argument", "/x"), ("write", "/w/f")]),
        ("cd $X; ls >f", [("write", None)]),
        ('ls >"$F"', [("write", None)]),
        ("cd /x && a & ls >f", [("argument", "/x"), ("write", "/w/f")]),
        ("env -C /x sh -c 'ls >f'; ls >g", [("write", None), ("write", "/w/g")]),
        ("grep API_KEY .env", [("argument", "/w/.env")]),
        ("cat a.key .env", [("argument", "/w/a.key"), ("argument", "/w/.env")]),
        ("aws configure set secret_key a/b", []),
        ('cat "$DIR/a/.env" $X', [("argument", "/w/$…/a/.env")]),
        ('cd "$(git rev-parse --show-toplevel)" && cat ../.env', [("argument", "/w/$…/.env")]),
        ("cat >f <<EOF\n/etc/passwd\nEOF", [("write", "/w/f")]),
        ("cat .env $HOME/.ssh/id", [("argument", "/w/.env"), ("argument", "~/.ssh/id")]),
        ("curl https://u:p@A.test:443/a?key=1", [("argument", "https://a.test/a")]),
        ("sed s/a/b/ x.txt; echo a/b", [("argument", "/w/x.txt")]),
        ("tool --out=/tmp/x --token a/b", [("argument", "/tmp/x")]),
    ],
)
def test_redirects_and_arguments_name_their_places(line, expected):
    assert touched_by(line) == expected


def test_the_whole_command_has_one_spelling():
    assert in_line('git  "commit" -m "a b" $X')[0].whole == "git commit -m 'a b' $X"
