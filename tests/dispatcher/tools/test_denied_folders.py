import pytest

from dispatcher import Capability, ToolPolicy, dispatch

CALLS = [
    ("read_file", {"path": "vault-eu/deep/pay.txt"}),
    ("read_file", {"path": "link/pay.txt"}),
    ("list_directory", {"path": "vault-eu/deep"}),
    ("glob_files", {"path": "vault-eu/deep", "pattern": "*"}),
    ("grep_files", {"path": "vault-eu/deep", "pattern": "salary"}),
    ("write_file", {"path": "vault-eu/deep/new.txt", "content": "x"}),
    ("edit_file", {"path": "vault-eu/deep/pay.txt", "oldString": "salary", "newString": "x"}),
    ("create_directory", {"path": "vault-eu/deep/more"}),
    ("write_file", {"path": "link/../deep/pay.txt", "content": "x", "append": True}),
    ("grep_files", {"path": "vault-eu/deep/pay.txt", "pattern": "salary"}),
    ("run_command", {"command": "ls", "workingDirectory": "vault-eu/deep"}),
]


@pytest.mark.parametrize("folder", ["vault-eu", "vault-??", "**/vault*", "*-eu/", "vault-eu/*"])
def test_a_deny_that_matches_a_folder_covers_all_below_it(tmp_path, agent, folder):
    (deep := tmp_path / "vault-eu/deep").mkdir(parents=True)
    (deep / "pay.txt").write_text("salary")
    (tmp_path / "link").symlink_to(deep)
    (tmp_path / "open.txt").write_text("salary bands")
    rules = ["Read(**)", "Write(**)", "Shell(ls)", f"!Read({folder})", f"!Write({folder})"]

    def invoker(request):
        assert [call for call in CALLS if "policy_deny" not in request.tools.call(*call)] == []
        assert "pay" not in request.tools.call("glob_files", {"pattern": "**"})
        assert "link" not in request.tools.call("list_directory", {})
        return request.tools.call("grep_files", {"pattern": "salary"})

    capability = Capability(policies=[ToolPolicy(rules, base=tmp_path)])
    result = dispatch(agent, "Go.", invoker=invoker, capability=capability, folder=tmp_path)
    assert result.answer == "open.txt:1:salary bands", result.message
    assert [path.name for path in deep.iterdir()] == ["pay.txt"]
