"""One file for each instrumentation. Where two state one fact, the earlier in this list counts."""

from shp_trace.readers.traces.dialects import (
    adk,
    anthropic,
    claude_code,
    crewai,
    gemini_cli,
    genai,
    langchain,
    langfuse,
    langsmith,
    litellm,
    logfire,
    mlflow,
    openai_agents,
    openinference,
    openllmetry,
    pydantic_ai,
    smolagents,
    strands,
    vercel,
)
from shp_trace.readers.traces.facts import Dialect

_IN_ORDER = (
    # Conventions that many follow.
    *(genai, openinference, openllmetry, vercel, mlflow, langfuse, litellm, pydantic_ai, logfire),
    # What single programs add to those.
    *(anthropic, adk, claude_code, crewai, gemini_cli, langchain, langsmith),
    *(openai_agents, smolagents, strands),
)
DIALECTS: dict[str, Dialect] = {
    module.__name__.rpartition(".")[2]: module.DIALECT for module in _IN_ORDER
}
