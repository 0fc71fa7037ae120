"""A tree: one root capability, one ledger and one stream, for any number of children."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from opentelemetry.trace import TracerProvider

from dispatcher.base.cancellation import Cancellation, Token
from dispatcher.base.limits import Limits, cap_nano
from dispatcher.base.threads import off_loop
from dispatcher.budget.ledger import Ledger
from dispatcher.budget.pricing import Pricing
from dispatcher.capability.grants import DELEGATION_TOOLS, Capability
from dispatcher.capability.names import BUILT_IN, spelled_out
from dispatcher.models.formats import format_named
from dispatcher.recording.recorder import MAX_TEXT_CHARS, Author, RecordedSpan, Recorder
from dispatcher.recording.tasks import TaskStore
from dispatcher.run.request import Location, Parent
from dispatcher.run.state import RUNNING, AgentState, ChildState, Delegation, TreeState
from shp_trace.core.errors import InputError
from shp_trace.core.money import to_usd
from shp_trace.core.prices import Prices
from shp_trace.core.writer import timestamp
from shp_trace.otel.live import LiveTracer, parse_traceparent

if TYPE_CHECKING:
    from dispatcher.hosts.config import Config
    from dispatcher.tools.mcp.servers import Servers
    from dispatcher.tools.tool import Tool

MAX_LABELS = 256

Function = Callable[..., Any]


class Tree(Parent):
    """Use with `with` or `async with`; the block ends once every child has.

    `docs/reference/dispatcher.md` describes each argument.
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
        api: str = "chat",
        api_key_env: str | None = None,
        functions: Iterable[Function] | Mapping[str, Function] = (),
        mcp_servers: Mapping[str, Mapping[str, Any]] | None = None,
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
        self.capability = capability or _usual_capability(self.folder, bool(mcp_servers))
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
        self._scope, self._running = ExitStack(), ExitStack()
        self._servers = _mcp_servers(mcp_servers) if mcp_servers else None
        key_variable = format_named(api).key_variable
        self._stream = (events, include_content)
        self._settings = partial(
            TreeState,
            pricing=Pricing(Prices(prices)),
            turn=_turn,
            delegation=self._delegation,
            functions=_functions(functions),
            api=api,
            api_key_env=api_key_env or key_variable,
            principal=principal,
            root=None if root is None else Path(root).resolve(),
            task_store=None if state is None else TaskStore(state),
        )

    @classmethod
    def from_config(cls, path: Location | Config, **options: Any) -> Self:
        """Make a tree from a TOML config, whose agents `invoke_agent` offers. `options` win."""
        from dispatcher.hosts.config import Config, load_config  # pydantic is slow to import.

        config = path if isinstance(path, Config) else load_config(path)
        tree = cls(**config.settings(options))
        tree._config = config
        return tree

    def _delegation(self, caller: AgentState) -> Delegation:
        from dispatcher.hosts.delegation import DelegationTools

        return DelegationTools(caller, self._config)

    def __getattr__(self, name: str) -> Any:
        if name == "agent_state":
            raise InputError("This tree has not started. Use it as `with Tree(...) as tree:`.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def total_usd(self) -> Decimal:
        """What the tree has spent, exactly."""
        return to_usd(self.agent_state.account.settled_nano)

    @property
    def unknown_usd(self) -> Decimal:
        """The most that it has spent beyond that, on requests whose fate is unknown."""
        return to_usd(self.agent_state.account.unknown_nano)

    @property
    def held_usd(self) -> Decimal:
        """What is set aside for requests in flight."""
        return to_usd(self.agent_state.account.held_nano)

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
            if "agent_state" in vars(self):
                await off_loop(partial(self._end, error))
            raise
        return self._become_current()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        await off_loop(partial(self._end, error), self.cancellation.set)

    def _become_current(self) -> Self:
        self._scope.enter_context(self.agent_state.span.current())
        self._scope.callback(RUNNING.reset, RUNNING.set(self.agent_state))
        return self

    def _start(self) -> None:
        if "agent_state" in vars(self):
            raise InputError("A tree runs once. Make another.")
        with ExitStack() as running:
            # First, so that a slow start takes none of the tree's time.
            servers, stopped = self._servers, self.cancellation.is_set
            mcp_tools = running.enter_context(servers.running(stopped)) if servers else {}
            if mcp_tools:
                tools = spelled_out(self.capability.tools, mcp_tools)
                self.capability = self.capability.narrow(tools=tools)
            self._open_root(mcp_tools)
            self._running = running.pop_all()

    def _open_root(self, mcp_tools: Mapping[str, Tool]) -> None:
        ledger = Ledger(self.limits, self.cancellation, self._per_call)
        author, (events, content) = Author(self.run_id, self.capability.redaction), self._stream
        recorder = Recorder(events, self._tracer, ledger.clock, author, content)
        root = AgentState(
            tree=self._settings(ledger=ledger, recorder=recorder, mcp_tools=mcp_tools),
            account=ledger.total,
            author=author,
            capability=self.capability,
            task_owner=self._parent_id,
            folder=self.folder,
            model=self.model,
            project=self.project,
        )
        opening, started = self._opening(root), ledger.total.started_ns
        root.span = RecordedSpan(recorder, author, "tree.start", opening, self._above, started)
        if recorder.broken:
            root.span.end()
            raise recorder.broken
        self.agent_state = root

    def _opening(self, root: AgentState) -> dict[str, Any]:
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
            "deadline": None if self._per_call else timestamp(root.account.deadline_ns),
            "perCall": self._per_call or None,
            "grants": self.capability.grants,
            "guards": self.capability.guards,
            "project": self.project,
            "folder": self.folder.as_posix(),
            "principal": root.tree.principal,
            "labels": self._labels or None,
            "configHash": self._config and self._config.hash,
        }

    def _end(self, error: BaseException | None) -> None:
        if error and not isinstance(error, Exception):
            self.cancellation.set()
        try:
            self.agent_state.tree.ledger.close(self.agent_state.account)
        except BaseException:  # Ctrl-C while children run.
            self.cancellation.set()
            self.agent_state.tree.ledger.close(self.agent_state.account)
            raise
        finally:
            with self._running:
                self._write_final(error)

    def _closing(self, error: BaseException | None) -> dict[str, Any]:
        tree = self.agent_state.tree
        failed = "failed" if error or tree.recorder.broken else "completed"
        data: dict[str, Any] = {"outcome": "cancelled" if self.cancellation.is_set() else failed}
        data |= {"totalUSD": self.total_usd, "unknownUSD": self.unknown_usd}
        data |= {"iterations": self.agent_state.account.iterations, "dispatches": tree.dispatches}
        return data

    def _write_final(self, error: BaseException | None) -> None:
        tree, recorder = self.agent_state.tree, self.agent_state.tree.recorder
        reported = recorder.broken  # The results of its children have said so.
        self.agent_state.span.write("tree.final", self._closing(error))
        self.agent_state.span.end()
        if recorder.writer:
            recorder.writer.close()
        if tree.scratch:
            tree.scratch.cleanup()
        if recorder.broken and not reported and not error:
            raise recorder.broken


