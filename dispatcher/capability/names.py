"""The names of the built-in tools, and the grants and rules that go with each."""

from collections.abc import Collection

# Each built-in tool, and the `reach:` grant that it needs beside its own `tool:` grant.
BUILT_IN = {
    "read_file": "files",
    "list_directory": "files",
    "glob_files": "files",
    "grep_files": "files",
    "write_file": "files",
    "edit_file": "files",
    "create_directory": "files",
    "run_command": "terminal",
    "fetch_url": "browsing",
}

# The tools that make use of each kind of rule.
FOR_RULE_KIND = {
    "Read": ("read_file", "list_directory", "glob_files", "grep_files"),
    "Write": ("write_file", "edit_file", "create_directory"),
    "Shell": ("run_command",),
    "Url": ("fetch_url",),
}

# What the tools of a Claude Code agent file are called in the built-in turn.
CLAUDE_CODE_TOOLS = {
    "Read": "read_file",
    "LS": "list_directory",
    "Glob": "glob_files",
    "Grep": "grep_files",
    "Write": "write_file",
    "Edit": "edit_file",
    "MultiEdit": "edit_file",
    "Bash": "run_command",
    "WebFetch": "fetch_url",
    "Task": "invoke_agent",
    "Agent": "invoke_agent",
}


def spelled_out(names: Collection[str], mcp_tools: Collection[str]) -> frozenset[str]:
    """Put a server's tools in place of `mcp__SERVER` or `mcp__SERVER__*`, where it has any."""
    found: set[str] = set()
    for name in names:
        server = name.removesuffix("__*")
        is_server = server.startswith("mcp__") and server.count("__") == 1
        own = [tool for tool in mcp_tools if tool.startswith(f"{server}__")] if is_server else []
        found.update(own or [name])
    return frozenset(found)
