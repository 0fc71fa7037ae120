import hashlib

import pytest

from dispatcher import dispatch
from shp_trace import InputError
from tests.support.agents import write_agent


def seen_by_the_child(path, **options):
    seen = []
    result = dispatch(path, "Go.", invoker=seen.append, metered=True, **options)
    assert result.completed, result.reason
    return seen[0], result


@pytest.mark.parametrize(
    "tools",
    [
        "tools: read_file, grep_files",
        "allowed-tools: read_file grep_files",
        "tools: ['read_file', \"grep_files\"]",
        "tools:\n  - read_file\n  - grep_files",
    ],
)
@pytest.mark.parametrize("saved", [bytes, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")])
def test_agent_files_are_read_as_people_write_them(tmp_path, tools, saved):
    path = write_agent(tmp_path, front=tools, body="\nBe brief.\n")
    path.write_bytes(saved(path.read_bytes()))
    request, result = seen_by_the_child(path)
    assert request.capability.tools == {"read_file", "grep_files"}
    assert request.definition.body == "Be brief."
    assert result.definition_hash == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize(("front", "tools"), [("", {"*"}), ("tools: []", set())])
def test_absent_tools_inherit_and_an_empty_list_is_none(tmp_path, front, tools):
    assert seen_by_the_child(write_agent(tmp_path, front=front))[0].capability.tools == tools


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Just a body.", "front matter"),
        (b"---\ndescription: x\n---\n", "name"),
        (b"---\nname: x\n---\n", "description"),
        (b"---\nname: x\ndescription: y\n---\n" + b"z" * 262_144, "262,144"),
        ("---\nname: x\ndescription: y\n---\n".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_fault(tmp_path, content, cause):
    (tmp_path / "a.md").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        seen_by_the_child(tmp_path / "a.md")


def test_a_link_cannot_lead_out_of_the_root(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "a.md").symlink_to(write_agent(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match="root"):
        seen_by_the_child(tmp_path / "root" / "a.md", root=tmp_path / "root")
