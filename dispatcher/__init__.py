"""Runs each child under a capability no wider than its parent's, inside one budget."""

from dispatcher.base.errors import Stop
from dispatcher.base.limits import Limits
from dispatcher.capability.grants import Capability
from dispatcher.capability.guards import (
    Decision,
    DecisionControl,
    Executed,
    ExecutionContract,
    ToolCall,
)
from dispatcher.hosts.api import adispatch, dispatch
from dispatcher.hosts.tree import Tree
from dispatcher.run.request import Request
from dispatcher.run.result import Result
from shp_trace.core.access import Denied
from shp_trace.core.redaction import RedactionPolicy
from shp_trace.core.tool_policy import ToolPolicy

__all__ = [
    "Capability",
    "Decision",
    "DecisionControl",
    "Denied",
    "Executed",
    "ExecutionContract",
    "Limits",
    "RedactionPolicy",
    "Request",
    "Result",
    "Stop",
    "ToolCall",
    "ToolPolicy",
    "Tree",
    "adispatch",
    "dispatch",
]
