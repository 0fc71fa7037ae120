"""Writes a seal, and never over one that holds evidence."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from shp_trace.core.errors import InputError
from shp_trace.core.files import replacing
from shp_trace.seal import streams
from shp_trace.seal.format import SealedFile, write_seal
from shp_trace.seal.verifying import verify_seal


def default_seal_path(target: Path) -> Path:
    """Give the place of a seal: beside its stream or folder."""
    named = target.resolve() if target.name in ("", "..") else target
    return named.parent / f"{named.name}.seal"


def seal_streams(target: Path, seal_path: Path, key: Ed25519PrivateKey) -> list[SealedFile]:
    """Seal a stream or a folder. An older seal is replaced only if it still verifies."""
    found = streams.require(target)
    if seal_path.exists():
        _check_replaceable(target, seal_path, key)
    named = ((name, streams.finished_lines(path)) for name, path in found.items())
    with replacing(seal_path) as out:
        return write_seal(out, named, key, folder=target.is_dir())


def _check_replaceable(target: Path, seal_path: Path, key: Ed25519PrivateKey) -> None:
    advice = "Write the new seal to another file with --output."
    try:
        holds = not any(each.fails for each in verify_seal(target, seal_path, key.public_key()))
    except InputError as error:
        raise InputError(f"{error} It stays as it is. {advice}") from error
    if not holds:
        raise InputError(
            f"{target} does not verify against {seal_path} with this key, so that seal stays as "
            f"evidence; `shp-trace verify` says why. {advice}"
        )
