"""What a thread ran under: its model's host, its sandbox and its tools."""

import re
from typing import Any

from shp_trace.readers.decoding import text_at, value_at

ANYWHERE = "sandbox:write_anywhere"

# A provider's id is any name from the user's config, and most of those are relays to OpenAI.
_HOST = re.compile(
    r"azure|bedrock|vertex|ollama|lm.?studio|^oss$|llama.?cpp|vllm|local|openrouter|groq|together"
    r"|fireworks|deepseek|mistral|moonshot|cerebras|gemini|^x.?ai$|copilot|^openai$",
    re.IGNORECASE,
)


def host_of(provider: str | None) -> str | None:
    if provider is None:
        return "openai"
    return provider if _HOST.search(provider) else None


def sandbox_grants(context: Any) -> set[str]:
    """Give what a turn's sandbox lets commands do, or nothing if that is not logged."""
    policy = value_at(context, "sandbox_policy")
    mode = text_at(policy, "type") or text_at(policy, "mode") or text_at(policy)
    if mode is None:
        return set()
    leaves = {"sandbox:read"}
    if mode != "read-only":
        leaves.add("sandbox:write")
    if mode in ("danger-full-access", "external-sandbox"):
        leaves.add(ANYWHERE)
    if mode == "danger-full-access" or value_at(policy, "network_access") in (True, "enabled"):
        leaves.add("sandbox:network")
    return leaves


def change_tools(tools: set[str], world: Any) -> None:
    """Apply a `world_state`, in which a null takes a tool away."""
    if value_at(world, "full") is True:
        tools.clear()
    changed = value_at(world, "state", "top_level_tools")
    for path, shape in changed.items() if isinstance(changed, dict) else ():
        if name := path.partition(".")[2]:
            (tools.discard if shape is None else tools.add)(f"tool:{name}")
