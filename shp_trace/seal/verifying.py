"""Checks streams against their own chains, and against a seal."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from shp_trace.core.errors import InputError
from shp_trace.core.text import counted
from shp_trace.seal import streams
from shp_trace.seal.chain import Chain
from shp_trace.seal.findings import Finding
from shp_trace.seal.format import ForgedSealError, Seal, SealedFile, read_seal
from shp_trace.seal.layout import unsealed
from shp_trace.seal.marks import locate

# A chain says that it cannot vouch for such lines. A seal can.
_SETTLED_BY_A_SEAL = frozenset({"unchained", "joined", "torn"})


@dataclass(frozen=True)
class Verdict:
    """What was found in one file. `sealed_lines` is None where no seal covers it."""

    path: Path
    findings: list[Finding]
    lines: int = 0
    sealed_lines: int | None = None
    sealed_at: str | None = None

    @property
    def fails(self) -> bool:
        """Whether the file fails a verification that is not strict."""
        return any(finding.fails for finding in self.findings)


def verify_chains(target: Path) -> Iterator[Verdict]:
    """Check the chain of a stream, or of each stream in a folder."""
    for path in streams.require(target).values():
        yield _verify_file(path)


def verify_seal(target: Path, seal_path: Path, key: Ed25519PublicKey) -> Iterator[Verdict]:
    """Check a stream or a folder against its seal, and each stream's chain too."""
    with TemporaryFile() as spool:
        try:
            seal = read_seal(seal_path, key, spool)
        except ForgedSealError as error:
            yield Verdict(seal_path, [Finding("forged", str(error))])
            return
        if target.exists() and seal.header.folder != target.is_dir():
            kind = "folder" if seal.header.folder else "single file"
            raise InputError(f"{seal_path} is the seal of a {kind}, which {target} is not.")
        present = streams.find(target)
        sealed_names = {file.name for file, _ in seal.files}
        for file, offset in seal.files:
            if name := _match(file.name, present, sealed_names, seal.header.folder):
                yield _verify_file(present.pop(name), (seal, file, offset))
            else:
                gone = Finding(
                    "missing", f"this file had {counted(file.lines, 'line')} when sealed"
                )
                yield Verdict(target / file.name if seal.header.folder else target, [gone])
        for path in present.values():
            verdict = _verify_file(path)
            added = Finding("unsealed", "a file added after sealing, which the seal does not cover")
            found = [each for each in verdict.findings if each.kind != "unchained"]
            yield replace(verdict, findings=[added, *found])


def _match(name: str, present: dict[str, Path], taken: set[str], folder: bool) -> str | None:
    """Find a sealed file, which may since have been compressed or unpacked."""
    if not folder:
        return next(iter(present), None)
    others = (each for each in streams.other_names(name) if each not in taken)
    return next((each for each in (name, *others) if each in present), None)


def _verify_file(path: Path, sealed: tuple[Seal, SealedFile, int] | None = None) -> Verdict:
    chain, contents, count = Chain(), hashlib.sha256(), 0
    total = sealed[1].lines if sealed else 0
    try:
        for count, line in enumerate(streams.lines(path), 1):
            chain.add(line)
            if count <= total:
                contents.update(line + b"\n")
    except InputError as error:
        return Verdict(path, [Finding("unreadable", str(error).removeprefix(f"{path}: "))])
    found = chain.finish()
    if not sealed:
        if not chain.chained_lines:
            found = [Finding("unchained", "no line has `prev`, so only a seal can check this file")]
        return Verdict(path, _in_file_numbers(path, found), count)
    seal, file, offset = sealed
    if contents.hexdigest() == file.sha256:
        found = _beyond_the_seal(found, total, count, bool(chain.chained_lines))
    else:
        found = locate(seal.marks(file, offset), total, streams.lines(path))
        if not any(finding.fails for finding in found):
            found.append(Finding("edited", "the lines do not have the sealed SHA-256"))
    return Verdict(path, _in_file_numbers(path, found), count, total, seal.header.sealed_at)


def _beyond_the_seal(chain: list[Finding], total: int, count: int, chained: bool) -> list[Finding]:
    """Say what remains to be said of a file whose `total` sealed lines are intact."""
    found = []
    for finding in chain if chained else []:
        if (finding.last_line or finding.line or 0) > total:
            found.append(finding)
        elif finding.kind not in _SETTLED_BY_A_SEAL:
            message = f"{finding.message} (by the chain; it was so when sealed)"
            found.append(replace(finding, message=message))
    return [*found, unsealed(total + 1, count)] if count > total else found


def _in_file_numbers(path: Path, found: list[Finding]) -> list[Finding]:
    """Number lines as an editor does. Until here, blank lines were not counted."""
    wanted = {number for each in found for number in (each.line, each.last_line) if number}
    places: dict[int | None, int] = {}
    if wanted:
        for count, (number, _) in enumerate(streams.numbered_lines(path), 1):
            if count in wanted:
                places[count] = number
                if len(places) == len(wanted):
                    break
    return [
        replace(each, line=places.get(each.line), last_line=places.get(each.last_line or each.line))
        for each in found
    ]
