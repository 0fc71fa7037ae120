"""What a store holds, and how one is attached and made."""

import hashlib
import os
import time
from pathlib import Path

import duckdb

from shp_trace.core import schema
from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine import catalog
from shp_trace.engine.scope import SCOPED
from shp_trace.engine.text import literal
from shp_trace.readers.registry import READERS
from shp_trace.store import migrate

_PATIENCE_SEC = 60
# What DuckDB says of a busy file on Linux and macOS, and on Windows.
_BUSY = ("Could not set lock", "File is already open in", "being used by another process")

# The model's tables that a store keeps, by trace, and their names there.
MODELLED = {
    **{f"all_{name}": name for name in SCOPED if name not in ("events", "records")},
    "duplicates": "duplicates",
    "model_problems": "model_problems",
}


def model_hash() -> str:
    """A store that other SQL modelled is modelled afresh from its events."""
    texts = [query.sql for query in catalog.folder("model").values()]
    texts += [catalog.text("macros.sql"), *MODELLED, *schema.COLUMNS]
    texts += [f"{format}{reader.traits}" for format, reader in READERS.items()]
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def attach(db: duckdb.DuckDBPyConnection, path: Path, *, write: bool) -> dict[str, str]:
    """Attach a store as `store`, waiting for another command to finish with it. Give its facts."""
    give_up = time.monotonic() + _PATIENCE_SEC
    options = "TYPE duckdb" if write else "TYPE duckdb, READ_ONLY"
    while True:
        try:
            db.execute(f"ATTACH {literal(path.resolve())} AS store ({options})")
            break
        except duckdb.IOException as error:
            if not any(words in str(error) for words in _BUSY):
                raise InputError(f"{path} cannot be opened as a store: {error}") from error
            if time.monotonic() > give_up:
                raise InputError(f"{path} is in use by another program.") from error
            time.sleep(0.1)
    try:
        facts = dict(db.execute("SELECT name, value FROM store.shp_trace").fetchall())
    except duckdb.Error:
        raise InputError(f"{path} is a DuckDB file, but no store that `ingest` made.") from None
    migrate.check_version(facts.get("format_version"), f"{path} is a store")
    migrate.define_stored(db, f"{path} is a store")
    return facts


def create(path: Path) -> None:
    """Make a store with nothing in it. It appears whole, and never over another."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        with duckdb.connect(partial) as new:
            new.execute("CREATE TABLE shp_trace (name VARCHAR, value VARCHAR)")
            new.execute(
                "INSERT INTO shp_trace VALUES ('format_version', ?)", [migrate.FORMAT_VERSION]
            )
        try:
            path.hardlink_to(partial)
        except OSError:  # Another command has made it, it is an empty file, or there are no links.
            if not path.exists() or not path.stat().st_size:
                partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def stored_prices(facts: dict[str, str]) -> Prices:
    return Prices.from_text(facts.get("prices", ""), facts.get("prices_name"))
