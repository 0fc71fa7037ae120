"""What one model call used, and how to read that from each provider's reply."""

from shp_trace.core.usage.anthropic import anthropic_usage, plain_usage
from shp_trace.core.usage.counts import Usage, reconciled, stated
from shp_trace.core.usage.gemini import gemini_usage
from shp_trace.core.usage.openai import openai_usage
from shp_trace.core.usage.reading import TURNED_AWAY, BadUsage, Reading, Step

__all__ = [
    "TURNED_AWAY",
    "BadUsage",
    "Reading",
    "Step",
    "Usage",
    "anthropic_usage",
    "gemini_usage",
    "openai_usage",
    "plain_usage",
    "reconciled",
    "stated",
]
