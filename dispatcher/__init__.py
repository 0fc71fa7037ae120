"""Runs each child under a capability no wider than its parent's, inside one budget."""

from dispatcher.api import adispatch, dispatch
from dispatcher.capability import Capability
from dispatcher.errors import Stop
from dispatcher.gates import (
    Decision,
    DecisionControl,
    Denied,
    Executed,
    ExecutionContract,
    ToolCall,
    ToolPolicy,
)
from dispatcher.limits import Limits
from dispatcher.request import Request
from dispatcher.result import Result
from dispatcher.tree import Tree
from shp_trace.core.redaction import RedactionPolicy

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
