"""The built-in invoker: asks the model, runs the tools that it calls, and asks again."""

import json
import re
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

import httpx2

from dispatcher.base.errors import Exhausted, Stop
from dispatcher.models.api import (
    CUT_SHORT,
    FILTERED,
    FINISHED,
    AskedCall,
    Conversation,
    Json,
    ModelApi,
    Step,
)
from dispatcher.models.chat import ChatApi, needs_key
from dispatcher.models.transport import FAULTS, StatusError, Transport, pause_after, read_key
from dispatcher.run.call import ModelCall
from dispatcher.run.state import ChildState
from dispatcher.tools.wording import decode

# A reply that comes just after the deadline has a known cost; one that we hang up on has not.
GRACE_SEC = 5.0
_ABOUT_THINKING = re.compile("reasoning|thinking", re.IGNORECASE)


def run_turn(child: ChildState) -> str:
    """Give the child's answer. The ledger ends the loop, by raising, if the model never does."""
    backend = child.capability.backend
    assert backend  # Admission has seen to that.
    api, key = ChatApi(backend), read_key(child.tree.api_key_env, required=needs_key(backend))
    transport = Transport(backend, api.headers(key))
    try:
        return _Turn(child, api, transport).run()
    finally:
        transport.close()


class _Turn:
    def __init__(self, child: ChildState, api: ModelApi, transport: Transport) -> None:
        self._child, self._api, self._transport = child, api, transport
        self._limits, self._tools = child.tree.ledger.limits, child.tools.schemas()
        self._thinking = child.thinking
        self._cap = self._limits.max_output_tokens

    def run(self) -> str:
        child = self._child
        child.messages[-1]["id"] = "task"
        while True:
            step = self._api.decode(self._complete())
            child.messages.append(_as_message(step, child))
            child.partial_answer = step.text or child.partial_answer
            # A call that was cut short fails alone, and the model can try a smaller one.
            if not (step.calls and step.ending == CUT_SHORT):
                self._check_whole(step)
            if not step.calls:
                return step.text
            for call, result in zip(step.calls, _run_calls(step.calls, child), strict=True):
                child.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    def _complete(self) -> Json:
        """Give the reply to one step's request, trying again after faults that may pass."""
        attempts = retries = 0
        while True:
            attempts += 1
            try:
                return self._attempt(retry=attempts > 1)
            except FAULTS as error:
                if self._adapt(error):
                    continue
                self._child.checkpoint()
                pause = pause_after(error, retries)
                if pause is None or pause > self._child.seconds_left:
                    raise self._failure(error, attempts) from error
                retries += 1
                self._child.account.cancellation.wait(pause)

    def _attempt(self, *, retry: bool) -> Json:
        child, api, most = self._child, self._api, self._limits.max_output_tokens
        with ModelCall(child, api.bound(self._body(most)), most, retry=retry) as call:
            self._cap = cap = call.max_output_tokens
            seconds = max(child.seconds_left, 0) + GRACE_SEC
            try:
                reply = self._transport.post(api.path, api.capped(self._body(cap), cap), seconds)
            except StatusError as error:
                call.settle(api.usage(error.body), failure=error)
                raise
            call.settle(api.usage(reply))
        return reply

    def _body(self, cap: int) -> Json:
        # Thinking is billed as output and counts toward the cap, so leave room for an answer.
        child, budget = self._child, self._thinking and min(self._thinking, cap * 3 // 4)
        if budget != self._thinking:
            reason = f"Thinking may take three quarters of the output cap of {cap:,} tokens."
            child.adjust("thinking", self._thinking, budget, reason)
        return self._api.encode(
            Conversation(child.model or "", child.messages, budget), self._tools
        )

    def _adapt(self, error: Exception) -> bool:
        """Change what a server's rejection complains of, and say whether anything changed."""
        if not isinstance(error, StatusError) or error.status not in (400, 422):
            return False
        if self._api.adapt(str(error)):
            return True
        if self._thinking is None or not _ABOUT_THINKING.search(str(error)):
            return False
        reason = "The backend rejected the setting, so its own default applied."
        self._child.adjust("thinking", self._thinking or False, None, reason)
        self._thinking = None
        return True

    def _failure(self, error: Exception, attempts: int) -> Stop:
        status = error.status if isinstance(error, StatusError) else None
        what = "timed out" if isinstance(error, httpx2.TimeoutException) else "gave no answer"
        what = f"answered {status}" if status else what
        reason = f"The backend {self._child.capability.backend} {what} (attempt {attempts})."
        if status == 401:
            reason += f" Check the key in {self._child.tree.api_key_env}."
        return Stop("model_error", reason, message=str(error)[:4096])

    def _check_whole(self, step: Step) -> None:
        """Only an ending that is known to be good may pass for a complete answer."""
        if step.ending == FINISHED:
            return
        if step.ending == FILTERED:
            raise Stop("content_filter", "The backend's content filter stopped the answer.")
        if step.ending != CUT_SHORT:
            reason = f"The reply's finish reason is {step.ending[:80]!r}, so it may not be whole."
            raise Stop("model_reply", reason)
        if self._cap < self._limits.max_output_tokens:
            reason = (
                f"The answer was cut at {self._cap:,} tokens, which was all that the money left "
                "could buy. Raise max_total_usd or max_child_usd."
            )
            raise Exhausted("budget_usd", reason)
        reason = (
            f"The answer was cut short, by the cap of {self._cap:,} tokens or by the model's "
            "context. Raise max_output_tokens, or ask for less."
        )
        raise Exhausted("output_tokens", reason)


def _run_calls(calls: list[AskedCall], child: ChildState) -> list[str]:
    """Run children side by side, and every other tool in the order asked."""
    results: list[str | Future[str]] = []
    with ThreadPoolExecutor(child.tree.ledger.limits.max_concurrency, "shp-child") as pool:
        for call in calls:
            run = partial(child.tools.call, call.name, call.arguments, call_id=call.id)
            is_child = call.name == "invoke_agent"
            results.append(pool.submit(copy_context().run, run) if is_child else run())
    return [result if isinstance(result, str) else result.result() for result in results]


def _as_message(step: Step, child: ChildState) -> Json:
    message: Json = {"id": f"step_{child.iteration}", "role": "assistant"}
    message |= child.redact({"content": step.text, **step.echo})
    if step.calls:
        message["content"] = message["content"] or None
        message["tool_calls"] = [_as_tool_call(call, child) for call in step.calls]
    return message


def _as_tool_call(call: AskedCall, child: ChildState) -> Json:
    try:
        arguments = child.redact(decode(call.arguments))
    except ValueError:
        arguments = {}  # Servers reject a conversation in which they cannot parse a call.
    function = {"name": call.name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function, **call.echo}
