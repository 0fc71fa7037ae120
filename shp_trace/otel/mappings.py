"""The mappings by name, each with the resource and scope that its spans go out under."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opentelemetry.sdk.resources import OTELResourceDetector

from shp_trace.core import attributes
from shp_trace.core.errors import InputError
from shp_trace.core.version import __version__
from shp_trace.otel import genai, shellpilot
from shp_trace.otel.span import Attributes, Facts, Record, Span


@dataclass(frozen=True)
class Mapping:
    """One way to turn records into spans."""

    to_span: Callable[[Sequence[Record], Facts, bool], Span]
    deciding: frozenset[str]
    """The fields whose values `to_span` looks at. One that is missed costs only speed."""
    scope: str
    version: str
    default_resource: Attributes
    grouping: str = "by_call"
    """The file in export/ that says which records make one span."""

    def resource(self, service_name: str | None = None) -> Attributes:
        """Apply OTEL_RESOURCE_ATTRIBUTES, then OTEL_SERVICE_NAME, then the name given."""
        named = {"service.name": service_name} if service_name else {}
        return {**self.default_resource, **OTELResourceDetector().detect().attributes, **named}


MAPPINGS = {
    "genai": Mapping(
        genai.to_span, genai.DECIDING, attributes.SCOPE, __version__, {"service.name": "shp-trace"}
    ),
    "0.1": Mapping(
        shellpilot.to_span,
        shellpilot.DECIDING,
        "ShellPilot",
        "0.1",
        {
            "service.name": "shellpilot",
            "telemetry.sdk.name": "ShellPilot",
            "telemetry.sdk.language": "powershell",
        },
        "by_span_id",
    ),
}


def find_mapping(name: str) -> Mapping:
    """Give the mapping of this name, and refuse any other name."""
    if name not in MAPPINGS:
        raise InputError(f"There is no mapping {name!r}; use {' or '.join(MAPPINGS)}.")
    return MAPPINGS[name]
