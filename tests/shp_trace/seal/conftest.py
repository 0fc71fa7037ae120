import json

import pytest

from shp_trace.core.writer import StreamWriter


def append(path, *marks):
    writer = StreamWriter(path)
    for mark in marks:
        writer.append({"type": "usage", "data": {"mark": mark, "costUSD": 1}})
    writer.close()
    return path


def change(path, edit):
    """Write a file again, with what `edit` makes of its lines."""
    path.write_bytes(b"".join(edit(path.read_bytes().splitlines(keepends=True))))


def cheaper(line):
    return line.replace(b'"costUSD":1', b'"costUSD":0')


@pytest.fixture
def stream(tmp_path):
    return append(tmp_path / "events.jsonl", *range(1, 11))


@pytest.fixture
def pair(run, tmp_path):
    run("keygen", tmp_path / "keys" / "audit")
    return tmp_path / "keys" / "audit.key", tmp_path / "keys" / "audit.pub"


@pytest.fixture
def seal(run, pair):
    return lambda target, *more, **expected: run(
        "seal", target, "--key", pair[0], *more, **expected
    )


@pytest.fixture
def found(run):
    """Verify, and give each finding's kind and first line."""

    def verify(target, *more, status=1):
        result = json.loads(run("verify", target, "--format", "json", *more, status=status).stdout)
        assert result["verified"] == (status == 0)
        return [(f["kind"], f["line"]) for file in result["files"] for f in file["findings"]]

    return verify


@pytest.fixture
def found_by_seal(found, pair):
    return lambda target, *more, status=1: found(target, "--key", pair[1], *more, status=status)
