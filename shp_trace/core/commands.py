"""What a command line touches, by the grammar of bash.

Whatever cannot be known from the text is an access with no resource, so that no check takes it for
harmless: a program named by a variable, a script piped to a shell, a line that does not parse or is
past a limit.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from shp_trace.core import outlines
from shp_trace.core.outlines import Computed
from shp_trace.core.resources import Access, is_anchored, path_in, plain_url

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_COMMAND_CHARS = 1_000_000
MAX_NESTING = 150
MAX_ACCESSES = 2_000
UNREADABLE = Access("shell", None, outlines.UNKNOWN)

_SHELLS = frozenset("sh bash zsh dash ksh ash".split())
# These run text of theirs as commands, in a grammar or from a place that we do not follow.
_OTHER_SHELLS = frozenset("pwsh powershell cmd fish csh tcsh nu su watch trap".split())
_ONLY_WORDS = re.compile(r"[\w./-]+(?: +[\w@%+=:,./-]+)*", re.ASCII)
_SOMEWHERE = f"{outlines.UNKNOWN}/"
_KEYWORDS = frozenset("if then else elif fi for while until do done case esac select".split())
_OWN_FOLDER = ("subshell", "command_substitution", "process_substitution")
_COMMANDS = ("command", "declaration_command", "unset_command")
_CHAINS = ("list", "pipeline", "negated_command")
_NOT_A_FILE = re.compile(r"/dev/(?:null|stdin|stdout|stderr|tty|fd/\d+)")
_EXPANDS = re.compile(r"[*?]|\[.*\]|\{.*(?:,|\.\.).*\}")


def in_line(line: str, folder: str | None = None) -> tuple[Access, ...]:
    """Give the accesses of a command line, in order. Relative paths start at `folder`."""
    if len(line) > MAX_COMMAND_CHARS:
        return (UNREADABLE,)
    return _placed(_parsed(line), folder)


def in_words(words: Sequence[str], folder: str | None = None) -> tuple[Access, ...]:
    """Give the accesses of a program that is started with these words, and with no shell."""
    walk = _Walk()
    walk.run(words, 0)
    return _placed(walk.result(), folder)


def script_of(words: Sequence[str]) -> str | None:
    """Give the SCRIPT of `sh -c SCRIPT`, if that is what the words are."""
    if not words or outlines.name_of(words[0]) not in _SHELLS:
        return None
    asked, skip = False, False
    for word in words[1:]:
        if skip:
            skip = False
        elif word.startswith(("-", "+")):
            short = not word.startswith("--")
            asked, skip = asked or (short and "c" in word), short and word.endswith(("o", "O"))
        else:
            return word if asked else None
    return None


def _placed(found: tuple[Access, ...], folder: str | None) -> tuple[Access, ...]:
    if not folder:
        return found
    return tuple(
        Access(one.access, path_in(folder, one.resource), one.command, one.whole)
        if one.access != "shell" and one.resource and not outlines.is_url(one.resource)
        else one
        for one in found
    )


@lru_cache(maxsize=20_000)
def _parsed(line: str) -> tuple[Access, ...]:
    walk = _Walk()
    walk.script(line, 0)
    return walk.result()


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class _Walk:
    """Gathers accesses, and follows `cd`. The folder is None once it cannot be known."""

    def __init__(self) -> None:
        self._found: list[Access] = []
        self._folder: str | None = ""
        self._last: Access = UNREADABLE

    def result(self) -> tuple[Access, ...]:
        found = tuple(dict.fromkeys(self._found))
        return found if len(found) <= MAX_ACCESSES else (*found[:MAX_ACCESSES], UNREADABLE)

    def script(self, text: str, depth: int) -> None:
        if _ONLY_WORDS.fullmatch(text) and (words := text.split())[0] not in _KEYWORDS:
            self.run(words, depth)  # Many lines have no syntax at all.
            return
        from tree_sitter import Parser

        root = Parser(_bash()).parse(text.encode(errors="replace")).root_node
        self._visit(root, depth)
        if root.has_error:
            self._found.append(UNREADABLE)

    def _visit(self, node: Node, depth: int, more: Sequence[Node] = ()) -> None:
        """`more` are words of the node's last command, which the grammar hangs on a redirect."""
        kind, folder = node.type, self._folder
        if depth > MAX_NESTING:
            self._found.append(UNREADABLE)
        elif kind in _COMMANDS:
            self._command(node, depth + 1, more)
        elif kind == "redirected_statement":
            self._redirected(node, depth + 1)
        elif kind == "file_redirect":
            self._redirect(node, depth + 1)
        else:
            if kind == "heredoc_redirect" and _hides_a_command(node):
                self._found.append(UNREADABLE)
            children = node.named_children
            for child in children:
                if child.child_count:
                    last = kind in _CHAINS and child is children[-1]
                    before, after = self._folder, child.next_sibling
                    self._visit(child, depth + 1, more if last else ())
                    if after and after.type == "&":  # It ran in a shell of its own.
                        self._folder = before
            if kind in _OWN_FOLDER:
                self._folder = folder

    def _command(self, node: Node, depth: int, more: Sequence[Node]) -> None:
        children = node.named_children if node.type == "command" else node.children
        parts = [
            child
            for child in children
            if not child.type.endswith("_redirect")
            and (child.type != "variable_assignment" or node.type != "command")
        ]
        self.run(_words([*parts, *more]), depth)
        own = self._last
        for child in children:
            if child.named_child_count:
                self._visit(child, depth)
                self._last = own

    def _redirected(self, node: Node, depth: int) -> None:
        body, before = node.child_by_field_name("body"), self._folder
        redirects = [child for child in node.named_children if child != body]
        more = [word for one in redirects for word in _words_after(one)]
        self._last = Access("shell")
        if body:
            self._visit(body, depth, more)
        after = self._folder
        opened_in = self._folder = after if body and body.type in _CHAINS else before
        for redirect in redirects:
            self._visit(redirect, depth)
        if self._folder == opened_in:
            self._folder = after

    def _redirect(self, node: Node, depth: int) -> None:
        targets = node.children_by_field_name("destination")
        operator = next((child.type for child in node.children if not child.is_named), "")
        if targets and targets[0].type != "process_substitution":
            target = _word(targets[0])
            copies = operator.endswith(("&", "-")) and (target.isdigit() or target == "-")
            if not copies and not _NOT_A_FILE.fullmatch(target):
                path = None if isinstance(target, Computed) else self._path(target)
                access = "write" if ">" in operator else "read"
                self._found.append(self._last._replace(access=access, resource=path))
        for child in targets:
            if child.named_child_count:
                self._visit(child, depth)

    def run(self, words: Sequence[str], depth: int) -> None:
        """Note one simple command, and each that it runs in turn."""
        if not words or depth > MAX_NESTING:
            self._found += [UNREADABLE] if words else []
            return
        program = None if isinstance(words[0], Computed) else words[0]
        own = self._last = Access("shell", program, outlines.outline(words), outlines.whole(words))
        self._found.append(own)
        name, inner = outlines.name_of(words[0]), outlines.wrapped_at(words)
        deeper = depth + MAX_NESTING // outlines.MAX_WRAPPERS
        if _takes_a_line(name, words, inner):
            self._found.append(UNREADABLE)
        elif inner is not None:
            folder = self._folder
            if moves := _moves(name, words[:inner]):
                self._folder = None
            self.run([*words[inner:], *[Computed("$@")] * (name == "xargs")], deeper)
            self._folder = folder if moves else self._folder
        elif name == "eval" or script_of(words) is not None:
            self._nested(words[1:] if name == "eval" else [script_of(words) or ""], deeper)
        else:
            self._arguments(words, own)
            self._effects(name, words, deeper)

    def _nested(self, texts: Sequence[str], depth: int) -> None:
        folder = self._folder
        if any(isinstance(text, Computed) for text in texts):
            self._found.append(UNREADABLE)
            texts = [re.sub(r'(?s)^"(.*)"$', r"\1", text) for text in texts]
        self.script(" ".join(texts), depth)
        self._folder = folder

    def _arguments(self, words: Sequence[str], own: Access) -> None:
        for word in outlines.places(words):
            resource = plain_url(word) if outlines.is_url(word) else self._named(word)
            if resource and not _NOT_A_FILE.fullmatch(resource):
                self._found.append(Access("argument", resource, own.command, own.whole))

    def _effects(self, name: str, words: Sequence[str], depth: int) -> None:
        operands = [word for word in words[1:] if not word.startswith("-")]
        if name in ("cd", "pushd", "popd"):
            to = operands[0] if operands else "~" if list(words) == ["cd"] else Computed()
            self._folder = None if isinstance(to, Computed) else self._path(to)
        elif name in _SHELLS and (not operands or "-s" in words) and "--version" not in words:
            self._found.append(UNREADABLE)  # Its commands come from its input.
        elif name.lower().rpartition("\\")[2] in _OTHER_SHELLS and "--version" not in words:
            self._found.append(UNREADABLE)
        elif name == "find":
            inner: list[str] | None = None
            for word in words:
                if inner is None:
                    inner = [] if word in ("-exec", "-execdir", "-ok", "-okdir") else None
                elif word in (";", "+"):
                    self.run(inner, depth)
                    inner = None
                else:
                    inner.append(Computed(word) if "{}" in word else word)

    def _path(self, path: str) -> str | None:
        known = self._folder is not None or is_anchored(path)
        return path_in(self._folder, path) if known else None

    def _named(self, path: str) -> str | None:
        """Where the folder is not known, a deny such as `**/.env` can still match the rest."""
        if not path.startswith(_SOMEWHERE) and (known := self._path(path)):
            return known
        rest = path_in(None, path.removeprefix(_SOMEWHERE))
        return _SOMEWHERE + re.sub(r"^(?:\.\./)+", "", rest) if rest.strip("./") else None


