"""The one wording of denied tool calls and refused model calls, for other programs' logs."""

import re

from shp_trace.core.usage import TURNED_AWAY, Usage
from shp_trace.readers.protocol import Call, ToolUse

# A program's own message may quote the command, which is content.
_REASONS = {
    "permission_rule": "a rule forbids it",
    "user_rejected": "it needed approval, and got none",
    "approval_unavailable": "it needed approval, and nobody could be asked",
    "tool_not_granted": "the agent does not have this tool",
    "outside_workspace": "its path is outside the workspace",
    "hook": "a hook blocked it",
    "sandbox": "the sandbox blocked it",
}
_STATED_CODE = re.compile(r'"(?:code|status|type)":\s*"(?!error")([\w.-]{1,64})"')
_STATED_MESSAGE = re.compile(r'"message":\s*"((?:[^"\\]|\\.)+)"')
_REASON_CHARS = 2000


class Denials:
    """Knows a program's denials by how their text starts, since any output may quote one."""

    def __init__(self, lead: str = "", **forms: str) -> None:
        either = "|".join(f"(?P<{code}>{form})" for code, form in forms.items())
        self._form = re.compile(f"(?:{lead})?(?:{either})")

    def code_of(self, text: str) -> str | None:
        found = self._form.match(text)
        return found and found.lastgroup


def deny(use: ToolUse, code: str, program: str) -> None:
    use.code, use.reason = code, f"{program} denied the call: {_REASONS.get(code, code)}."
    # A sandbox stops a command midway, so some of it may have run.
    use.executed, use.failed = None if code == "sandbox" else False, False


def refused_call(
    key: str, agent: str, model: str | None, status: object, said: str, code: str | None = None
) -> Call:
    """Give a call that its server answered with an error. `said` is the reply, or its message.

    With no status, only a `code` by which the program names a refusal shows that it was free.
    """
    status = status if type(status) is int else None
    said = said[:_REASON_CHARS]
    stated, message = _STATED_CODE.search(said), _STATED_MESSAGE.search(said)
    call = Call(key, agent, model, Usage(), status_code=status)
    call.error_code = stated[1].lower() if stated else code or "model_error"
    call.reason = message[1] if message else said or None
    call.cost_usd = 0 if status in TURNED_AWAY or (status is None and code) else None
    return call
