"""Batches, retries and splits requests, and keeps count of what became of every span."""

from __future__ import annotations

import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from shp_trace.core.text import counted
from shp_trace.export.reply import Reply, Transport, Verdict
from shp_trace.export.settings import MAX_BATCH_BYTES, RETRIES, Settings
from shp_trace.otel.encoding import Encoding

# Backends store a request before they answer, some at only a few hundred spans a second.
MAX_BATCH_SPANS = 1000
FIRST_BACKOFF_SEC = 0.25
MAX_BACKOFF_SEC = 30
MAX_RETRY_AFTER_SEC = 300
# Servers put request ids and times in their messages, so reasons can be as many as requests.
MAX_REASONS = 20

Tag = TypeVar("Tag")


@dataclass
class Delivery:
    """What became of the spans. Each is delivered, already sent, waiting or undelivered."""

    delivered: int = 0
    already_sent: int = 0
    waiting: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """The undelivered spans, by reason."""
    unconfirmed: int = 0
    """Undelivered spans that the backend may hold nonetheless."""
    resent: int = 0
    """Delivered spans that the backend may hold twice, since an earlier reply was lost."""
    warnings: set[str] = field(default_factory=set)

    @property
    def undelivered(self) -> int:
        return self.failures.total()

    def fail(self, spans: int, reason: str) -> None:
        known = reason in self.failures or len(self.failures) < MAX_REASONS
        self.failures[reason if known else "other reasons"] += spans

    def notes(self) -> list[str]:
        """Say, a line each, what was lost or may be doubled."""
        lines = [
            f"{counted(n, 'span')} did not arrive: {why}" for why, n in self.failures.most_common()
        ]
        if self.unconfirmed:
            lines.append(f"Of those, {self.unconfirmed:,} may have been stored without a reply.")
        if self.resent:
            lines.append(
                f"{counted(self.resent, 'span')} went again after a reply was lost, "
                "and may be stored twice."
            )
        return lines + [f"The backend warned: {warning}" for warning in sorted(self.warnings)]


def connect(settings: Settings) -> Transport:
    """Make the transport for the settings' protocol, and import no other."""
    if settings.grpc:
        from shp_trace.export.grpc import GrpcTransport

        return GrpcTransport(settings)
    from shp_trace.export.http import HttpTransport

    return HttpTransport(settings)


def sleep(reply: Reply, seconds: float) -> bool:
    """Wait before a retry. Another `pause` may return False, to give up instead."""
    time.sleep(seconds)
    return True


@dataclass
class Sender(Generic[Tag]):
    """Sends encoded spans one request at a time.

    `acknowledged` gets the tags of each request that must not go again, and how many of its
    spans the backend rejected, before the next request starts.
    """

    transport: Transport
    encoding: Encoding
    max_batch_bytes: int = MAX_BATCH_BYTES
    retries: int = RETRIES
    pause: Callable[[Reply, float], bool] = sleep
    acknowledged: Callable[[list[Tag], int], None] | None = None
    delivery: Delivery = field(default_factory=Delivery)
    stopped: str | None = None
    """Why nothing more is being sent."""

    def __post_init__(self) -> None:
        self._batch: list[tuple[Tag, bytes]] = []
        self._bytes = 0
        self._largest = self.max_batch_bytes - self.encoding.overhead
        self._room = self._largest  # Shrinks to what the backend turns out to take.

    def add(self, tag: Tag, span: bytes) -> None:
        """Queue a span, first sending the batch if there is no room in it."""
        if len(span) > self._largest:
            self.delivery.fail(1, f"too large for a request of {self.max_batch_bytes:,} bytes")
            return
        if self._bytes + len(span) > self._room or len(self._batch) == MAX_BATCH_SPANS:
            self.flush()
        self._batch.append((tag, span))
        self._bytes += len(span)

    def flush(self) -> None:
        """Send what is queued."""
        batch, self._batch, self._bytes = self._batch, [], 0
        if batch:
            self._deliver(batch, uncertain=False)

    def _deliver(self, batch: list[tuple[Tag, bytes]], uncertain: bool) -> None:
        if self.stopped:
            self._fail(len(batch), self.stopped, uncertain)
            return
        request = self.encoding.request([span for _, span in batch])
        reply, doubt = self._attempt(request)
        uncertain |= doubt
        if reply.verdict is Verdict.ACCEPTED:
            self._accept([tag for tag, _ in batch], reply, uncertain)
        elif reply.verdict is Verdict.TOO_LARGE and len(batch) > 1:
            half = len(batch) // 2
            failed = self.delivery.undelivered
            self._deliver(batch[:half], uncertain)
            self._deliver(batch[half:], uncertain)
            # Where one outsize span was the cause, small batches would only slow the rest.
            if self.delivery.undelivered == failed:
                self._room = min(self._room, len(request) // 2)
        elif reply.verdict is Verdict.TOO_LARGE:
            self._fail(1, f"too large even when sent alone ({reply.reason})", uncertain)
        else:
            if reply.verdict is not Verdict.REFUSED:
                self.stopped = reply.reason
            self._fail(len(batch), reply.reason, uncertain)

    def _attempt(self, request: bytes) -> tuple[Reply, bool]:
        """Give the last reply, and whether any attempt may have been stored unacknowledged."""
        reply = self.transport.send(request)
        uncertain = reply.uncertain
        for retry in range(self.retries):
            if reply.verdict not in (Verdict.BUSY, Verdict.UNREACHABLE):
                break
            if reply.retry_after_sec > MAX_RETRY_AFTER_SEC:
                reason = f"{reply.reason} (it asked for a wait of over {MAX_RETRY_AFTER_SEC} s)"
                return Reply(Verdict.FATAL, reason), uncertain
            backoff = min(FIRST_BACKOFF_SEC * 2**retry, MAX_BACKOFF_SEC) * random.uniform(0.8, 1.2)
            if not self.pause(reply, max(backoff, reply.retry_after_sec)):
                break
            reply = self.transport.send(request)
            uncertain |= reply.uncertain
        return reply, uncertain

    def _accept(self, tags: list[Tag], reply: Reply, uncertain: bool) -> None:
        delivery = self.delivery
        rejected = min(reply.rejected, len(tags))
        # A reply does not say which spans it rejected, so none can go again unless all were.
        if self.acknowledged and rejected < len(tags):
            self.acknowledged(tags, rejected)
        delivery.delivered += len(tags) - rejected
        if uncertain:
            delivery.resent += len(tags) - rejected
        if rejected:
            delivery.fail(rejected, f"rejected by the backend: {reply.reason or 'no reason given'}")
        elif reply.reason and len(delivery.warnings) < MAX_REASONS:
            delivery.warnings.add(reply.reason)

    def _fail(self, spans: int, reason: str, uncertain: bool) -> None:
        self.delivery.fail(spans, reason)
        if uncertain:
            self.delivery.unconfirmed += spans
