"""The words of one simple command: its outline, the command that it wraps, and the paths in it.

An outline keeps what a rule names and drops what a person typed: `git diff --no-index …`. The
outline of a command's first words is always the start of the command's own outline. So a rule whose
outline drops nothing gives the same verdict on an outline as on the whole command.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise

DROPPED, UNKNOWN = "…", "$…"
MAX_PLAIN_WORDS = 4
MAX_WRAPPERS = 16


class Computed(str):
    """A word whose value is settled at run time, as it was typed: `"$BRANCH"`, `*.py`."""


# Programs whose first plain word says what they do, and how many such words there are.
SUBCOMMANDS = dict.fromkeys(
    """apt apt-get brew bun bundle cargo composer conda deno dnf docker dotnet flutter gem git go
    gradle helm hg just kubectl make mvn npm npx pip pip3 pipx pnpm podman poetry rake rustup svn
    systemctl terraform tofu uv uvx yarn""".split(),
    1,
) | dict.fromkeys(["aws", "az", "gcloud", "gh", "glab"], 2)
# Such a word may follow the program's own options, as in `git -C app push`. There it cannot be told
# from an option's value, so only these are kept.
_VERBS = frozenset(
    """add am apply branch build checkout cherry-pick ci clean clone commit compose config cp create
    delete deploy describe destroy diff down drain edit exec fetch get grep init install kill list
    log login logs merge mv patch plan prune publish pull push rebase release remote remove reset
    restart restore revert rm rmi run scale show start stash status stop switch sync tag test
    uninstall up update upgrade worktree""".split()
)
_TAKES_TEXT = frozenset("echo printf export read say logger".split())
_TAKES_A_PATTERN = frozenset("grep egrep fgrep rg ag sed awk jq yq tr".split())
_TAKES_PATHS = frozenset(
    "cat cd cp less ln ls mkdir more mv pushd rm rmdir source stat tee touch wc".split()
)
_LONG_OPTIONS_WITH_ONE_DASH = frozenset("find go terraform tofu openssl xcodebuild".split())
# A program that runs the rest of its words: its options that take a value, and its own operands.
_WRAPPERS = {
    "sudo": ("-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --chdir", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C --unset --chdir", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "nice": ("-n --adjustment", 0),
    "stdbuf": ("-i -o -e", 0),
    "xargs": ("-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs", 0),
    "time": ("-f -o --format --output", 0),
    "exec": ("-a", 0),
    "flock": ("-w -E --timeout --conflict-exit-code", 1),
} | dict.fromkeys(["builtin", "command", "coproc", "nohup", "setsid"], ("", 0))

_PLAIN = re.compile(r"(?=.{1,24}$)[a-z][a-z_:-]*(?:\d{1,2}[a-z_:-]*)?", re.ASCII)
_OPTION = re.compile(r"--[A-Za-z][A-Za-z0-9-]{0,39}|--?|-[A-Za-z0-9]{1,4}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PYTHON = re.compile(r"python[\d.]*|py")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://\S+")
_PATH = re.compile(
    r"(?:~|\.\.?)?/[^\n]*|~|\.\.?|[A-Za-z]:[\\/][^\n]*"  # It starts as only a path does,
    r"|[\w.*][\w.*+@-]*/[\w.*+@/\[\]-]*"  # or has a folder,
    r"|[\w.*-]*\.[A-Za-z][A-Za-z0-9]{0,9}"  # or has an extension.
)
_BELOW_UNKNOWN = re.compile(r'(?s).*[$`].*?((?:/[\w.*+@-]+)+)"?')
_BEFORE_TEXT = re.compile(r"(?i)^(?:-a?m|--message|--title|--body)$|secret|token|passw|key$")


def name_of(program: str) -> str:
    """Give `git` for `/usr/bin/git` and `git.exe`."""
    return program.rpartition("/")[2].removesuffix(".exe")


def wrapped_at(words: Sequence[str]) -> int | None:
    """Give the place at which the command starts that `sudo`, `env` or the like would run."""
    name = name_of(words[0])
    if name not in _WRAPPERS or (name == "command" and {"-v", "-V"} & set(words[1:2])):
        return None
    valued, operands = _WRAPPERS[name]
    at = 1
    while at < len(words):
        word = words[at]
        if word.startswith("-"):
            bundled = "" if word.startswith("--") else f"-{word[-1]}"
            at += 2 if {word, bundled if len(word) < 4 else ""} & set(valued.split()) else 1
        elif _ASSIGNMENT.match(word):
            at += 1
        elif operands:
            at, operands = at + 1, operands - 1
        else:
            return at
    return None


def outline(words: Sequence[str]) -> str:
    """Give the program, its leading plain words and its option names, with `…` for values.

    `$…` stands for a word that is settled at run time.
    """
    kept: list[str] = []
    for _ in range(MAX_WRAPPERS):
        inner = wrapped_at(words)
        for word in _outlined(words[:inner]):
            if word not in (DROPPED, UNKNOWN) or kept[-1:] != [word]:
                kept.append(word)
        if inner is None:
            return " ".join(kept)
        words = words[inner:]
    return " ".join([*kept, UNKNOWN])


def whole(words: Sequence[str]) -> str:
    """Spell a command in one way, as a rule is: a known word is quoted only if it has to be."""
    return " ".join(_as_typed(w) if isinstance(w, Computed) else shlex.quote(w) for w in words)


def _as_typed(word: str) -> str:
    # Its first special character must not be the single quote, which marks a known word.
    return f'""{word}' if re.match(r"[\w@%+=:,./-]*'", word, re.ASCII) else word


def _outlined(words: Sequence[str]) -> Iterator[str]:
    name = name_of(words[0])
    yield UNKNOWN if isinstance(words[0], Computed) else shlex.quote(words[0])
    takes_values = name in _TAKES_TEXT or name in _TAKES_A_PATTERN or name in _TAKES_PATHS
    room = 0 if takes_values else MAX_PLAIN_WORDS
    seeks_verb = name in SUBCOMMANDS
    for at, word in enumerate(words[1:], 1):
        if isinstance(word, Computed):
            room = 0
            yield UNKNOWN
        elif word.startswith("-"):
            runs_a_module = at == 1 and word == "-m" and _PYTHON.fullmatch(name)
            room = 1 if runs_a_module else 0
            yield _option(word, name)
        elif (room and _PLAIN.fullmatch(word)) or (seeks_verb and word in _VERBS):
            room, seeks_verb = max(room - 1, 0), False
            yield word
        else:
            room = 0
            yield DROPPED


def _option(word: str, program: str) -> str:
    name, equals, _ = word.partition("=")
    is_long = program in _LONG_OPTIONS_WITH_ONE_DASH and _PLAIN.fullmatch(name[1:])
    if is_long or _OPTION.fullmatch(name):
        return f"{name}={DROPPED}" if equals else name
    return word[:2] + DROPPED if _OPTION.fullmatch(word[:2]) else DROPPED  # As in `-pSECRET`.


def is_url(word: str) -> bool:
    """Say whether a word is a URL, and nothing more."""
    return "://" in word and bool(_URL.fullmatch(word))


def places(words: Sequence[str]) -> Iterator[str]:
    """Give each argument that looks like a path or a URL. `"$DIR/.env"` gives `$…/.env`."""
    name = name_of(words[0])
    if name in _TAKES_TEXT:
        return
    pattern_is_next = name in _TAKES_A_PATTERN
    takes_files = pattern_is_next or name in _TAKES_PATHS
    for before, word in pairwise(words):
        is_operand = not word.startswith("-")
        if is_operand and pattern_is_next:
            pattern_is_next = False
            continue
        if takes_files and not before.startswith("-"):
            before = ""  # In `grep API_KEY .env`, it names no secret that follows.
        if isinstance(word, Computed) and re.search("[$`({'\"]", word):
            if takes_files and is_operand and (below := _BELOW_UNKNOWN.fullmatch(word)):
                yield UNKNOWN + below[1]
            continue
        if not is_operand or _ASSIGNMENT.match(word):
            before, _, word = word.partition("=")
            is_operand = False
        word = word.removeprefix("@")
        if not word or (_BEFORE_TEXT.search(before) and not word.startswith(("/", "~", "./"))):
            continue
        if is_url(word) or _PATH.fullmatch(word) or (is_operand and name in _TAKES_PATHS):
            yield word
