"""Tells who served a call from its server, as many hosts are reached through OpenAI's SDK."""

from functools import lru_cache

_DOMAINS = {
    "openrouter.ai": "openrouter",
    "groq.com": "groq",
    "together.xyz": "together",
    "together.ai": "together",
    "fireworks.ai": "fireworks",
    "deepseek.com": "deepseek",
    "x.ai": "x-ai",
    "mistral.ai": "mistral",
    "cerebras.ai": "cerebras",
    "moonshot.ai": "moonshotai",
    "openai.azure.com": "azure",
    "services.ai.azure.com": "azure",
    "generativelanguage.googleapis.com": "google",
}
# Where these programs listen unless told otherwise.
_PORTS = {"11434": "ollama", "1234": "lmstudio"}


@lru_cache(256)
def host_at(address: str, port: str) -> str | None:
    named = (host for domain, host in _DOMAINS.items() if f".{address}".endswith(f".{domain}"))
    return next(named, _PORTS.get(port))
