"""The table `accesses`."""

import json

import pytest

import shp_trace
from shp_trace.core.access_fields import access_fields
from shp_trace.core.accesses import accesses_of
from shp_trace.core.redaction import RedactionPolicy
from tests.support.streams import new_id

TOKEN = "ghp_" + "a" * 36


def rows(path, columns, table="accesses", **options):
    with shp_trace.load(path, **options) as run:
        found = run.sql(f"SELECT {columns} FROM {table} ORDER BY line, {columns}")
    return [tuple(row.values()) for row in found.to_pylist()]


@pytest.mark.parametrize("content", [False, True])
def test_a_line_gives_each_command_whole_only_on_request(stream, saved, content):
    found = accesses_of("claude-code", "Bash", {"command": f"ls && git tag {TOKEN} >'a\tb'"}, "/w")
    fields = access_fields(found, RedactionPolicy().redact, include_content=True)
    stream.tree().child(folder="/w").tool("run_command", **fields)
    tag = "git tag [redacted:github-token]" if content else "git tag …"
    assert rows(saved()[0], "step, access, resource, command, folder", include_content=content) == [
        (1, "shell", "ls", "ls", "/w"),
        (2, "shell", "git", tag, "/w"),
        (2, "write", "/w/a\\tb", tag, "/w"),
    ]


def test_shellpilots_arguments_become_accesses_and_are_not_kept(stream, saved):
    ids = {"traceId": new_id(32), "parentSpanId": new_id()}
    for call in (
        {"tool": "edit_file", "arguments": json.dumps({"path": "./a", "text": "private"})},
        {"tool": "run_command", "argumentsWithheld": True},
        {"tool": "mcp_my_docs_find", "origin": "Mcp", "server": "my_docs"},
        {"tool": "manage_todo_list"},
    ):
        stream.add("tool.call", ids | {"spanId": new_id()}, call)
    path = saved()[0]
    assert rows(path, "access, resource") == [
        ("read", "a"),
        ("write", "a"),
        ("shell", None),
        ("mcp", "my_docs/find"),
    ]
    assert rows(path, "access, accesses_known", "tool_calls") == [
        (access, True) for access in ("write", "shell", "mcp", None)
    ]
    assert "private" not in str(rows(path, "data", "events"))
