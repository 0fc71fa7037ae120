"""A tree: one root capability, one ledger and one stream, for any number of children."""

from __future__ import annotations

import asyncio
import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from opentelemetry.trace import TracerProvider

from dispatcher.cancellation import Cancellation, Token
from dispatcher.capability import DELEGATION_TOOLS, Capability
from dispatcher.ledger.ledger import Ledger
from dispatcher.limits import Limits, cap_nano
from dispatcher.parent import RUNNING, Parent, Shared
from dispatcher.recorder import MAX_TEXT_CHARS, Author, RecordedSpan, Recorder
from dispatcher.tasks import TaskStore
from dispatcher.threads import off_loop
from dispatcher.tools import BUILT_IN
from shp_trace.core.errors import InputError
from shp_trace.core.money import to_usd
from shp_trace.core.prices import Prices
from shp_trace.core.writer import timestamp
from shp_trace.otel.live import LiveTracer, parse_traceparent

if TYPE_CHECKING:
    from dispatcher.config import Config

MAX_LABELS = 256

Location = str | os.PathLike[str]
Function = Callable[..., Any]


class Tree(Parent):
    """Use with `with` or `async with`; the block ends once every child has.

    `docs/dispatcher.md` describes each argument.
    """

    _per_call: ClassVar[bool] = False
    _config: Config | None = None

    def __init__(
        self,
        name: str = "tree",
        *,
        capability: Capability | None = None,
        limits: Limits | None = None,
        events: Location | None = None,
        prices: Location | None = None,
        model: str | None = None,
        api_key_env: str = "OPENAI_API_KEY",
        functions: Iterable[Function] | Mapping[str, Function] = (),
        folder: Location = ".",
        root: Location | None = None,
        state: Location | None = None,
        parent_id: str | None = None,
        project: str | None = None,
        principal: str | None = None,
        labels: Mapping[str, str] | None = None,
        cancellation: Token | None = None,
        traceparent: str | None = None,
        tracer_provider: TracerProvider | None = None,
        span_usage: bool = True,
        include_content: bool = False,
    ) -> None:
        self.name, self.model, self.project = name, model, project
        self.folder = Path(folder).resolve()
        self.capability = capability or Capability.read_only(self.folder)
        self.limits = limits or Limits()
        if not isinstance(self.limits, Limits) or not isinstance(self.capability, Capability):
            raise InputError("Give limits as Limits, and capability as a Capability.")
        self.cancellation = Cancellation(token=cancellation)
        self.run_id = secrets.token_hex(16)
        self._parent_id = parent_id or self.run_id
        self._labels = _labels(self.capability.redaction.redact_all(labels or {}))
        self._above = parse_traceparent(traceparent)
        self._tracer = LiveTracer(
            tracer_provider, usage=span_usage, include_content=include_content
        )
        self._scope = ExitStack()
        self._stream = (events, include_content)
        self._settings = partial(
            Shared,
            prices=Prices(prices),
            functions=_functions(functions),
            api_key_env=api_key_env,
            principal=principal,
            root=None if root is None else Path(root).resolve(),
            state=None if state is None else TaskStore(state),
        )

    @classmethod
    def from_config(cls, path: Location, **options: Any) -> Self:
        """Make a tree from a TOML config, whose agents `invoke_agent` offers. `options` win."""
        from dispatcher.config import load_config

        return load_config(path).tree(cls, **options)

    def __getattr__(self, name: str) -> Any:
        if name in ("_shared", "_account", "_span"):
            raise InputError("This tree has not started. Use it as `with Tree(...) as tree:`.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def total_usd(self) -> Decimal:
        """What the tree has spent, exactly."""
        return to_usd(self._account.settled_nano)

    @property
    def unknown_usd(self) -> Decimal:
        """The most that it has spent beyond that, on requests whose fate is unknown."""
        return to_usd(self._account.unknown_nano)

    @property
    def held_usd(self) -> Decimal:
        """What is set aside for requests in flight."""
        return to_usd(self._account.held_nano)

    def __enter__(self) -> Self:
        self._start()
        return self._become_current()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        self._end(error)

    async def __aenter__(self) -> Self:
        try:
            await off_loop(self._start)
        except asyncio.CancelledError as error:
            if "_span" in vars(self):
                await off_loop(partial(self._end, error))
            raise
        return self._become_current()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        await off_loop(partial(self._end, error), self.cancellation.set)

    def _become_current(self) -> Self:
        self._scope.enter_context(self._span.current())
        self._scope.callback(RUNNING.reset, RUNNING.set(self))
        return self

    def _start(self) -> None:
        if "_shared" in vars(self):
            raise InputError("A tree runs once. Make another.")
        ledger = Ledger(self.limits, self.cancellation, self._per_call)
        author, (events, content) = Author(self.run_id, self.capability.redaction), self._stream
        recorder = Recorder(events, self._tracer, ledger.clock, author, content)
        self._shared = self._settings(ledger=ledger, recorder=recorder, config=self._config)
        self._account, started = ledger.total, ledger.total.started_ns
        span = RecordedSpan(recorder, author, "tree.start", self._opening(), self._above, started)
        if recorder.broken:
            span.end()
            raise recorder.broken
        self._span = span

    def _opening(self) -> dict[str, Any]:
        limits = self.limits
        return {
            "agent": self.name,
            "maxTotalUSD": to_usd(cap_nano(limits.max_total_usd)),
            "maxChildUSD": to_usd(cap_nano(limits.max_child_usd)),
            "maxTotalIterations": limits.max_total_iterations,
            "maxChildIterations": limits.max_child_iterations,
            "maxDepth": limits.max_depth,
            "maxFanOut": limits.max_fan_out,
            "maxConcurrency": limits.max_concurrency,
            "maxDurationSec": limits.max_duration_sec,
            "deadline": None if self._per_call else timestamp(self._account.deadline_ns),
            "perCall": self._per_call or None,
            "grants": self.capability.grants,
            "guards": self.capability.guards,
            "project": self.project,
            "principal": self._shared.principal,
            "labels": self._labels or None,
            "configHash": self._config and self._config.hash,
        }

    def _end(self, error: BaseException | None) -> None:
        if error and not isinstance(error, Exception):
            self.cancellation.set()
        try:
            self._shared.ledger.close(self._account)
        except BaseException:  # Ctrl-C while children run.
            self.cancellation.set()
            self._shared.ledger.close(self._account)
            raise
        finally:
            self._write_final(error)

    def _write_final(self, error: BaseException | None) -> None:
        shared, recorder = self._shared, self._shared.recorder
        reported = recorder.broken  # The results of its children have said so.
        failed = "failed" if error or reported else "completed"
        data: dict[str, Any] = {"outcome": "cancelled" if self.cancellation.is_set() else failed}
        data |= {"totalUSD": self.total_usd, "unknownUSD": self.unknown_usd}
        data |= {"iterations": self._account.iterations, "dispatches": shared.dispatches}
        self._span.write("tree.final", data)
        self._span.end()
        if recorder.writer:
            recorder.writer.close()
        if shared.scratch:
            shared.scratch.cleanup()
        if recorder.broken and not reported and not error:
            raise recorder.broken


def _labels(labels: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(labels, Mapping) or len(labels) > MAX_LABELS:
        raise InputError(f"Give labels as a mapping of up to {MAX_LABELS} names to text.")
    return {str(k)[:MAX_TEXT_CHARS]: str(v)[:MAX_TEXT_CHARS] for k, v in labels.items()}


def _functions(given: Iterable[Function] | Mapping[str, Function]) -> dict[str, Function]:
    named = dict(given) if isinstance(given, Mapping) else {f.__name__: f for f in given}
    if taken := sorted(named.keys() & {*BUILT_IN, *DELEGATION_TOOLS}):
        raise InputError(f"{taken[0]} is the name of a built-in tool. Give your function another.")
    return named