def _takes_a_line(name: str, words: Sequence[str], inner: int | None) -> bool:
    """Say whether a wrapper is given its command as one text."""
    if name == "flock":
        return bool({"-c", "--command"} & set(words[:inner]))
    return name == "env" and any(re.match("-[a-z]*S|--split", word) for word in words[:inner])


def _moves(name: str, options: Sequence[str]) -> bool:
    """Say whether a wrapper starts its command in another folder."""
    short = {"env": "-C", "sudo": "-D"}.get(name)
    return short is not None and any(word.startswith((short, "--chdir")) for word in options)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _hides_a_command(heredoc: Node) -> bool:
    """Bash runs backticks in a here-document with a bare delimiter. The grammar skips them."""
    texts = {child.type: _text(child) for child in heredoc.named_children}
    is_bare = not re.search(r"""['"\\]""", texts.get("heredoc_start", ""))
    return is_bare and bool(re.search(r"(?<!\\)`", texts.get("heredoc_body", "")))


def _words_after(redirect: Node) -> list[Node]:
    return (
        redirect.children_by_field_name("destination")[1:]
        or redirect.children_by_field_name("argument")
        or []
    )


def _words(nodes: Sequence[Node]) -> list[str]:
    words: list[str] = []
    for at, node in enumerate(nodes):
        word = _word(node)
        # The grammar splits a word at a backslash and line end, where bash joins it.
        before = nodes[at - 1]
        if at and node.start_byte - before.end_byte == 2 and node.start_point[1] == 0:
            joined = words.pop()
            known = not isinstance(joined, Computed) and not isinstance(word, Computed)
            word = joined + word if known else Computed(joined + word)
        words.append(word)
    return words


def _word(node: Node) -> str:
    """Give a word's value without its quotes, or its text as `Computed`."""
    kind, text = node.type, _text(node)
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string" and "\\" not in text:
        return text[2:-1]
    if home := re.fullmatch(r'("?)\$(?:HOME|\{HOME\})"?(/[\w./-]*)?"?', text):
        return f"~{home[2] or ''}"
    if kind == "string" and all(part.type == "string_content" for part in node.named_children):
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", text[1:-1])
    if kind == "command_name" and node.named_child_count == 1:
        return _word(node.named_children[0])
    if kind in ("concatenation", "variable_assignment"):
        parts = [_word(part) for part in node.children]
        bare = "".join(_text(part) for part in node.children if part.type == "word")
        known = not _expands(bare) and not any(isinstance(part, Computed) for part in parts)
        return "".join(parts) if known else Computed(text)
    if node.child_count or kind == "ansi_c_string" or _expands(text):
        return Computed(text)
    return re.sub(r"(?s)\\(.)", r"\1", text) if "\\" in text else text


def _expands(bare: str) -> bool:
    return len(bare) > 4096 or bool(_EXPANDS.search(re.sub(r"(?s)\\.", "", bare)))
