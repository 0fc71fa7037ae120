"""A dispatch's first and final records, and the result that repeats the final one."""

from __future__ import annotations

import asyncio
import json
from dataclasses import dataclass, replace
from typing import Any

from dispatcher.base.errors import Refused, Stop
from dispatcher.base.output import Misfit, OutputSchema
from dispatcher.recording.recorder import Author, RecordedSpan
from dispatcher.recording.tasks import Earlier
from dispatcher.run.admission import Applicant
from dispatcher.run.handoff import recorded_evidence
from dispatcher.run.result import Result
from dispatcher.run.state import ChildState
from shp_trace.core.money import to_usd
from shp_trace.core.writer import timestamp


@dataclass(slots=True)
class Ending:
    """How a dispatch ended."""

    outcome: str
    code: str | None = None
    reason: str | None = None
    answer: str = ""
    asked: str | None = None
    limit: str | None = None
    message: str | None = None
    error: BaseException | None = None
    replay_of: str | None = None
    original_outcome: str | None = None
    output: Any = None

    @classmethod
    def of(cls, stop: Stop) -> Ending:
        return cls(stop.outcome, stop.code, stop.reason, "", stop.asked, stop.limit, stop.message)


def ending_of(error: BaseException, state: ChildState) -> Ending:
    """Give the outcome that an invoker's exception stands for."""
    cause = error
    while isinstance(cause, BaseExceptionGroup):  # As an asyncio.TaskGroup raises.
        others = (each for each in cause.exceptions if not isinstance(each, Stop))
        cause = next(others, cause.exceptions[0])
    if isinstance(cause, Stop):
        ending = Ending.of(cause)
    elif isinstance(cause, KeyboardInterrupt | asyncio.CancelledError):
        ending = Ending("cancelled", "cancelled", "The child was cancelled.")
    else:
        reason = f"The invoker raised {type(cause).__name__}."
        ending = Ending("failed", "invoker_error", reason, message=str(cause), error=error)
    return replace(ending, answer=str(state.partial_answer))


def completion(value: object, state: ChildState) -> Ending:
    """Give the ending of a child whose invoker has returned, or raise if that is no answer."""
    if not isinstance(value, str | None):
        if not state.output_schema:
            raise TypeError(f"An invoker gives its answer as text, not as {type(value).__name__}.")
        value = json.dumps(value, ensure_ascii=False, default=_plain)
    answer = value or ""
    if misfit := state.misfit(answer):
        state.partial_answer = answer
        raise misfit
    return Ending("completed", answer=answer, output=state.checked and state.checked[1].typed)


def _plain(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=True)


def to_store(result: Result, state: ChildState) -> dict[str, Any]:
    """Give what a task keeps of its result, for `replay_of`."""
    kept: dict[str, Any] = {"outcome": result.outcome, "code": result.code, "reason": result.reason}
    if result.completed and state.checked and state.output_schema:
        kept |= {"output": state.redact(state.checked[1].plain), "schema": state.output_schema.text}
    return kept | {"answer": state.redact(result.answer)}


def replay_of(earlier: Earlier, schema: OutputSchema | None) -> Ending:
    """Give the ending of a task that has been run."""
    if (stored := earlier.result) is None:
        reason = "The process that ran this task died. It is not run again: use a new task id."
        return Ending("failed", "interrupted", reason, replay_of=earlier.run_id)
    told = {name: stored[name] for name in ("code", "reason", "answer")}
    told["output"] = stored.get("output")
    if schema and stored["outcome"] == "completed":
        try:
            told["output"] = schema.restored(stored).typed
        except Misfit as misfit:
            reason = "The task's stored answer does not fit this schema. Use another task id."
            limit = "its first answer"
            raise Refused("task_changed", reason, limit=limit, message=misfit.faults) from None
    return Ending("replayed", **told, replay_of=earlier.run_id, original_outcome=stored["outcome"])


def _identity(child: Applicant) -> dict[str, Any]:
    order, definition = child.order, child.definition
    data = {
        "agent": definition.name,
        "depth": child.parent.account.depth + 1,
        "definitionPath": str(definition.path),
        "definitionHash": definition.hash,
        "agentId": child.placement.agent_id,
        "description": order.description,
        "project": child.placement.project or child.parent.project,
    }
    if order.task_id:
        data |= {"taskId": order.task_id, "parentId": child.parent.task_owner}
        data["taskStore"] = child.parent.tree.task_store and child.parent.tree.task_store.id
    return data


def _first_record(
    child: Applicant, author: Author, type: str, data: dict[str, Any], time_ns: int | None = None
) -> RecordedSpan:
    """Count a dispatch only once it is on record, so that the audit can compare the two."""
    tree = child.parent.tree
    span = RecordedSpan(tree.recorder, author, type, data, child.span_context, time_ns)
    with tree.lock:
        tree.dispatches += 1
    return span


