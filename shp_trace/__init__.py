"""Observability and audit for trees of AI sub-agents."""

from typing import TYPE_CHECKING, Any

from shp_trace.core.errors import InputError, ShpTraceError
from shp_trace.core.version import __version__ as __version__

if TYPE_CHECKING:
    from shp_trace.analysis.api import Analysis, load

__all__ = ["Analysis", "InputError", "ShpTraceError", "load"]


def __getattr__(name: str) -> Any:
    # Late, so that the dispatcher and --help do not pay for importing DuckDB.
    if name in ("Analysis", "load"):
        import importlib

        return getattr(importlib.import_module("shp_trace.analysis.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
