"""One dispatch from end to end: it is admitted or not, its invoker runs, and it is closed."""

from __future__ import annotations

import asyncio
import inspect
import os
import secrets
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import Any

from dispatcher.admission import admit, claim_task
from dispatcher.cancellation import Cancellation
from dispatcher.definition import Definition, load_definition
from dispatcher.ending import Ending, ending_of, never_started, record_end, record_start, replay_of
from dispatcher.errors import Refused, Stop
from dispatcher.order import Invoker, Order, Placement
from dispatcher.parent import RUNNING, Parent
from dispatcher.request import Request
from dispatcher.result import Result
from dispatcher.tasks import Claim
from dispatcher.threads import off_loop
from shp_trace.core.errors import InputError

_INHERITED = Placement()


class Child:
    """The state of one dispatch. `_close` undoes as much as `_open` got done."""

    definition: Definition

    def __init__(
        self,
        parent: Parent,
        definition_path: str | os.PathLike[str],
        prompt: str,
        order: Order,
        placement: Placement = _INHERITED,
    ) -> None:
        if not isinstance(prompt, str):
            raise InputError("Give the prompt as text.")
        self.parent, self.shared = parent, parent._shared
        self.prompt, self.order, self.placement = prompt, order, placement
        self.run_id = secrets.token_hex(16)
        self.cancellation = Cancellation(parent.cancellation, order.cancellation)
        self.context = parent._context()
        self.request: Request | None = None
        self._path = definition_path
        self._claim: Claim | None = None
        self._counted = False
        self._result: Result | None = None

    def run(self) -> Result:
        """Run the child on this thread."""
        ending = None
        try:
            if request := self._open():
                ending = Ending("completed", answer=_answer(self._invoke(request)))
        except BaseException as error:
            ending = self._stopped_by(error)
            if not ending or not isinstance(error, Exception):
                raise
        finally:
            self._close(ending)
        assert self._result
        return self._result

    async def arun(self) -> Result:
        """Run an async invoker on the loop, and all that can block on threads."""
        ending = None
        try:
            if request := await off_loop(self._open, self.cancellation.set):
                ending = Ending("completed", answer=_answer(await self._ainvoke(request)))
        except BaseException as error:
            ending = self._stopped_by(error)
            if not ending or not isinstance(error, Exception):
                raise
        finally:
            await off_loop(partial(self._close, ending), self.cancellation.set)
        assert self._result
        return self._result

    def _stopped_by(self, error: BaseException) -> Ending | None:
        if not isinstance(error, Exception):
            self.cancellation.set()  # Ctrl-C or a cancelled task: the descendants stop too.
        return ending_of(error, self.request) if self.request else None

    def _open(self) -> Request | None:
        """Give the request of a child that has started, or else set the result."""
        shared, root = self.shared, self.order.root
        self.definition = load_definition(self._path, Path(root) if root else shared.root)
        self._counted = shared.ledger.begin_work(self.parent._account)
        if not self._counted and self.parent._account.parent is None:
            raise InputError("This tree has ended. Dispatch inside its `with` block.")
        with shared.lock:
            shared.dispatches += 1
        try:
            if not self._counted:
                raise Refused("parent_ended", "The parent has ended, so it can start no child.")
            shared.recorder.check()
            if self.order.task_id:
                self._claim, check = claim_task(self)
                if earlier := self._claim.wait(check):
                    self._result = never_started(self, replay_of(earlier))
                    return None
            self.request = admit(self)
        except Stop as stop:
            self._result = never_started(self, Ending.of(stop))
            return None
        record_start(self, self.request)
        shared.recorder.check()
        if self._claim:
            claim, self._claim = self._claim, None
            try:
                claim.take(self.run_id)
            except BaseException:
                claim.release()
                raise
            self._claim = claim
        self.request._invoked = True
        return self.request

    def _invoker(self) -> Invoker:
        if self.order.invoker:
            return self.order.invoker
        from dispatcher.turn import run_turn  # Imports the model SDK, which is slow.

        return run_turn

    def _invoke(self, request: Request) -> object:
        running = RUNNING.set(request)
        try:
            with request._span.current():
                answer = self._invoker()(request)
                return _see_out(answer) if inspect.isawaitable(answer) else answer
        finally:
            RUNNING.reset(running)

    async def _ainvoke(self, request: Request) -> object:
        running = RUNNING.set(request)
        try:
            with request._span.current():
                answer: object
                if inspect.iscoroutinefunction(self.order.invoker):
                    answer = self.order.invoker(request)
                else:
                    answer = await off_loop(lambda: self._invoker()(request), self.cancellation.set)
                return await answer if inspect.isawaitable(answer) else answer
        finally:
            RUNNING.reset(running)

    def _close(self, ending: Ending | None) -> None:
        ledger, request = self.shared.ledger, self.request
        try:
            if request and ending:
                try:
                    ledger.close(request._account)
                except BaseException:  # Ctrl-C while descendants run.
                    self.cancellation.set()
                    ledger.close(request._account)
                    raise
                finally:
                    self._finish(request, ending)
        finally:
            if self._claim:
                self._claim.release()
            if self._counted:
                ledger.end_work(self.parent._account)

    def _finish(self, request: Request, ending: Ending) -> None:
        try:
            self._result = result = record_end(self, request, ending)
        finally:
            self.shared.ledger.release(request._account)
        if self._claim:
            kept = {"outcome": result.outcome, "code": result.code, "reason": result.reason}
            self._claim.finish(kept | {"answer": request.redact(result.answer)})


def _answer(value: object) -> str:
    if not isinstance(value, str | None):
        raise TypeError(f"An invoker gives its answer as text, not as {type(value).__name__}.")
    return value or ""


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
