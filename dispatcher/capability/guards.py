"""The host's own gates: decision controls judge a call, and an execution contract runs it."""

import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from shp_trace.core.access import Denied
from shp_trace.core.errors import InputError


@dataclass(frozen=True)
class Executed:
    """An execution contract's reply that it ran the call, and what the model should see."""

    result: Any


@dataclass(frozen=True)
class ToolCall:
    """What a control or a contract is told. Changing it changes nothing."""

    tool: str
    call_id: str
    run_id: str
    iteration: int | None
    origin: str
    trust: str
    arguments: Mapping[str, Any]
    original_arguments: Mapping[str, Any]
    folder: Path
    """The child's working folder."""
    kind: str | None = None
    """`Terminal`, `FileMutation`, `UserTool` or `McpTool`; None where no contract applies."""
    target: str | None = None
    """The resolved path, the URL without its query, the command, or the tool's name."""
    result: str | None = None
    """After the call: what the model is about to see."""


@dataclass(frozen=True)
class Decision:
    """A control's reply. `modify` gives new `arguments` before a call, or a new `result` after."""

    decision: Literal["allow", "deny", "modify"]
    reason: str = ""
    _: KW_ONLY
    arguments: Mapping[str, Any] | None = None
    result: str | None = None
    policy_id: str | None = None


Hook = Callable[[ToolCall], Decision | Awaitable[Decision]]


def _new_id() -> str:
    # Not id(): an address is reused once its object has gone, and again in the next process.
    return secrets.token_hex(6)


def _name(function: object) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)


@dataclass(frozen=True, eq=False)
class DecisionControl:
    """Functions, plain or async, that judge each call before it runs and its result after.

    An exception or any reply but a sound `Decision` denies, unless `fail_open` is set.
    """

    pre: Hook | None = None
    post: Hook | None = None
    _: KW_ONLY
    policy_id: str | None = None
    fail_open: bool = False
    _id: str = field(default_factory=_new_id, init=False, repr=False)

    def __post_init__(self) -> None:
        hooks = [hook for hook in (self.pre, self.post) if hook is not None]
        if not hooks or not all(map(callable, hooks)):
            raise InputError("A decision control needs a function as pre, as post, or as both.")

    def describe(self) -> str:
        """Give the guard's text for the stream."""
        return f"control:{self.policy_id or _name(self.pre or self.post)}#{self._id}"


@dataclass(frozen=True, eq=False)
class ExecutionContract:
    """A function, plain or async, that runs commands, writes and user tools in our place.

    It replies `Executed(result)` or `Denied(reason)`. Anything else denies: we never fall back
    to running the call ourselves. With None, a contract is required and every dispatch refused.
    """

    execute: Callable[[ToolCall], Executed | Denied | Awaitable[Executed | Denied]] | None
    _id: str = field(default_factory=_new_id, init=False, repr=False)

    def describe(self) -> str:
        """Give the guard's text for the stream."""
        return f"contract:{_name(self.execute)}#{self._id}"
