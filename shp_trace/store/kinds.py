"""Tells a store or an archive from a log."""

from pathlib import Path


def is_store(name: str) -> bool:
    if not Path(name).is_file():
        return False
    with Path(name).open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def is_archive(name: str) -> bool:
    return "://" in name or Path(name, "_archive.json").is_file()
