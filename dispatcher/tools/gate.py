"""The one way to a tool, for the built-in turn and for a caller's invoker alike."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from dispatcher.base.threads import off_loop
from dispatcher.capability.names import BUILT_IN
from dispatcher.models.api import new_call_id
from dispatcher.tools.catalog import built_in
from dispatcher.tools.functions import function_tool
from dispatcher.tools.passage import Caller, Passage
from dispatcher.tools.tool import Plan, Scope, Tool, ToolError
from dispatcher.tools.waiting import Waiter
from shp_trace.core.access import Access

Arguments = Mapping[str, Any] | str | None


class Gate:
    """A child's tools, as `request.tools`.

    A call gives text for the model, redacted and bounded, whether it ran, failed or was denied.
    Only a `Stop` is raised: on cancellation, at the deadline, or if the stream cannot be written.
    """

    def __init__(
        self,
        caller: Caller,
        functions: Mapping[str, Callable[..., Any]],
        mcp_tools: Mapping[str, Tool],
        delegation_schemas: list[dict[str, Any]],
        delegate: Callable[[str, Arguments], Any],
    ) -> None:
        self._caller, self._delegate = caller, delegate
        tools = [built_in(name) for name in BUILT_IN]
        tools += mcp_tools.values()
        tools += [function_tool(name, function) for name, function in functions.items()]
        tools += [self._delegation_tool(schema["function"]) for schema in delegation_schemas]
        self._tools = {tool.name: tool for tool in tools}

    def schemas(self) -> list[dict[str, Any]]:
        """Describe the tools that the child is granted, in the form of OpenAI's chat API."""
        allows = self._caller.capability.allows
        granted = (tool for tool in self._tools.values() if all(map(allows, tool.grants)))
        return [self._caller.redact(tool.schema()) for tool in granted]

    def call(self, name: str, arguments: Arguments = None, *, call_id: str | None = None) -> str:
        """Pass one call through every gate. `arguments` is a mapping, or JSON text."""
        return self._pass(name, arguments, call_id, Waiter(None))

    async def acall(
        self, name: str, arguments: Arguments = None, *, call_id: str | None = None
    ) -> str:
        """Do as `call` does without blocking the loop, on which async functions are run.

        If the task is cancelled, the call is stopped and recorded before that is raised.
        """
        waiter = Waiter(asyncio.get_running_loop())
        return await off_loop(partial(self._pass, name, arguments, call_id, waiter), waiter.abandon)

    def _pass(self, name: str, arguments: Arguments, call_id: str | None, waiter: Waiter) -> str:
        call_id = call_id or new_call_id()
        return Passage(self._caller, name, self._tools.get(name), call_id, waiter).run(arguments)

    def _delegation_tool(self, schema: dict[str, Any]) -> Tool:
        name = schema["name"]

        def delegate(arguments: Mapping[str, Any]) -> str:
            reply = self._delegate(name, dict(arguments))
            if reply.failed:
                raise ToolError(json.loads(reply.text)["error"])
            return str(reply.text)

        def plan(arguments: Mapping[str, Any], scope: Scope) -> Plan:
            return Plan([Access("Tool", name)], lambda: partial(delegate, arguments))

        return Tool(name, schema["description"], schema["parameters"], plan, ("delegate",))
