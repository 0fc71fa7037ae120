"""The built-in tools by name."""

from functools import cache

from dispatcher.capability.names import BUILT_IN
from dispatcher.tools import command, fetch, files, search
from dispatcher.tools.tool import BuiltIn, Tool

_CLASSES: dict[str, type[BuiltIn]] = {
    "read_file": files.ReadFile,
    "list_directory": search.ListDirectory,
    "glob_files": search.GlobFiles,
    "grep_files": search.GrepFiles,
    "write_file": files.WriteFile,
    "edit_file": files.EditFile,
    "create_directory": files.CreateDirectory,
    "run_command": command.RunCommand,
    "fetch_url": fetch.FetchUrl,
}


@cache
def built_in(name: str) -> Tool:
    """Give one of the tools in `BUILT_IN`."""
    return _CLASSES[name].as_tool(name, BUILT_IN[name])
