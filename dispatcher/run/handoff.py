"""What a child is told: its instructions, then context, evidence and the task, each apart."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dispatcher.models.api import NATIVE
from dispatcher.recording.recorder import MAX_TEXT_CHARS

Message = Mapping[str, Any]

EVIDENCE_KEYS = ("id", "run_id", "message_id", "tool_call_id", "result_path", "label", "summary")
_NOWHERE = object()
# A child would take a message's id for one of its own, and can make nothing of signed blocks.
_OWN = ("id", NATIVE)


def resolve_evidence(
    refs: Sequence[Mapping[str, str]],
    conversation: Sequence[Message],
    run_id: str,
    replies: Mapping[str, Any],
) -> list[dict[str, Any]]:
    """Mark each ref `resolved` or not, and add the `value` that a resolved one points to.

    `run_id` and `conversation` are the caller's, and `replies` are its children's, by run id.
    """
    evidence = []
    for ref in refs:
        value = _resolve(ref, conversation, run_id, replies)
        if value is not _NOWHERE and ref.get("result_path"):
            value = _select(value, ref["result_path"])
        given = {key: str(ref[key]) for key in EVIDENCE_KEYS if ref.get(key) is not None}
        found = {"resolved": False} if value is _NOWHERE else {"resolved": True, "value": value}
        evidence.append(given | found)
    return evidence


def recorded_evidence(evidence: list[dict[str, Any]], include_content: bool) -> list[Any] | None:
    """Give refs, already redacted, as the stream holds them. A summary is content."""
    left_out = ("value",) if include_content else ("value", "summary")
    return [
        {
            key: value[:MAX_TEXT_CHARS] if isinstance(value, str) else value
            for key, value in ref.items()
            if key not in left_out
        }
        for ref in evidence
    ] or None


def _resolve(
    ref: Mapping[str, str], conversation: Sequence[Message], own: str, replies: Mapping[str, Any]
) -> Any:
    if (run_id := ref.get("run_id")) and run_id != own:
        reply = _reply(run_id, conversation, replies)
        call_id = ref.get("tool_call_id")
        # Any call but the one that started that run is the child's own, and is not ours to show.
        foreign = call_id and run_id not in str(_find(conversation, call_id, None))
        return _NOWHERE if foreign else reply
    if ref.get("tool_call_id") or ref.get("message_id") or not (id := ref.get("id")):
        return _find(conversation, ref.get("tool_call_id"), ref.get("message_id"))
    found = _reply(id, conversation, replies), _find(conversation, id, None)
    return next((each for each in found if each is not _NOWHERE), _find(conversation, None, id))


def _reply(run_id: str, conversation: Sequence[Message], replies: Mapping[str, Any]) -> Any:
    """Prefer the reply as the caller saw it, since a control may have rewritten it."""
    for message in reversed(conversation):
        for result_id, content in _tool_results(message):
            if result_id and isinstance(content, str) and run_id in content:
                ids = (_select(content, name) for name in ("run_id", "replay_of"))
                if run_id in ids:
                    return json.loads(content)
    return replies.get(run_id, _NOWHERE)


def _find(conversation: Sequence[Message], call_id: str | None, message_id: str | None) -> Any:
    for message in reversed(conversation):
        if call_id:
            for result_id, content in _tool_results(message):
                if result_id == call_id:
                    return content
        elif message_id and message.get("id") == message_id:
            return message.get("content") or message.get("tool_calls")
    return _NOWHERE


def _tool_results(message: Message) -> Iterator[tuple[Any, Any]]:
    """Give the results in a message, in OpenAI's form or Anthropic's."""
    content = message.get("content")
    yield message.get("tool_call_id"), content
    for block in content if isinstance(content, list) else ():
        if isinstance(block, Mapping):
            yield block.get("tool_use_id"), block.get("content")


def _select(value: Any, path: str) -> Any:
    """Follow `$.rows[0].name`, `rows.0.name` or `/rows/0/name`."""
    if path.startswith("/"):
        steps = [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]
    else:
        found = re.findall(r"""\[["']([^"']*)["']\]|([^.\[\]]+)""", path.removeprefix("$"))
        steps = [quoted or bare for quoted, bare in found]
    try:
        for step in steps:
            value = json.loads(value) if isinstance(value, str) else value
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (ValueError, LookupError, TypeError, RecursionError):
        return _NOWHERE
    return value


def first_messages(
    instructions: str,
    prompt: str,
    context: Mapping[str, Any],
    evidence: list[dict[str, Any]],
    conversation: Sequence[Message],
) -> list[dict[str, Any]]:
    """Give the chat messages that start a child's turn, from parts that are already redacted."""
    # As data, since the caller's last step has tool calls that nothing has answered yet.
    spoken = (message for message in conversation if message.get("role") != "system")
    said = [{key: value for key, value in each.items() if key not in _OWN} for each in spoken]
    parts = {"The caller's conversation so far": said, "Context": context, "Evidence": evidence}
    sections = [
        f"{title} (JSON):\n{json.dumps(value, ensure_ascii=False, default=str)}"
        for title, value in parts.items()
        if value
    ]
    task = "\n\n".join([*sections, f"Your task:\n{prompt}"]) if sections else prompt
    system = [{"role": "system", "content": instructions}] if instructions else []
    return [*system, {"role": "user", "content": task}]
