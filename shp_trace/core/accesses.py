"""What each program's tools touch: one table for each program, from a tool to its accesses."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shp_trace.core import commands
from shp_trace.core.resources import Access, path_in, plain_url

__all__ = ["PROGRAMS", "Access", "accesses_of"]

Arguments = Mapping[str, Any]
Finder = Callable[[Arguments, str | None], Sequence[Access]]

_TEXT = "input"  # The name given to arguments that are one text, and no object.
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)
_SCRIPTED = re.compile(r"\btools\.(\w+)\(\s*")
_FOLDERS = "workingDirectory workdir dir_path directory cwd"
# OpenCode names an MCP tool SERVER_TOOL, with no mark. These only look like one.
_OPENCODES_OWN = """apply_patch plan_enter plan_exit lsp_diagnostics lsp_hover list_mcp_resources
    list_mcp_resource_templates read_mcp_resource""".split()


def accesses_of(
    program: str | None, tool: str, arguments: object, folder: str | None = None
) -> tuple[Access, ...]:
    """Give what a call touched, first things first. Nothing in the result is redacted yet.

    `program` is one of `PROGRAMS`; any other has the names that are common among frameworks.
    `arguments` is a mapping, JSON text, the tool's one text, or None where none were recorded:
    a tool that is known to touch something then gives an access with no resource. Relative paths
    start at `folder`, and stay relative without one.
    """
    if tool.startswith("mcp__"):
        return (Access("mcp", tool.removeprefix("mcp__").replace("__", "/", 1)),)
    if program == "gemini" and tool.startswith("mcp_"):
        return (Access("mcp", tool.removeprefix("mcp_").replace("_", "/", 1)),)
    if program == "opencode" and "_" in tool.strip("_") and tool not in _OPENCODES_OWN:
        return (Access("mcp", tool.replace("_", "/", 1)),)
    table = PROGRAMS.get(program or "")
    finder = table.get(tool) if table else _COMMON.get(re.sub("[^a-z]", "", tool.lower()))
    return tuple(finder(_decoded(arguments), folder)) if finder else ()


def _decoded(arguments: object) -> Arguments:
    if isinstance(arguments, str):
        try:
            decoded = json.loads(arguments) if arguments.lstrip()[:1] in ("{", '"') else arguments
        except (ValueError, RecursionError):
            decoded = None if arguments.lstrip().startswith('{"') else arguments  # It was cut.
        arguments = {_TEXT: decoded} if isinstance(decoded, str) else decoded
    if not isinstance(arguments, Mapping):
        return {_TEXT: None}
    # Some instrumentations record a call as Python made it.
    inner = arguments.get("kwargs")
    return inner if isinstance(inner, Mapping) and inner else arguments


def _first(arguments: Arguments, names: str) -> Any:
    return next((arguments[name] for name in names.split() if arguments.get(name)), None)


def _file(names: str, *accesses: str) -> Finder:
    def find(arguments: Arguments, folder: str | None) -> list[Access]:
        given = _first(arguments, names)
        return [
            Access(access, path_in(folder, path) if isinstance(path, str) else None)
            for path in (given if isinstance(given, list) else [given])
            for access in accesses
        ]

    return find


def _search(names: str, pattern: str = "") -> Finder:
    """A search reads a folder: by default the working one, or that with which its glob starts."""

    def find(arguments: Arguments, folder: str | None) -> list[Access]:
        path, glob = _first(arguments, names) or ".", arguments.get(pattern)
        if _TEXT in arguments or not isinstance(path, str):
            return [Access("read")]
        start = re.split(r"[*?\[{]", glob)[0] if isinstance(glob, str) else ""
        return [Access("read", path_in(path_in(folder, path), start[: start.rfind("/") + 1]))]

    return find


def _shell(names: str) -> Finder:
    def find(arguments: Arguments, folder: str | None) -> Sequence[Access]:
        given, place = _first(arguments, names), _first(arguments, _FOLDERS)
        folder = path_in(folder, place) if isinstance(place, str) else folder
        if isinstance(given, list) and "commands" in arguments:
            given = "\n".join(map(str, given))
        elif isinstance(given, list) and all(isinstance(word, str) for word in given):
            # The shell in `["bash", "-lc", LINE]` is the program's choice, and not the agent's.
            if (script := commands.script_of(given)) is None:
                return commands.in_words(given, folder)
            given = script
        return commands.in_line(given, folder) if isinstance(given, str) else [Access("shell")]

    return find


def _url(names: str) -> Finder:
    def find(arguments: Arguments, folder: str | None) -> list[Access]:
        given = _first(arguments, names)
        return [Access("url", plain_url(given) if isinstance(given, str) else None)]

    return find


def _urls_in_prompt(arguments: Arguments, folder: str | None) -> list[Access]:
    urls = re.findall(r"https?://[^\s<>\"']+", str(_first(arguments, "url prompt")))
    return [Access("url", plain_url(url.rstrip(".,;:)"))) for url in urls] or [Access("url")]


def _patch(arguments: Arguments, folder: str | None) -> list[Access]:
    paths = _PATCHED.findall(str(_first(arguments, f"patchText patch {_TEXT}")))
    return [Access("write", path_in(folder, path)) for path in paths] or [Access("write")]


def _editor(arguments: Arguments, folder: str | None) -> Sequence[Access]:
    return _file("path", "read" if arguments.get("command") == "view" else "write")(
        arguments, folder
    )


def _script(arguments: Arguments, folder: str | None) -> list[Access]:
    """Codex calls its tools from JavaScript. Only arguments that are written as JSON are known."""
    code, found = str(_first(arguments, f"{_TEXT} code")), list[Access]()
    for call in _SCRIPTED.finditer(code):
        try:
            given, end = json.JSONDecoder().raw_decode(code, call.end())
        except (ValueError, RecursionError):
            given, end = None, 0
        if call[1] != "exec":
            is_whole = code[end : end + 80].lstrip().startswith(")")
            found += accesses_of("codex", call[1], given if is_whole else None, folder)
    return found


def _unreadable(arguments: Arguments, folder: str | None) -> list[Access]:
    return [Access("shell")]


def _each(tools: str, finder: Finder) -> dict[str, Finder]:
    return dict.fromkeys(tools.split(), finder)


_SHELLPILOT = {
    "read_file": _file("path", "read"),
    "glob_files": _search("path", "pattern"),
    "edit_file": _file("path", "write", "read"),
    "run_command": _shell("command"),
    "fetch_url": _url("url"),
    **_each("list_directory grep_files", _search("path")),
    **_each("write_file create_directory", _file("path", "write")),
}
PROGRAMS: dict[str, dict[str, Finder]] = {
    "shp-trace": _SHELLPILOT,
    "shellpilot": _SHELLPILOT,
    "claude-code": {
        "Glob": _search("path", "pattern"),
        "WebFetch": _url("url"),
        "PowerShell": _unreadable,
        **_each("Bash Monitor", _shell("command")),
        **_each("Read NotebookRead", _file("file_path notebook_path", "read")),
        **_each("Grep LS", _search("path")),
        **_each("Write Edit MultiEdit NotebookEdit", _file("file_path notebook_path", "write")),
    },
    "codex": {
        "exec": _script,
        "apply_patch": _patch,
        **_each("exec_command shell shell_command local_shell", _shell("cmd command")),
        **_each("view_image read_file", _file("path file_path", "read")),
        **_each("list_dir grep_files", _search("dir_path path")),
    },
    "opencode": {
        "read": _file("filePath", "read"),
        "glob": _search("path", "pattern"),
        "bash": _shell("command"),
        "webfetch": _url("url"),
        **_each("grep list", _search("path")),
        **_each("write edit multiedit", _file("filePath", "write")),
        **_each("patch apply_patch", _patch),
    },
    "gemini": {
        "read_file": _file("file_path absolute_path", "read"),
        "read_many_files": _file("include paths", "read"),
        "glob": _search("dir_path path", "pattern"),
        "run_shell_command": _shell("command"),
        "web_fetch": _urls_in_prompt,
        **_each("list_directory grep_search search_file_content", _search("dir_path path")),
        **_each("write_file replace", _file("file_path", "write")),
    },
}

# By a tool's name in lower case, with letters only.
_PATHS = f"file_path filePath path filename file_name file notebook_path {_TEXT}"
_COMMON = {
    **_each("read readfile fileread filereadtool readtextfile viewfile", _file(_PATHS, "read")),
    **_each(
        "write writefile filewrite filewritertool createfile savefile appendfile edit editfile "
        "multiedit notebookedit deletefile filedelete createdirectory",
        _file(_PATHS, "write"),
    ),
    **_each("ls listdir listdirectory listfiles grep grepfiles", _search(f"path {_FOLDERS}")),
    **_each("glob globfiles", _search(f"path {_FOLDERS}", "pattern")),
    **_each(
        "bash shell terminal runcommand runshell runshellcommand shellcommand execcommand "
        "executecommand executebash localshell",
        _shell(f"command cmd commands {_TEXT}"),
    ),
    **_each(
        "fetch fetchurl fetchpage webfetch httpget httprequest requestsget visitwebpage "
        "loadwebpage openurl",
        _url(f"url uri {_TEXT}"),
    ),
    **_each("strreplaceeditor strreplacebasededittool", _editor),
    "applypatch": _patch,
}
