"""Ed25519 key pairs, kept as PEM files that OpenSSL also reads and writes."""

import hashlib
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from shp_trace.core.errors import InputError

_MAX_KEY_BYTES = 65_536


def write_key_pair(private_path: Path, public_path: Path) -> Ed25519PublicKey:
    """Write a new pair. No file is overwritten, and only its owner can read the private one."""
    for path in (private_path, public_path):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and a key is never overwritten. Choose another name.")
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    private_path.parent.mkdir(parents=True, exist_ok=True)
    _create(private_path, secret, 0o600)
    _create(public_path, public, 0o644)
    return key.public_key()


def read_private_key(path: Path) -> Ed25519PrivateKey:
    """Read the key that signs."""
    pem = _read(path)
    if b"PUBLIC KEY" in pem:
        raise InputError(f"{path} is a public key. Sealing takes the private one (NAME.key).")
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise InputError(f"{path} has a passphrase, which shp-trace cannot ask for.") from None
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 private key in PEM. Run `shp-trace keygen`.")
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    """Read the key that verifies."""
    pem = _read(path)
    if b"PRIVATE KEY" in pem:
        raise InputError(f"{path} is a private key. Verifying takes the public one (NAME.pub).")
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is not an Ed25519 public key in PEM.")
    return key


def key_id(key: Ed25519PublicKey) -> str:
    """Give a name for a key that two people can compare by eye."""
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_KEY_BYTES)


def _create(path: Path, content: bytes, mode: int) -> None:
    # The mode is set at creation, so the key is not readable by others even for a moment.
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
