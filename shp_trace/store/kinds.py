"""Tells a store or an archive from a log."""

from pathlib import Path


def is_store(name: str) -> bool:
    if not Path(name).is_file():
        return False
    try:
        with Path(name).open("rb") as file:
            return file.read(12)[8:] == b"DUCK"
    except PermissionError:
        # Windows lets nobody read a store that is being written. Attaching it waits for that.
        if Path(name).suffix.lower() in (".duckdb", ".db"):
            return True
        raise


def is_archive(name: str) -> bool:
    return "://" in name or Path(name, "_archive.json").is_file()
