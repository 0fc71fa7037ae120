"""One answer to "what does this call cost", for the ledger and for SQL alike."""

import os
from dataclasses import replace
from pathlib import Path

from shp_trace.core.errors import InputError
from shp_trace.core.prices.file import parse_price_file
from shp_trace.core.prices.names import spellings
from shp_trace.core.prices.rates import EARLIEST, ENDLESS, RATE_PARTS, SECONDS_PER_DAY, Band, Rate

MAX_FILE_BYTES = 16 * 2**20


class Prices:
    """The rates in a price file, if one is given, and after them those of genai-prices."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.name = None if path is None else os.fspath(path)
        self.text = "" if path is None else _read(Path(path))
        self._file = parse_price_file(self.text, self.name or "")
        self._bands: dict[tuple[str, str | None], list[Band]] = {}

    @classmethod
    def from_text(cls, text: str, name: str | None) -> "Prices":
        """Take the text of a price file that was kept elsewhere."""
        prices = cls()
        prices.name, prices.text, prices._file = name, text, parse_price_file(text, name or "")
        return prices

    def bands(self, model: str, provider: str | None = None) -> list[Band]:
        """List every rate of a model. With none, it is unpriced."""
        if (model, provider) not in self._bands:
            self._bands[model, provider] = self._find(model, provider)
        return self._bands[model, provider]

    def rate(
        self, model: str, provider: str | None = None, *, at_ns: int, input_tokens: int = 0
    ) -> Rate | None:
        """Give the rate of a call of this size at this time."""
        second = at_ns // 10**9 % SECONDS_PER_DAY
        for band in self.bands(model, provider):
            if (
                band.from_ns <= at_ns < band.until_ns
                and band.from_second <= second < band.until_second
                and band.from_tokens <= input_tokens < band.until_tokens
            ):
                return band.rate
        return None

    def dearest(
        self, model: str, provider: str | None = None, *, at_ns: int, input_tokens: int = ENDLESS
    ) -> Rate | None:
        """Give each part at its highest, for a call up to this size that starts at this time."""
        now = self.rate(model, provider, at_ns=at_ns)
        if now is None:
            return None
        # A call may end after a new price has begun.
        an_hour_on = at_ns + 3600 * 10**9
        rates = [
            band.rate
            for band in self.bands(model, provider)
            if band.from_ns <= an_hour_on and at_ns < band.until_ns
            if band.from_tokens <= input_tokens
        ]
        return Rate.of({p: max(getattr(rate, p) for rate in rates) for p in RATE_PARTS}, now.source)

    def why_unpriced(self, model: str, provider: str | None = None) -> str:
        """Say that a model has no price, and what the near match is, if any."""
        from shp_trace.core.prices.catalog import near_match

        if self.bands(model, provider):
            return f"'{model}' had no price at that time"
        near = near_match(model, provider)
        return f"'{model}' has no price" + (f" (the nearest listed is '{near}')" if near else "")

    def _find(self, model: str, provider: str | None) -> list[Band]:
        own = next((self._file[name] for name in spellings(model) if name in self._file), [])
        own_from_ns = own[0].from_ns if own else ENDLESS
        if own_from_ns == EARLIEST:
            return own
        from shp_trace.core.prices.catalog import catalog_bands  # Slow to import.

        return own + [
            replace(band, until_ns=min(band.until_ns, own_from_ns))
            for band in catalog_bands(model, provider)
            if band.from_ns < own_from_ns
        ]


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a price file may hold {MAX_FILE_BYTES // 2**20} MiB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the price file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the price file: {error.strerror}.") from error
