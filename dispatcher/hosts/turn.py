"""The built-in invoker: asks the model, runs the tools that it calls, and asks again."""

import json
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import partial

from dispatcher.base.errors import Exhausted, Stop
from dispatcher.base.output import Misfit
from dispatcher.hosts.asking import Asker
from dispatcher.models.api import CUT_SHORT, FILTERED, FINISHED, NATIVE, AskedCall, Json, Step
from dispatcher.run.state import ChildState
from dispatcher.tools.wording import decode


def run_turn(child: ChildState) -> str:
    """Give the child's answer. The ledger ends the loop, by raising, if the model never does."""
    child.messages[-1]["id"] = "task"
    with closing(Asker(child)) as asker:
        answer = _answer(child, asker)
        while misfit := child.misfit(answer):
            child.messages.append({"role": "user", "content": child.redact(misfit.correction)})
            try:
                answer = _answer(child, asker)
            except Exhausted as stop:
                raise Misfit(misfit.faults, stop.reason) from stop
        return answer


def _answer(child: ChildState, asker: Asker) -> str:
    while True:
        step = asker.step()
        child.messages.append(_as_message(step, child))
        child.partial_answer = step.text or child.partial_answer
        # A call that was cut short fails alone, and the model can try a smaller one.
        if not (step.calls and step.ending == CUT_SHORT):
            _check_whole(step, asker.cap, child)
        if not step.calls:
            return step.text
        for call, result in zip(step.calls, _run_calls(step.calls, child), strict=True):
            child.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def _check_whole(step: Step, cap: int, child: ChildState) -> None:
    """Only an ending that is known to be good may pass for a complete answer."""
    if step.ending == FINISHED:
        return
    if step.ending == FILTERED:
        raise Stop("content_filter", "The backend's content filter stopped the answer.")
    if step.ending != CUT_SHORT:
        reason = f"The reply's finish reason is {step.ending[:80]!r}, so it may not be whole."
        raise Stop("model_reply", reason)
    if cap < child.tree.ledger.limits.max_output_tokens:
        reason = (
            f"The answer was cut at {cap:,} tokens, which was all that the money left "
            "could buy. Raise max_total_usd or max_child_usd."
        )
        raise Exhausted("budget_usd", reason)
    reason = (
        f"The answer was cut short, by the cap of {cap:,} tokens or by the model's "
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
    if step.native is not None:
        message[NATIVE] = step.native  # The backend wrote it, so there is nothing to keep from it.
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
