"""The files and lines that a seal covers."""

from collections.abc import Iterator
from pathlib import Path

from shp_trace.core.errors import InputError
from shp_trace.readers import lines as reading
from shp_trace.readers.inputs import find_inputs
from shp_trace.seal.chain import is_json

_COMPRESSED = (".gz", ".zst")


def find(target: Path) -> dict[str, Path]:
    """Name a file, or each log in a folder: the same files that the other commands read."""
    if not target.is_dir():
        return {target.name: target} if target.exists() else {}
    inputs = find_inputs([str(target)])
    paths = {Path(source.path) for source in inputs.sources}
    for ending in ("", *_COMPRESSED):
        paths.update(path for path in target.rglob(f"*.jsonl{ending}") if path.is_file())
    return {path.relative_to(target).as_posix(): path for path in sorted(paths)}


def require(target: Path) -> dict[str, Path]:
    """Like `find`, but finding nothing is an error."""
    if not (found := find(target)):
        raise InputError(f"There is no stream at {target}.")
    return found


def other_names(name: str) -> list[str]:
    """List what a file may be called once it has been compressed, or unpacked."""
    plain = name.rpartition(".")[0] if name.endswith(_COMPRESSED) else name
    return [each for ending in ("", *_COMPRESSED) if (each := plain + ending) != name]


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    return reading.numbered_lines(path)


def lines(path: Path) -> Iterator[bytes]:
    return (line for _, line in numbered_lines(path))


def finished_lines(path: Path) -> Iterator[bytes]:
    """Leave out a last line that is still being written, as it is about to change."""
    ending = [b""]
    last = None
    for _, line in reading.numbered_lines(path, seen=lambda chunk: ending.__setitem__(0, chunk)):
        if last is not None:
            yield last
        last = line
    if last is not None and (ending[0].endswith(b"\n") or is_json(last)):
        yield last
