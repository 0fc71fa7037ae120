"""What the gate knows about a tool, and what a tool knows about the child that calls it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema

from shp_trace.core.access import Access
from shp_trace.core.errors import ShpTraceError

MAX_RESULT_CHARS = 30_000


class ToolError(ShpTraceError):
    """The call was allowed but did not work. The model reads the message and may try again."""


@dataclass(frozen=True)
class Scope:
    """The child that a call belongs to."""

    folder: Path
    check: Callable[[Access], str | None]
    """Passes an access through every policy layer: gives the rule, or raises `Denied`."""
    redact: Callable[[str], str]
    stopped: Callable[[], bool]
    """Whether the child was cancelled or is past its deadline."""
    private_network: bool = False


@dataclass(frozen=True)
class Plan:
    """A call with valid arguments. `prepare` may still deny it, and gives what carries it out."""

    needs: list[Access]
    prepare: Callable[[], Callable[[], Any]]


@dataclass(frozen=True)
class Tool:
    """One tool. `plan` raises ValueError on bad arguments, and changes nothing."""

    name: str
    description: str
    parameters: dict[str, Any]
    plan: Callable[[Mapping[str, Any], Scope], Plan]
    grants: tuple[str, ...]
    contract_kind: str | None = None
    origin: str = "BuiltIn"
    trust: str = "ModuleAuthored"

    def schema(self) -> dict[str, Any]:
        """Describe the tool as OpenAI's chat API wants it."""
        function = {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }
        return {"type": "function", "function": function}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def parameters_of(model: type[BaseModel]) -> dict[str, Any]:
    """Give a model's JSON schema, less what would only cost tokens on every request."""
    schema = model.model_json_schema(schema_generator=_Untitled)
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


class BuiltIn(BaseModel):
    """A built-in tool: the fields are its arguments, and the docstring is what the model reads."""

    # The arguments have ShellPilot's names, so that its agent files and controls carry over.
    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, defer_build=True)
    contract_kind: ClassVar[str | None] = None

    def needs(self, folder: Path) -> list[Access]:
        """List what the policies must allow. The first is the call's target."""
        raise NotImplementedError

    def run(self, target: str, scope: Scope) -> str:
        """Act on the target that was checked, never on the argument that it came from."""
        raise NotImplementedError

    def prepare(self, target: str, scope: Scope) -> Callable[[], str]:
        """Make any check that must wait until the policies and controls have agreed."""
        return partial(self.run, target, scope)

    @classmethod
    def as_tool(cls, name: str, reach: str) -> Tool:
        """Give the tool under its name."""

        def plan(arguments: Mapping[str, Any], scope: Scope) -> Plan:
            call = cls.model_validate(arguments)
            needs = call.needs(scope.folder)
            return Plan(needs, partial(call.prepare, needs[0].target, scope))

        description = " ".join((inspect.getdoc(cls) or "").split())
        grants = (f"tool:{name}", f"reach:{reach}")
        return Tool(name, description, parameters_of(cls), plan, grants, cls.contract_kind)
