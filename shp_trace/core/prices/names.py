"""The spellings under which one model goes, and one host."""

import re

# `openai/`, `models/`, `openai:`, and Bedrock's `us.anthropic.`
_PREFIX = re.compile(
    r"^(?:[^/]+/|(?:openai|anthropic|azure|google-gla|google-vertex|bedrock):"
    r"|(?:[a-z-]+\.)?(?:anthropic|amazon|meta|mistral|cohere|openai|deepseek)\.)"
)
# A bare number is no version: claude-sonnet-4-5 is not claude-sonnet-4. Google lists
# `-customtools`, which Gemini CLI asks for, as a version of the model before it.
_SUFFIX = re.compile(
    r"(?:[-@]20\d\d-?\d\d-?\d\d|-v\d+:\d+|-v\d(?=@|$)|-0\d\d|[-@]latest|@default|\[\d+[mk]\]"
    r"|-customtools)$"
)

# What instrumentations give as the provider when they do not know the host.
_NO_HOST = re.compile(
    r"(?:lang(?:chain|graph|fuse)|llama.?index|litellm|strands|crew.?ai|autogen|ag2|smolagents|dspy"
    r"|pydantic|haystack|mastra|agno|bee.?ai|semantic.?kernel|spring|mlflow|openinference|traceloop"
    r"|microsoft.(?:agent|extensions)|agent.?framework|openai.agents|gcp.vertex.agent|google.adk"
    r"|claude.(?:code|agent)|vercel.ai).*|adk|models|_?other|unknown|none|"
)
# The first that is found in a provider's name gives its id in genai-prices. Vertex has no id there.
_HOSTS = {
    "vertex": r"vertex",
    "aws": r"bedrock|^aws\b|^amazon",
    "azure": r"^az(?:ure|\.)|foundry",
    "google": r"^(?:google|gemini|gcp\.ge)",
    "openai": r"^openai",
    "anthropic": r"^anthropic",
    "x-ai": r"^x.?ai\b",
    "together": r"^together",
    "fireworks": r"^fireworks",
    "mistral": r"^mistral(?:.?ai)?\b",
    "moonshotai": r"^moonshot",
    "ollama": r"^ollama",
}
# Instrumentations of these hosts' SDKs name them whichever server the SDK was pointed at.
WIRE_FORMATS = ("openai", "anthropic")
_IMPLIED = {
    "aws": r"arn:aws|(?:[a-z-]+\.){1,2}[a-z][^/]*$",
    "vertex": r"(?:projects|publishers)/",
    "fireworks": r"accounts/fireworks/",
    "cloudflare": r"@cf/",
}


def host_of(provider: str, model: str = "") -> str:
    """Name who served a call, from its provider and the form of its model's name; or nobody."""
    stated = _host(provider)
    if stated and stated not in WIRE_FORMATS:
        return stated
    model = model.strip().lower()
    for host, form in _IMPLIED.items():
        if re.match(form, model):
            return host
    prefixes = re.findall(r"([^/]+)/|^(azure|google-gla|google-vertex|bedrock|ollama):", model)
    return next(filter(None, (_host(a or b) for a, b in prefixes)), stated)


def _host(provider: str) -> str:
    name = provider.strip().lower()
    if _NO_HOST.fullmatch(name):
        return ""
    known = (host for host, form in _HOSTS.items() if re.search(form, name))
    return next(known, re.sub(r"\.(?:chat|responses|completion|messages)$", "", name))


def spellings(model: str) -> list[str]:
    """List a name as given, then less its date or version suffixes and its provider prefixes."""
    return [
        short for name in _peel(model.strip().lower(), _PREFIX) for short in _peel(name, _SUFFIX)
    ]


def _peel(name: str, layer: re.Pattern[str]) -> list[str]:
    names = [name]
    while len(names) < 8 and (shorter := layer.sub("", names[-1])) != names[-1]:
        names.append(shorter)
    return names
