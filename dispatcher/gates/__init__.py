"""What stands between a model's tool call and its effect."""

from dispatcher.gates.controls import (
    Decision,
    DecisionControl,
    Executed,
    ExecutionContract,
    ToolCall,
)
from shp_trace.core.access import Denied
from shp_trace.core.tool_policy import ToolPolicy

__all__ = [
    "Decision",
    "DecisionControl",
    "Denied",
    "Executed",
    "ExecutionContract",
    "ToolCall",
    "ToolPolicy",
]
