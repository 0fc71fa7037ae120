"""Admits children, and holds and settles their requests, in integer nano-dollars."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from dispatcher.base.cancellation import POLL_SEC, Cancellation
from dispatcher.base.clock import Clock
from dispatcher.base.errors import Cancelled, Exhausted, Refused, Stop
from dispatcher.base.limits import Limits, cap_nano
from dispatcher.budget import stops
from dispatcher.budget.account import Account, Hold

MIN_OUTPUT_TOKENS = 1024
NEVER = 2**63 - 1


class WouldWait(Exception):
    """A hold that may not wait cannot be had at once. Nothing has changed."""


@dataclass(frozen=True, slots=True)
class Ask:
    """What a dispatch asks of the ledger. None is as much as the limits give."""

    cancellation: Cancellation
    nano: int | None
    iterations: int | None
    seconds: float | None
    metered: bool
    follows_siblings: bool
    refusal: Stop | None
    """A refusal of its capability, which comes after those of the limits."""
    waits: bool = False
    """Whether it waits, up to its parent's deadline, for what running children will give back."""


class Ledger:
    """One for each tree. `total` is the whole tree's use, and the account of its root.

    With `per_call`, each child of the root has a deadline and a fan-out count of its own.
    """

    def __init__(self, limits: Limits, cancellation: Cancellation, per_call: bool = False) -> None:
        self.limits, self.clock, self._per_call = limits, Clock(), per_call
        now = self.clock.now()
        deadline = NEVER if per_call else now + _ticks(limits.max_duration_sec)
        money, iterations = cap_nano(limits.max_total_usd), limits.max_total_iterations
        self.total = Account(None, 0, cancellation, now, deadline, money, iterations)
        self._child_nano = cap_nano(limits.max_child_usd)
        self._lent_nano = self._lent_iterations = self._slots = 0
        self._changed = threading.Condition(threading.Lock())
        self._waiting: deque[object] = deque()

    @property
    def left_nano(self) -> int:
        """The cap less settled and unknown spend, and less what unmetered children may spend."""
        return self.total.left_nano - self._lent_nano

    @property
    def left_iterations(self) -> int:
        return self.total.allowance_iterations - self.total.iterations - self._lent_iterations

    def checkpoint(self, account: Account) -> int:
        """Give the time, if work may start at it."""
        if account.cancellation.is_set():
            raise Cancelled("cancelled", "The child was cancelled.")
        now = self.clock.now()
        if now >= account.deadline_ns:
            raise stops.deadline(Cancelled, self._seconds_allowed(account))
        return now

    def admit(self, parent: Account, ask: Ask) -> Account:
        """Open an account for a child, or raise why not. A refusal changes nothing."""
        with self._changed:
            while not self._has_slot(parent, ask):
                self._changed.wait(POLL_SEC)
            account = self._new_account(parent, ask)
            if ask.refusal:
                raise ask.refusal
            self._slots += self._needs_slot(parent)
            parent.children += 1
            parent.running_children += 1
            if account.lent:
                self._lent_nano += account.allowance_nano
                self._lent_iterations += account.allowance_iterations
            return account

    def _needs_slot(self, parent: Account) -> bool:
        """A child that has no running child lends its own slot, so nesting cannot deadlock."""
        return parent is self.total or parent.running_children > 0

    def _has_slot(self, parent: Account, ask: Ask) -> bool:
        """Raise, or say whether the child can start now rather than after a sibling."""
        limits = self.limits
        if ask.cancellation.is_set():
            raise Cancelled("cancelled_before_start", "The child was cancelled before it started.")
        if parent.depth >= limits.max_depth:
            raise stops.shape(Refused, "depth", limits.max_depth, parent.depth + 1)
        children = 0 if self._per_call and parent is self.total else parent.children
        if children >= limits.max_fan_out:
            raise stops.shape(Refused, "fan_out", limits.max_fan_out, children + 1)
        free = self._slots + self._needs_slot(parent) <= limits.max_concurrency
        if ask.waits:
            if ask.refusal or self.clock.now() >= parent.deadline_ns:
                return True  # To be refused.
            # Only a parent's own children are sure to end without it.
            return free and not (parent.running_children and self._all_is_promised(ask))
        if free:
            return True
        if ask.follows_siblings and parent.running_children:
            return False
        raise stops.shape(Refused, "concurrency", limits.max_concurrency, self._slots + 1)

    def _all_is_promised(self, ask: Ask) -> bool:
        """Say whether a child lacks only money or iterations that others may not use up."""
        total = self.total
        unspent = total.left_nano > 0 and total.iterations < total.allowance_iterations
        return unspent and (self._nano_for(ask) <= 0 or self.left_iterations <= 0)

    def _nano_for(self, ask: Ask) -> int:
        # Nothing can stop an unmetered invoker, so it is promised no money that a hold may use.
        return self.left_nano - (0 if ask.metered else self.total.held_nano)

    def _new_account(self, parent: Account, ask: Ask) -> Account:
        limits, now = self.limits, self.clock.now()
        seconds = limits.max_duration_sec if ask.seconds is None else ask.seconds
        deadline = min(parent.deadline_ns, now + _ticks(min(seconds, limits.max_duration_sec)))
        if now >= deadline:
            own = now < parent.deadline_ns
            raise stops.deadline(Refused, seconds if own else self._seconds_allowed(parent))
        left = self._nano_for(ask)
        if left <= 0:
            cap = self.total.allowance_nano
            raise stops.money(Refused, "max_total_usd", cap, left, lent=self._lent_nano)
        nano = min(left, self._child_nano, left if ask.nano is None else ask.nano)
        if not nano:
            raise stops.money(Refused, "max_usd" if self._child_nano else "max_child_usd", 0, 0)
        if self.left_iterations <= 0:
            raise stops.iterations(Refused, "max_total_iterations", limits.max_total_iterations)
        iterations = min(self.left_iterations, limits.max_child_iterations, ask.iterations or NEVER)
        if not iterations:
            raise stops.iterations(Refused, "max_child_iterations", 0)
        depth, lent = parent.depth + 1, not ask.metered
        return Account(parent, depth, ask.cancellation, now, deadline, nano, iterations, lent)

    def _seconds_allowed(self, account: Account) -> float:
        while account.parent and account.parent.deadline_ns == account.deadline_ns:
            account = account.parent
        return (account.deadline_ns - account.started_ns) / 1e9

    def hold(
        self,
        account: Account,
        cost: Callable[[int], int],
        output_tokens: int,
        least_tokens: int,
        retry: bool,
        check: Callable[[], int],
        wait: bool = True,
    ) -> Hold:
        """Hold the most that a request can `cost` for so many output tokens, or for the least.

        A hold that only other holds keep out waits its turn. `check` gives the time, or raises.
        """
        ticket = object()
        with self._changed:
            self._waiting.append(ticket)
            try:
                while True:
                    now = check()
                    if not retry:
                        self._check_iterations(account)
                    tokens = self._affordable(account, cost, output_tokens, least_tokens)
                    free = self.left_nano - self.total.held_nano
                    free = min(free, account.left_nano - account.held_nano)
                    if self._waiting[0] is ticket and cost(tokens) <= max(free, 0):
                        break
                    if not wait:
                        raise WouldWait
                    self._changed.wait(POLL_SEC)
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()
            for each in {account, self.total}:
                each.held_nano += cost(tokens)
                each.iterations += not retry
            return Hold(account, cost(tokens), tokens, now, account.iterations)

    def _check_iterations(self, account: Account) -> None:
        limits, allowance = self.limits, account.allowance_iterations
        if self.left_iterations <= 0:
            raise stops.iterations(Exhausted, "max_total_iterations", limits.max_total_iterations)
        if account.iterations >= allowance:
            asked = allowance < limits.max_child_iterations
            limit = "max_iterations" if asked else "max_child_iterations"
            raise stops.iterations(Exhausted, limit, allowance)

    def _affordable(
        self, account: Account, cost: Callable[[int], int], most: int, least: int
    ) -> int:
        left, least = min(self.left_nano, account.left_nano), min(least, most)
        if cost(most) <= left:
            return most
        if cost(least) > self.left_nano:
            cap, lent = self.total.allowance_nano, self._lent_nano
            raise stops.money(Exhausted, "max_total_usd", cap, self.left_nano, cost(least), lent)
        if cost(least) > left:
            limit = "max_usd" if account.allowance_nano < self._child_nano else "max_child_usd"
            raise stops.money(Exhausted, limit, account.allowance_nano, left, cost(least))
        while most - least > 1:
            middle = (least + most) // 2
            least, most = (middle, most) if cost(middle) <= left else (least, middle)
        return least

    def settle(self, hold: Hold, nano: int, known: bool) -> None:
        """End a hold at its real cost or, where that is not known, at the most that it can be."""
        with self._changed:
            assert not hold.ended
            hold.ended = True
            for each in {hold.account, self.total}:
                each.held_nano -= hold.nano
                each.settled_nano += nano if known else 0
                each.unknown_nano += 0 if known else nano
            self._changed.notify_all()

    def repay(self, account: Account, nano: int, unknown_nano: int, iterations: int) -> None:
        """Charge what an unmetered child used, and take back the rest of its allowance."""
        with self._changed:
            assert account.lent
            account.lent = False
            self._lent_nano -= account.allowance_nano
            self._lent_iterations -= account.allowance_iterations
            for each in (account, self.total):
                each.settled_nano += nano
                each.unknown_nano += unknown_nano
                each.iterations += iterations

    def begin_work(self, account: Account) -> bool:
        """Keep an agent from ending until `end_work`. False: it has ended already."""
        with self._changed:
            account.open_work += not account.closed
            return not account.closed

    def end_work(self, account: Account) -> None:
        with self._changed:
            account.open_work -= 1
            self._changed.notify_all()

    def close(self, account: Account) -> None:
        """Let no more work begin, and wait for that which has."""
        with self._changed:
            account.closed = True
            while account.open_work:
                self._changed.wait()

    def release(self, account: Account) -> None:
        """Free the slot of a child that has ended and written its final record."""
        with self._changed:
            assert account.parent
            assert not account.held_nano
            account.parent.running_children -= 1
            self._slots -= self._needs_slot(account.parent)
            self._changed.notify_all()


def _ticks(seconds: float) -> int:
    return round(seconds * 10**7) * 100
