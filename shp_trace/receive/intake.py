"""What happens to a request, whichever way it came: it is admitted, cleaned and written."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shp_trace.core.serving import is_from_browser, is_token
from shp_trace.receive.cleaning import Cleaner
from shp_trace.receive.requests import SIGNALS, Refused, Signal
from shp_trace.receive.spool import Spool

AT_ONCE = 4  # Requests held in memory, for each protocol. Others wait their turn.
_REPEAT_AFTER_S = 60


class Intake:
    """Any thread may use it. `tell` takes sentences for the user."""

    def __init__(
        self, folder: Path, cleaner: Cleaner, token: str | None, tell: Callable[[str], None]
    ) -> None:
        self._folder, self._cleaner, self._token, self._tell = folder, cleaner, token, tell
        self._spools = {signal.name: Spool(folder, signal.name) for signal in SIGNALS}
        self._lock = threading.Lock()
        self._told: dict[str, float] = {}
        self.written = Counter[Signal]()
        self.refusals = 0
        for spool in self._spools.values():
            if note := spool.mend():
                tell(note)

    def admit(self, headers: Mapping[str, str]) -> None:
        # A page that was rebound to us does not know the token, so with one any name will do.
        if is_from_browser(headers, any_host=bool(self._token)):
            raise Refused(403, "Requests from a browser, or for another host, are not taken.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (scheme.lower() == "bearer" and is_token(given, self._token)):
            raise Refused(401, "Send the receiver's token, as `Authorization: Bearer TOKEN`.")

    def keep(self, signal: Signal, message: Any) -> None:
        """Return only once the message is on disk."""
        if not (count := self._cleaner.clean(signal, message)):
            return
        try:
            self._spools[signal.name].append(message.SerializeToString())
        except OSError as error:
            raise Refused(503, f"Cannot write to {self._folder}: {error.strerror}.") from error
        with self._lock:
            self.written[signal] += count

    def report(self, refusal: Refused) -> None:
        """Many exporters drop a refused batch in silence, so the user hears of it from us."""
        reason, now = str(refusal), time.monotonic()
        with self._lock:
            self.refusals += 1
            if reason in self._told and now < self._told[reason] + _REPEAT_AFTER_S:
                return
            self._told[reason] = now
        with suppress(OSError):  # Our own log may be on the disk that is full.
            self._tell(f"Refused a request. {reason}")

    def close(self) -> None:
        for spool in self._spools.values():
            spool.close()