def _turn(child: ChildState) -> str:
    from dispatcher.hosts.turn import run_turn  # A child with its own invoker needs no HTTP.

    return run_turn(child)


def _usual_capability(folder: Path, has_servers: bool) -> Capability:
    reading = Capability.read_only(folder)
    return reading.narrow(reach={*reading.reach, "mcp"}) if has_servers else reading


def _mcp_servers(given: Mapping[str, object]) -> Servers:
    try:
        from dispatcher.tools.mcp.servers import Servers
    except ImportError as error:
        raise InputError("MCP servers need an extra: pip install 'shp-trace[mcp]'.") from error
    return Servers(given)


def _labels(labels: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(labels, Mapping) or len(labels) > MAX_LABELS:
        raise InputError(f"Give labels as a mapping of up to {MAX_LABELS} names to text.")
    return {str(k)[:MAX_TEXT_CHARS]: str(v)[:MAX_TEXT_CHARS] for k, v in labels.items()}


def _functions(given: Iterable[Function] | Mapping[str, Function]) -> dict[str, Function]:
    named = dict(given) if isinstance(given, Mapping) else {f.__name__: f for f in given}
    if taken := sorted(named.keys() & {*BUILT_IN, *DELEGATION_TOOLS}):
        raise InputError(f"{taken[0]} is the name of a built-in tool. Give your function another.")
    return named
