import pytest

from shp_trace.core.accesses import accesses_of

PATCH = "*** Begin Patch\n*** Add File: a\n+x\n*** Delete File: /b\n*** End Patch"


@pytest.mark.parametrize(
    ("program", "tool", "arguments", "expected"),
    [
        ("claude-code", "Edit", {"file_path": "a/../b"}, [("write", "/w/b")]),
        ("claude-code", "Grep", {"pattern": "x"}, [("read", "/w")]),
        ("claude-code", "Glob", {"pattern": "/etc/*.conf"}, [("read", "/etc")]),
        ("claude-code", "WebFetch", {"url": "https://a.test?q"}, [("url", "https://a.test/")]),
        ("claude-code", "mcp__docs__look_up", {}, [("mcp", "docs/look_up")]),
        ("claude-code", "Agent", {"prompt": "x"}, []),
        ("claude-code", "Read", {"file_path": 7}, [("read", None)]),
        ("shellpilot", "run_command", None, [("shell", None)]),
        ("shellpilot", "grep_files", None, [("read", None)]),
        ("shellpilot", "edit_file", '{"path": "a"}', [("write", "/w/a"), ("read", "/w/a")]),
        ("codex", "shell", {"command": ["/bin/bash", "-lc", "ls"]}, [("shell", "ls")]),
        ("codex", "apply_patch", PATCH, [("write", "/w/a"), ("write", "/b")]),
        ("codex", "exec", 'await tools.exec_command({"cmd": "ls"})', [("shell", "ls")]),
        ("codex", "exec", "await tools.exec_command({cmd: x})", [("shell", None)]),
        (
            "opencode",
            "bash",
            {"command": "a >b", "workdir": "c"},
            [("shell", "a"), ("write", "/w/c/b")],
        ),
        ("gemini", "web_fetch", {"prompt": "See http://a.test/b."}, [("url", "http://a.test/b")]),
        (None, "ReadFile", '{"kwargs": {"path": "a"}}', [("read", "/w/a")]),
        (None, "read_file", '{"path": "cut of', [("read", None)]),
        (None, "terminal", {"commands": ["ls", "pwd"]}, [("shell", "ls"), ("shell", "pwd")]),
        (None, "get_weather", {"city": "Oslo"}, []),
    ],
)
def test_a_tool_gives_what_it_touched(program, tool, arguments, expected):
    assert [one[:2] for one in accesses_of(program, tool, arguments, "/w")] == expected


@pytest.mark.parametrize(
    ("folder", "path", "expected"),
    [
        (None, "./a/b", "a/b"),
        ("C:\\work", "src\\a.py", "C:/work/src/a.py"),
        ("/home/ada/app", "~/.ssh", "/home/ada/.ssh"),
        ("/srv", "~/../x", "~/../x"),
    ],
)
def test_a_path_has_one_spelling(folder, path, expected):
    assert accesses_of("claude-code", "Read", {"file_path": path}, folder)[0].resource == expected
