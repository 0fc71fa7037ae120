"""One tool call's way through the grants, policies, controls and contract, and into the stream."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from dispatcher.base.errors import Stop
from dispatcher.capability.grants import Capability
from dispatcher.capability.guards import (
    Decision,
    DecisionControl,
    Executed,
    ExecutionContract,
    Hook,
    ToolCall,
)
from dispatcher.recording.recorder import RecordedSpan
from dispatcher.tools import wording
from dispatcher.tools.tool import Plan, Scope, Tool, ToolError
from dispatcher.tools.waiting import Waiter
from shp_trace.core.access import Access, Denied
from shp_trace.core.access_fields import access_fields, touched_by

_MAX_REASON_CHARS = 256
_MAX_POLICY_ID_CHARS = 128


class Caller(Protocol):
    """The agent that makes a call."""

    capability: Capability
    folder: Path

    @property
    def run_id(self) -> str: ...
    @property
    def iteration(self) -> int | None: ...
    def redact(self, value: Any) -> Any: ...
    def checkpoint(self) -> int: ...
    def open_span(
        self, type: str, data: Mapping[str, Any], time_ns: int | None = None
    ) -> RecordedSpan: ...


class Passage:
    """The state of one call. `tool` is None where the model made the name up."""

    def __init__(
        self, caller: Caller, name: str, tool: Tool | None, call_id: str, waiter: Waiter
    ) -> None:
        self._caller, self._capability = caller, caller.capability
        self._name, self._tool, self._call_id, self._waiter = name, tool, call_id, waiter
        self._origin, self._trust = (tool.origin, tool.trust) if tool else ("Unknown", "Unknown")
        private_network = self._capability.allows("reach:private_network")
        self._scope = Scope(
            caller.folder, self._check, caller.redact, self._stopped, private_network
        )
        self._original: dict[str, Any] = {}
        self._arguments: dict[str, Any] | None = None
        self._target: Access | None = None
        self._rule: str | None = None
        self._decisions: list[dict[str, Any]] = []
        self._executed = False
        self._fault: Exception | None = None

    def run(self, arguments: object) -> str:
        """Judge the call, record it, run it if it may run, and give what the model should see."""
        self._caller.checkpoint()
        action = None
        try:
            action = self._judge(arguments)
        except Denied as denial:
            self._fault = denial
        except (ValueError, OSError, ToolError) as error:
            unusable = not isinstance(error, ToolError)
            self._fault = ToolError(wording.complaint(error)) if unusable else error
        # Checked again, since a control can take as long as a person does to answer.
        now = self._caller.checkpoint()
        span = self._caller.open_span("tool.call", self._call_record(arguments), time_ns=now)
        before, text, shown = self._fault, "", ""
        try:
            self._write_decisions(span)
            with span.current():
                text = self._review(self._execute(action) if action else self._fault_text())
            shown = wording.clip(text)
            return shown
        except BaseException:
            self._fault = self._fault or ToolError()
            raise
        finally:
            try:
                self._write_decisions(span)
                span.write("tool.result", self._result_record(before, text, shown))
            finally:
                span.end()

    def _judge(self, arguments: object) -> Callable[[], Any]:
        """Give what carries the call out, if every gate before it agrees."""
        if self._tool is None:
            raise Denied("There is no tool of that name.", "unknown_tool")
        try:
            self._original = self._arguments = wording.decode(arguments)
            plan = self._plan(self._tool)
        finally:
            # Last, so that the record names the target; and it outranks any other fault.
            self._check_grants(self._tool)
        self._check_policies(plan)
        for control in reversed(self._capability.controls):
            if control.pre:
                decision = self._consult(control, "Pre", control.pre, None)
                if decision.decision == "modify":
                    self._arguments = wording.decode(decision.arguments)
                # Again even if unchanged: a link may have moved while the control thought.
                plan = self._plan(self._tool)
                self._check_policies(plan)
        return plan.prepare()

    def _plan(self, tool: Tool) -> Plan:
        self._target = None
        plan = tool.plan(copy.deepcopy(self._arguments or {}), self._scope)
        self._touched = touched_by(plan.needs, self._scope.folder, self._caller.redact)
        self._target = plan.needs[0]
        return plan

    def _check_grants(self, tool: Tool) -> None:
        for grant in tool.grants:
            if not self._capability.allows(grant):
                raise Denied(f"This agent does not have the grant {grant}.", "not_granted")

    def _check_policies(self, plan: Plan) -> None:
        self._rule, *_ = [self._check(access) for access in plan.needs]

    def _check(self, access: Access) -> str | None:
        """Pass every layer, and give the innermost rule that allows the access."""
        rules = [policy.check(access) for policy in self._capability.policies]
        return next(filter(None, reversed(rules)), None)

    def _stopped(self) -> bool:
        try:
            self._caller.checkpoint()
        except Stop:
            return True
        return self._waiter.abandoned

    def _consult(
        self, control: DecisionControl, phase: str, hook: Hook, result: str | None
    ) -> Decision:
        """Give a control's decision to allow or modify, or raise its denial."""
        failed = False
        try:
            decision = _sound(self._waiter.result(hook(self._told(result)), self._stopped), phase)
        except Exception as error:
            failed = True
            reason = f"A decision control failed ({type(error).__name__})."
            decision = Decision("allow" if control.fail_open else "deny", reason)
        reason = self._caller.redact(decision.reason)[:_MAX_REASON_CHARS]
        policy_id = decision.policy_id or control.policy_id
        self._decisions.append(
            {
                "phase": phase,
                "decision": decision.decision,
                "policyId": policy_id and policy_id[:_MAX_POLICY_ID_CHARS],
                "reason": reason or None,
                "failed": failed,
            }
        )
        if decision.decision == "deny":
            code = "control_failed" if failed else "control_denied"
            raise Denied(reason or "A decision control denied this.", code)
        return decision

    def _told(self, result: str | None = None) -> ToolCall:
        return ToolCall(
            tool=self._name,
            call_id=self._call_id,
            run_id=self._caller.run_id,
            iteration=self._caller.iteration,
            origin=self._origin,
            trust=self._trust,
            arguments=copy.deepcopy(self._arguments or {}),
            original_arguments=copy.deepcopy(self._original),
            folder=self._scope.folder,
            kind=self._tool.contract_kind if self._tool else None,
            target=self._target.target if self._target else None,
            result=result,
        )

    def _execute(self, action: Callable[[], Any]) -> str:
        contract = self._capability.contract
        try:
            if contract and self._tool and self._tool.contract_kind:
                result = self._hand_to(contract)
                self._executed = True
            else:
                self._executed = True
                result = self._waiter.result(action(), self._stopped)
            return wording.as_text(result, self._caller.redact)
        except Stop:
            raise
        except Exception as error:
            self._fault = error
            return self._fault_text()

    def _hand_to(self, contract: ExecutionContract) -> Any:
        try:
            reply = contract.execute and contract.execute(self._told())
            reply = self._waiter.result(reply, self._stopped)
        except Denied as denial:
            reply = denial
        except Exception as error:
            reason = f"The execution contract failed ({type(error).__name__})."
            raise Denied(reason, "contract_failed") from error
        if isinstance(reply, Executed):
            return reply.result
        if isinstance(reply, Denied):
            raise Denied(reply.reason, "contract_denied")
        raise Denied("The execution contract gave neither Executed nor Denied.", "contract_failed")

    def _review(self, text: str) -> str:
        """Show the result, or the denial, to each control, and give what is left of it."""
        for control in reversed(self._capability.controls):
            if not control.post:
                continue
            try:
                decision = self._consult(control, "Post", control.post, text)
            except Denied as denial:
                self._fault = self._fault if isinstance(self._fault, Denied) else denial
                text = self._denial_text(denial)
            else:
                if decision.decision == "modify":
                    text = wording.as_text(decision.result, self._caller.redact)
        return text

    def _fault_text(self) -> str:
        assert self._fault
        if isinstance(self._fault, Denied):
            return self._denial_text(self._fault)
        return wording.as_text({"error": wording.failure(self._fault)}, self._caller.redact)

    def _denial_text(self, denial: Denied) -> str:
        return wording.as_text({"denied": denial.reason, "code": denial.code}, self._caller.redact)

    def _write_decisions(self, span: RecordedSpan) -> None:
        while self._decisions:
            span.open("tool.decision", self._identity() | self._decisions.pop(0)).end()

    def _identity(self) -> dict[str, Any]:
        return {"iteration": self._caller.iteration, "tool": self._name, "callId": self._call_id}

    def _call_record(self, given: object) -> dict[str, Any]:
        arguments = str(given) if self._arguments is None else self._arguments
        length = len(arguments if isinstance(arguments, str) else json.dumps(arguments))
        record = self._identity() | {"origin": self._origin, "trust": self._trust}
        if self._target and self._target.kind != "Tool":
            record |= access_fields(self._touched, self._caller.redact, include_content=True)
        if isinstance(self._fault, Denied):
            record |= {"policy": "denied", "code": self._fault.code, "reason": self._fault.reason}
        elif self._fault:
            record |= {"policy": "error", "code": "invalid_arguments"}
        else:
            record |= {"policy": "allowed", "rule": self._rule}
        return record | {"argumentsLength": length, "arguments": arguments}

    def _result_record(self, before: Exception | None, text: str, shown: str) -> dict[str, Any]:
        record = self._identity() | {"executed": self._executed, "failed": bool(self._fault)}
        if isinstance(self._fault, Denied) and self._fault is not before:
            record |= {"code": self._fault.code, "reason": self._fault.reason}
        return record | {"length": len(text), "truncated": shown != text, "preview": shown}


def _sound(reply: object, phase: str) -> Decision:
    if not isinstance(reply, Decision) or reply.decision not in ("allow", "deny", "modify"):
        raise TypeError("not a decision")
    change, kind = (reply.arguments, Mapping) if phase == "Pre" else (reply.result, str)
    texts = isinstance(reply.reason, str) and isinstance(reply.policy_id, str | None)
    if not texts or (reply.decision == "modify" and not isinstance(change, kind)):
        raise TypeError("not a sound decision")
    return reply
