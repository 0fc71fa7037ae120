"""One dispatch from end to end: it is admitted or not, its invoker runs, and it is closed."""

from __future__ import annotations

import asyncio
import inspect
import os
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from dispatcher.base.cancellation import Cancellation
from dispatcher.base.definition import Definition, load_definition
from dispatcher.base.errors import Refused, Stop
from dispatcher.base.threads import off_loop
from dispatcher.recording.tasks import Claim
from dispatcher.run.admission import Applicant, admit, claim_task
from dispatcher.run.ending import (
    Ending,
    completion,
    ending_of,
    never_started,
    record_end,
    record_start,
    replay_of,
    to_store,
)
from dispatcher.run.order import Order, Placement
from dispatcher.run.result import Result, reply_fields
from dispatcher.run.state import RUNNING, AgentState, ChildState
from shp_trace.core.errors import InputError

_INHERITED = Placement()


Facade = Callable[[ChildState], object]


class Child:
    """One dispatch. `run` is `open`, the invoker and `close`; a host may call those two itself."""

    _applicant: Applicant

    def __init__(
        self,
        parent: AgentState,
        definition: Definition | str | os.PathLike[str],
        prompt: str,
        order: Order,
        placement: Placement = _INHERITED,
    ) -> None:
        if not isinstance(prompt, str):
            raise InputError("Give the prompt as text.")
        self._parent, self._tree, self._order = parent, parent.tree, order
        self._definition, self._prompt, self._placement = definition, prompt, placement
        self._cancellation = Cancellation(parent.account.cancellation, order.cancellation)
        self._span_context = parent.span_context()
        self._claim: Claim | None = None
        self._counted = False
        self.state: ChildState | None = None
        self.result: Result | None = None

    def run(self, facade: Facade) -> Result:
        """Run the child on this thread. Its invoker is given `facade(state)`."""
        ending = None
        try:
            if state := self.open():
                ending = completion(self._invoke(state, facade), state)
        except BaseException as error:
            ending = self._stopped_by(error)
            if not ending or not isinstance(error, Exception):
                raise
        finally:
            self.close(ending)
        assert self.result
        return self.result

    async def arun(self, facade: Facade) -> Result:
        """Run an async invoker on the loop, and all that can block on threads."""
        ending = None
        try:
            if state := await off_loop(self.open, self._cancellation.set):
                end = partial(completion, await self._ainvoke(state, facade), state)
                ending = await off_loop(end) if state.output_schema else end()
        except BaseException as error:
            ending = self._stopped_by(error)
            if not ending or not isinstance(error, Exception):
                raise
        finally:
            await off_loop(partial(self.close, ending), self._cancellation.set)
        assert self.result
        return self.result

    def _stopped_by(self, error: BaseException) -> Ending | None:
        if not isinstance(error, Exception):
            self._cancellation.set()  # Ctrl-C or a cancelled task: the descendants stop too.
        return ending_of(error, self.state) if self.state else None

    def open(self) -> ChildState | None:
        """Give the state of a child that has started, or else set `result`. Then `close`."""
        tree, definition, root = self._tree, self._definition, self._order.root
        if not isinstance(definition, Definition):
            definition = load_definition(definition, Path(root) if root else tree.root)
        asked = (self._parent, definition, self._prompt, self._order, self._placement)
        run_id = secrets.token_hex(16)
        child = self._applicant = Applicant(*asked, run_id, self._cancellation, self._span_context)
        self._counted = tree.ledger.begin_work(self._parent.account)
        if not self._counted and self._parent.account.parent is None:
            raise InputError("This tree has ended. Dispatch inside its `with` block.")
        try:
            if not self._counted:
                raise Refused("parent_ended", "The parent has ended, so it can start no child.")
            tree.recorder.check()
            if self._order.task_id:
                self._claim, check = claim_task(child)
                if earlier := self._claim.wait(check):
                    self.result = never_started(child, replay_of(earlier, child.output_schema))
                    return None
            self.state = admit(child)
        except Stop as stop:
            self.result = never_started(child, Ending.of(stop))
            return None
        record_start(child, self.state)
        tree.recorder.check()
        if self._claim:
            claim, self._claim = self._claim, None
            try:
                claim.take(run_id)
            except BaseException:
                claim.release()
                raise
            self._claim = claim
        self.state.invoked = True
        return self.state

    def _work(self, state: ChildState, facade: Facade) -> object:
        invoker = self._order.invoker
        return invoker(facade(state)) if invoker else self._tree.turn(state)

    def _invoke(self, state: ChildState, facade: Facade) -> object:
        running = RUNNING.set(state)
        try:
            with state.span.current():
                answer = self._work(state, facade)
                return _see_out(answer) if inspect.isawaitable(answer) else answer
        finally:
            RUNNING.reset(running)

    async def _ainvoke(self, state: ChildState, facade: Facade) -> object:
        running = RUNNING.set(state)
        try:
            with state.span.current():
                answer: object
                if inspect.iscoroutinefunction(self._order.invoker):
                    answer = self._work(state, facade)
                else:
                    answer = await off_loop(
                        partial(self._work, state, facade), self._cancellation.set
                    )
                return await answer if inspect.isawaitable(answer) else answer
        finally:
            RUNNING.reset(running)

    def close(self, ending: Ending | None) -> None:
        """Wait for the child's work, record its end, and undo as much as `open` got done."""
        ledger, state = self._tree.ledger, self.state
        try:
            if state and ending:
                try:
                    ledger.close(state.account)
                except BaseException:  # Ctrl-C while descendants run.
                    self._cancellation.set()
                    ledger.close(state.account)
                    raise
                finally:
                    self._finish(state, ending)
        finally:
            if self._claim:
                self._claim.release()
            if result := self.result:
                ids = filter(None, (result.run_id, result.replay_of))
                self._parent.replies |= dict.fromkeys(ids, reply_fields(result))
            if self._counted:
                ledger.end_work(self._parent.account)

    def _finish(self, state: ChildState, ending: Ending) -> None:
        self._parent.meter.unbounded |= state.meter.unbounded
        try:
            self.result = result = record_end(self._applicant, state, ending)
        finally:
            self._tree.ledger.release(state.account)
        if self._claim:
            self._claim.finish(to_store(result, state))


def _see_out(awaitable: Awaitable[Any]) -> Any:
    """Run an async invoker for a caller that is not async."""

    async def wait() -> Any:
        return await awaitable

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(wait())
    if inspect.iscoroutine(awaitable):
        awaitable.close()
    raise InputError("Inside a running event loop, use `await adispatch(...)` for async invokers.")
