"""Tells a tool call that was denied from one that failed, in each version's way of logging it."""

import re
from typing import Any

from shp_trace.readers.claude_code.lines import Line
from shp_trace.readers.decoding import value_of

# A denial of these kinds ended a call that had been allowed.
STOPS = ("interrupted", "cancelled")

# Before 2.1.198 only the text shows it. Each is matched at the start, since a failed command's
# output may quote any of them.
_TEXTS = {
    "hook": r"Hook PreToolUse:\S+ denied|PreToolUse:\S+ hook (?:blocking )?error|Blocked by hook"
    r"|\w+ operation blocked by hook",
    "permission-rule": r"Permission to (?:use|read|write|edit) (?s:.*) has been (?:auto-)?denied"
    r"|File is in a directory that is denied|WebFetch denied access"
    r"|Agent type '[^']*' has been denied",
    "automode-blocked": r"Permission for this action (?:has been|was) denied",
    "user-rejected": r"User rejected tool use|The user doesn't want to (?:proceed|take this action)"
    r"|Permission for this tool use was denied|Claude requested permissions to "
    r"|This (?:Bash )?command (?:requires approval|contains multiple operations)",
    "tool-not-granted": r"No such tool available",
    "interrupted": r"\[Request interrupted by user",
}
_LEAD = r"\s*(?:<tool_use_error>)?(?:Error: )?"
_KINDS = {kind: re.compile(f"{_LEAD}(?:{text})") for kind, text in _TEXTS.items()}
_TURNED_DOWN = re.compile(
    rf"\s*<tool_use_error>|{_LEAD}(?:InputValidationError|Agent type '[^']*' not found"
    r"|[^.\n]{0,80}(?:is not available|are not available|cannot spawn|limit reached))"
)


def text_of(content: Any) -> str:
    if isinstance(content, list) and content and isinstance(content[0], dict):
        content = content[0].get("text")
    return content if isinstance(content, str) else ""


def denial_of(line: Line, text: str) -> str | None:
    """Give the kind of denial behind a result that is an error, if there is one."""
    if line.tool_denial_kind:
        return line.tool_denial_kind
    if line.tool_call_ended == "target_unavailable":
        return "tool-not-granted"
    decided = value_of(line.permission_decision)
    decided = decided if isinstance(decided, dict) else {}
    if decided.get("decision") == "reject":
        by = {"rule": "permission-rule", "subcommandResults": "permission-rule", "hook": "hook"}
        return by.get(str(decided.get("reasonType")), "user-rejected")
    texts = text, text_of(value_of(line.tool_use_result))
    found = denial_in(*texts)
    return None if decided.get("decision") == "accept" and found not in STOPS else found


def denial_in(*texts: str) -> str | None:
    return next((kind for kind, form in _KINDS.items() if any(map(form.match, texts))), None)


def was_turned_down(text: str) -> bool:
    """Say whether a spawn's error is one that Claude Code gives before it starts a child."""
    return not text.startswith("API Error") and bool(_TURNED_DOWN.match(text))
