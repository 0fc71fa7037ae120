"""Which price list is in use: the one in genai-prices, or a newer one that the user fetched."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from shp_trace.core.errors import InputError
from shp_trace.core.files import replacing

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot

FORMAT_VERSION = 1
_SCALARS: dict[str, Any] = {
    "Decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
}


def fetched_path() -> Path:
    return user_cache_path("shp-trace", appauthor=False) / "prices.jsonl"


class Listing:
    """A fetched list is passed over once genai-prices is upgraded, since it may then be older."""

    def __init__(self) -> None:
        self.path = fetched_path()
        self.source = self._installed = f"genai-prices {version('genai-prices')}"
        self._fetched: bytes | None = None
        try:
            first, _, rest = self.path.read_bytes().partition(b"\n")
            head = json.loads(first)
            if (head["version"], head["installed"]) == (FORMAT_VERSION, self._installed):
                self.source, self._fetched = head["source"], rest
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise self._damaged() from error

    @cached_property
    def snapshot(self) -> DataSnapshot:
        from genai_prices.data_snapshot import DataSnapshot, get_snapshot  # Slow to import.

        if self._fetched is None:
            return get_snapshot()
        try:
            return DataSnapshot(json.loads(self._fetched, object_hook=_decoded), True)
        except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError) as error:
            raise self._damaged() from error

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.path}: the fetched price list cannot be read. "
            "Run `shp-trace prices --update`, or delete the file."
        )


def update(url: str | None = None) -> Listing:
    """Fetch genai-prices' newest list into the user's cache. A failure changes nothing."""
    from genai_prices.update_prices import DEFAULT_UPDATE_URL, UpdatePrices

    url = url or DEFAULT_UPDATE_URL
    try:
        snapshot = UpdatePrices(url=url).fetch()
        if not snapshot or not any(provider.models for provider in snapshot.providers):
            raise ValueError("it lists no model")
    except Exception as error:  # Of the network, or of any shape that the reply may have.
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        raise InputError(
            f"No price list could be fetched from {url}: {cause}. The prices in use are unchanged."
        ) from error
    providers = [dataclasses.replace(each, extractors=None) for each in snapshot.providers]
    body = json.dumps(providers, default=_encoded).encode()
    digest = hashlib.sha256(body).hexdigest()[:8]
    head = {
        "version": FORMAT_VERSION,
        "installed": f"genai-prices {version('genai-prices')}",
        "source": f"genai-prices of {datetime.now(UTC):%Y-%m-%d} ({digest})",
    }
    with replacing(fetched_path()) as file:
        file.write(json.dumps(head).encode() + b"\n" + body)
    return Listing()


# genai-prices has no public way to save a list or to load one, so we keep its objects by type.
def _encoded(value: Any) -> dict[str, Any]:
    kind = type(value).__name__
    if kind in _SCALARS:
        return {"$": kind, "text": str(value)}
    fields = {name: each for name, each in vars(value).items() if not name.startswith("_")}
    return {"$": kind, **{name: each for name, each in fields.items() if each is not None}}


def _decoded(fields: dict[str, Any]) -> Any:
    from genai_prices import types

    kind = fields.pop("$", None)
    if kind is None:
        return fields
    if kind in _SCALARS:
        return _SCALARS[kind](fields["text"])
    shape = getattr(types, kind)
    if shape is not types.ModelPrice and not dataclasses.is_dataclass(shape):
        raise TypeError(kind)
    return shape(**fields)  # type: ignore[operator]
