"""One answer of a model's in each provider's format, whole and as the events of a stream."""

import json
from typing import NamedTuple


class Tokens(NamedTuple):
    fresh: int
    cached: int
    output: int


class Answer(NamedTuple):
    """`calls` are pairs of a tool and its arguments. `text` is in pieces."""

    number: int
    model: str
    text: list[str]
    calls: list[tuple]
    tokens: Tokens
    cut: bool

    def id(self, kind, place=""):
        return f"{kind}_{self.number:024}{place}"


def messages(a):
    usage = {"input_tokens": a.tokens.fresh, "cache_read_input_tokens": a.tokens.cached}
    usage["cache_creation_input_tokens"] = 0
    head = {"id": a.id("msg"), "type": "message", "role": "assistant", "model": a.model}
    ending = {"stop_reason": "max_tokens" if a.cut else "tool_use" if a.calls else "end_turn"}
    blocks = [{"type": "text", "text": "".join(a.text)}]
    for place, (name, given) in enumerate(a.calls):
        blocks.append(
            {"type": "tool_use", "id": a.id("toolu", place), "name": name, "input": given}
        )
    opening = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(blocks):
        if index:
            empty, whole = {"input": {}}, json.dumps(block["input"])
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in (whole[:5], whole[5:])
            ]
        else:
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": p} for p in a.text]
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | empty}
        )
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    output = {"output_tokens": a.tokens.output}
    events += [
        {"type": "message_delta", "delta": ending, "usage": output},
        {"type": "message_stop"},
    ]
    return head | ending | {"content": blocks, "usage": usage | output}, events


def responses(a):
    head = {"id": a.id("resp"), "object": "response", "model": a.model, "created_at": 1}
    said = {"type": "message", "id": a.id("msg"), "role": "assistant", "status": "completed"}
    part = {"type": "output_text", "text": "".join(a.text), "annotations": []}
    items = [said | {"content": [part]}]
    for place, (path, given) in enumerate(a.calls):
        space, _, name = path.rpartition(".")
        item = {"id": a.id("fc", place), "call_id": a.id("call", place), "name": name}
        item |= {"status": "completed"} | ({"namespace": space} if space else {})
        if isinstance(given, str):
            items.append(item | {"type": "custom_tool_call", "input": given})
        else:
            items.append(item | {"type": "function_call", "arguments": json.dumps(given)})
    events = [{"type": "response.created", "response": head | {"output": []}}]
    for index, item in enumerate(items):
        at, begun = {"output_index": index}, item if index else said | {"content": []}
        events.append({"type": "response.output_item.added", "item": begun} | at)
        delta = {"type": "response.output_text.delta", "item_id": said["id"], "content_index": 0}
        events += [delta | at | {"delta": piece} for piece in a.text if not index]
        events.append({"type": "response.output_item.done", "item": item} | at)
    sent, got = a.tokens.fresh + a.tokens.cached, a.tokens.output
    usage = {"input_tokens": sent, "output_tokens": got, "total_tokens": sent + got}
    usage["input_tokens_details"] = {"cached_tokens": a.tokens.cached}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    if a.cut:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return whole, [*events, {"type": f"response.{whole['status']}", "response": whole}]


def chat(a):
    """The last event holds the usage, and is for a request that asks for it."""
    head = {"id": a.id("chatcmpl"), "created": 1, "model": a.model}
    calls = [
        {"index": place, "id": a.id("call", place), "type": "function"}
        | {"function": {"name": name, "arguments": json.dumps(given)}}
        for place, (name, given) in enumerate(a.calls)
    ]
    asked = {"tool_calls": calls} if calls else {}
    ending = {"index": 0, "finish_reason": "length" if a.cut else "tool_calls" if calls else "stop"}
    sent, got = a.tokens.fresh + a.tokens.cached, a.tokens.output
    usage = {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got}
    usage["prompt_tokens_details"] = {"cached_tokens": a.tokens.cached}
    deltas = [{"role": "assistant", "content": piece} for piece in a.text] + [asked] * bool(calls)
    choices = [*({"index": 0, "delta": delta} for delta in deltas), ending | {"delta": {}}]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [*(chunk | {"choices": [c]} for c in choices), chunk | {"choices": [], "usage": usage}]
    message = {"role": "assistant", "content": "".join(a.text)} | asked
    whole = {"object": "chat.completion", "choices": [ending | {"message": message}]}
    return head | whole | {"usage": usage}, events


def gemini(a):
    sent = a.tokens.fresh + a.tokens.cached

    def reply(parts, got, **more):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}} | more
        usage = {"promptTokenCount": sent, "cachedContentTokenCount": a.tokens.cached}
        usage |= {"candidatesTokenCount": got, "totalTokenCount": sent + got}
        head = {"responseId": a.id("gemini"), "modelVersion": a.model}
        return head | {"candidates": [candidate], "usageMetadata": usage}

    calls = [{"functionCall": {"name": name, "args": given}} for name, given in a.calls]
    ending = {"finishReason": "MAX_TOKENS" if a.cut else "STOP"}
    events = [reply([{"text": piece}], 1) for piece in a.text[:-1]]
    events.append(reply([{"text": a.text[-1]}, *calls], a.tokens.output, **ending))
    return reply([{"text": "".join(a.text)}, *calls], a.tokens.output, **ending), events