def record_start(child: Applicant, state: ChildState) -> None:
    """Write `subagent.start`, stamped with the time of its deadline check."""
    account, recorder, capability = state.account, child.parent.tree.recorder, state.capability
    data = _identity(child) | {
        "maxDepth": state.tree.ledger.limits.max_depth,
        "toolCount": None if "*" in capability.tools else len(capability.tools),
        "grants": capability.grants,
        "guards": capability.guards,
        "allowanceUSD": to_usd(account.allowance_nano),
        "allowanceIterations": account.allowance_iterations,
        "deadline": timestamp(account.deadline_ns),
        "metered": not account.lent,
        "model": state.model,
        "target": state.target,
        "folder": state.folder.as_posix(),
        "evidenceRefs": recorded_evidence(state.evidence, recorder.include_content),
        "promptLength": len(child.prompt),
        "prompt": child.prompt,
    }
    state.span = _first_record(child, state.author, "subagent.start", data, account.started_ns)


def never_started(child: Applicant, ending: Ending) -> Result:
    """Write the lone final record of a dispatch that was refused, replayed or cancelled."""
    author = Author(child.run_id, child.parent.capability.redaction, child.parent.run_id)
    data = _identity(child) | _told(ending) | {"costUSD": 0, "unknownUSD": 0, "iterations": 0}
    span = _first_record(child, author, "subagent.final", data)
    span.end()
    return _result(child, span, author, ending)


def record_end(child: Applicant, state: ChildState, ending: Ending) -> Result:
    """Charge an unmetered invoker, and write the final record with the child's own spend."""
    account, span, recorder = state.account, state.span, child.parent.tree.recorder
    if account.lent:
        _charge_report(state)
    if recorder.broken:
        ending = Ending("failed", "stream_error", str(recorder.broken), ending.answer)
    now = recorder.clock.now()
    cost, unknown = to_usd(account.settled_nano), to_usd(account.unknown_nano)
    data = {"agent": child.definition.name, "depth": account.depth, **_told(ending)}
    data |= {"costUSD": cost, "unknownUSD": unknown, "iterations": account.iterations}
    data["toolCallCount"] = state.tool_calls
    data["durationMs"] = (now - account.started_ns) // 10**6
    span.write("subagent.final", data, now)
    span.end()
    return _result(
        child,
        span,
        state.author,
        ending,
        grants=state.capability.grants,
        guards=state.capability.guards,
        allowance_usd=to_usd(account.allowance_nano),
        allowance_iterations=account.allowance_iterations,
        cost_usd=cost,
        unknown_usd=unknown,
        iterations=account.iterations,
        tool_calls=state.tool_calls,
        adjusted=tuple(state.adjusted.values()),
        notes=tuple(state.notes),
        unbounded=tuple(sorted(state.meter.unbounded)),
    )


def _charge_report(state: ChildState) -> None:
    """With no report, all that the invoker was allowed may have been spent."""
    account, report, ledger = state.account, state.report, state.tree.ledger
    if not state.invoked:
        ledger.repay(account, 0, 0, 0)
        return
    data: dict[str, Any] = {"metered": False, "model": state.model}
    if report:
        ledger.repay(account, report.nano, 0, report.iterations)
        data |= {"model": report.model or state.model, "costUSD": to_usd(report.nano)}
        data |= {"promptTokens": report.input_tokens, "completionTokens": report.output_tokens}
    else:
        ledger.repay(account, 0, account.allowance_nano, account.allowance_iterations)
        data |= {"usageKnown": False, "unknownUSD": to_usd(account.allowance_nano)}
    state.span.open("usage", data | {"iterations": account.iterations}).end()


def _told(ending: Ending) -> dict[str, Any]:
    return {
        "outcome": ending.outcome,
        "code": ending.code,
        "reason": ending.reason,
        "refused": ending.outcome == "refused",
        "cancelled": ending.outcome == "cancelled",
        "asked": ending.asked,
        "limit": ending.limit,
        "replayOf": ending.replay_of,
        "contentLength": len(ending.answer),
        "content": ending.answer or None,
        "message": ending.message,
    }


def _result(
    child: Applicant, span: RecordedSpan, author: Author, ending: Ending, **use: Any
) -> Result:
    if broken := child.parent.tree.recorder.broken:
        ending = Ending("failed", "stream_error", str(broken), ending.answer)
    total, redact = child.parent.tree.ledger.total, author.redaction.redact
    return Result(
        answer=ending.answer,
        output=ending.output,
        outcome=ending.outcome,
        code=ending.code,
        reason=ending.reason and redact(ending.reason),
        message=ending.message and redact(ending.message),
        error=ending.error,
        replay_of=ending.replay_of,
        original_outcome=ending.original_outcome,
        agent=child.definition.name,
        depth=child.parent.account.depth + 1,
        definition_path=str(child.definition.path),
        definition_hash=child.definition.hash,
        tree_usd=to_usd(total.settled_nano),
        tree_unknown_usd=to_usd(total.unknown_nano),
        trace_id=span.live.trace_id,
        span_id=span.live.span_id,
        run_id=child.run_id,
        traceparent=span.live.traceparent,
        **use,
    )
