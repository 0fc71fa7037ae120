"""One agent's part of the ledger."""

from __future__ import annotations

from dataclasses import dataclass

from dispatcher.base.cancellation import Cancellation


@dataclass(slots=True, eq=False)
class Account:
    """Its own use, without its descendants'. Only the ledger changes it, under its lock."""

    parent: Account | None
    depth: int
    cancellation: Cancellation
    started_ns: int
    deadline_ns: int
    allowance_nano: int
    allowance_iterations: int
    lent: bool = False
    """Whether the whole allowance counts as spent, since the invoker is not metered."""
    settled_nano: int = 0
    unknown_nano: int = 0
    held_nano: int = 0
    iterations: int = 0
    children: int = 0
    running_children: int = 0
    open_work: int = 0
    """Dispatches, model calls and tool calls that must end before this agent does."""
    closed: bool = False

    @property
    def left_nano(self) -> int:
        """The allowance less settled and unknown spend. Holds do not lower it."""
        return self.allowance_nano - self.settled_nano - self.unknown_nano


@dataclass(slots=True, eq=False)
class Hold:
    """The worst case of one request, set aside until the ledger ends it."""

    account: Account
    nano: int
    output_tokens: int
    granted_ns: int
    iteration: int
    ended: bool = False
