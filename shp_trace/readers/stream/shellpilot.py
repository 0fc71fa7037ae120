"""Gives ShellPilot's records the outcomes and codes that it writes only as free text."""

import re
from typing import Any

from shp_trace.core.accesses import Access, accesses_of

# In the order of ShellPilot's checks.
_REFUSALS = {
    "no tree ledger": "no_ledger",
    "tree depth cap": "depth",
    "the fan-out cap": "fan_out",
    "the concurrency cap": "concurrency",
    "tree deadline has passed": "deadline",
    "USD is exhausted": "budget_usd",
    "tree iteration budget": "budget_iterations",
    "USD, more than": "budget_usd",
    "iterations, more than": "budget_iterations",
    "asked for the tool '": "tool",
    "asked to clear ": "switch_cleared",
    "parent does not have": "grant",
    "loosen the profile": "profile",
    "the Tool policy rule '": "policy_rule",
    "without the Tool policy": "policy_dropped",
    "a Tool policy other than": "policy_swapped",
    "without the decision control": "control_dropped",
    "swap the decision control": "control_swapped",
    "without the redaction policy": "redaction_dropped",
    "drop the redaction rule": "redaction_rule",
    "drop the redacted environment variable": "redaction_env",
    "a different backend": "backend",
    "without the execution contract": "contract_dropped",
    "swap the execution contract": "contract_swapped",
    "was not handed down": "contract_missing",
}
_ENDINGS = {
    "The Subagent failed:": ("failed", None),
    "The Subagent was cancelled:": ("cancelled", "cancelled"),
    "The Subagent was cancelled before": ("cancelled", "cancelled_before_start"),
}
_TURN_ERRORS = {
    "Cancelled": "cancelled",
    "Deadline": "cancelled",
    "ToolIterationLimit": "exhausted",
}

_QUOTED = re.compile(r"'.*'", re.DOTALL)
_QUERY = re.compile(r"""(\bhttps?://[^\s?#'"]*)[?#][^\s'"]*""")


def classify(type: str, data: dict[str, Any], include_content: bool) -> None:
    """Add `outcome` and `code` where a record lacks them, and cut content out of its reason."""
    reason = data["reason"] if isinstance(data.get("reason"), str) else ""
    if type == "subagent.final" and not data.get("outcome"):
        reason = _classify_dispatch(data, reason)
    elif type == "final" and not data.get("outcome"):
        data["outcome"] = "exhausted" if data.get("budgetExceeded") is True else "completed"
    elif type == "error":
        data["outcome"] = _TURN_ERRORS.get(reason, "failed")
    elif type == "tool.call" and data.get("policy") == "denied" and not data.get("code"):
        data["code"] = "policy_denied"
        if data.get("argumentsWithheld"):
            reason = _QUOTED.sub("'...'", reason)
    elif type == "tool.result" and "executed" not in data and _is_denial(data):
        # The call's own code, where it has one, comes before this.
        data.update(executed=False, code="contract_denied")
    if reason and not include_content:
        data["reason"] = _QUERY.sub(r"\1", reason)


def accesses_of_call(call: dict[str, Any]) -> tuple[Access, ...]:
    """Give what a tool call touched. ShellPilot withholds commands, so they have no resource."""
    tool, server = str(call.get("tool") or ""), call.get("server")
    if call.get("origin") == "Mcp":
        name = tool.removeprefix(f"mcp_{server}_")
        return (Access("mcp", f"{server}/{name}" if server else None),)
    return accesses_of("shellpilot", tool, call.get("arguments"))


def _is_denial(result: dict[str, Any]) -> bool:
    return str(result.get("preview")).startswith('{"denied":')


def _classify_dispatch(data: dict[str, Any], reason: str) -> str:
    for prefix, (outcome, code) in _ENDINGS.items():
        if reason.startswith(prefix):
            data.update(outcome=outcome, code=code)
            # What follows a colon is an exception's text.
            return prefix[:-1] + "." if prefix.endswith(":") else reason
    if data.get("cancelled") is True:
        data.update(outcome="cancelled", code="cancelled")
    elif data.get("refused") is True:
        # A quoted name or rule may itself spell one of the fragments.
        sentence = _QUOTED.sub("''", reason)
        code = next((code for part, code in _REFUSALS.items() if part in sentence), "unclassified")
        data.update(outcome="refused", code=data.get("code") or code)
        if code == "redaction_rule":
            return _QUOTED.sub("'...'", reason)
    else:
        data["outcome"] = "completed"
        # ShellPilot writes 0.0 for "no price" too.
        if data.get("costUSD") == 0 and data.get("iterations") != 0:
            data["costKnown"] = False
    return reason
