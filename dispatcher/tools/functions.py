"""A user's own Python function as a tool, with a schema from its signature."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model

from dispatcher.tools.tool import Plan, Scope, Tool, parameters_of
from shp_trace.core.access import Access
from shp_trace.core.errors import InputError


def function_tool(name: str, function: Callable[..., Any]) -> Tool:
    """Describe a plain or async function. It is only ever called with arguments that validate."""
    try:
        signature = inspect.signature(function, eval_str=True)
        named = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        model = _arguments_model(name, named)
        parameters = parameters_of(model)
    except (PydanticUserError, NameError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The signature of {name} gives no JSON schema: {cause}") from error

    def plan(arguments: Mapping[str, Any], scope: Scope) -> Plan:
        given = list(zip(named, dict(model.model_validate(arguments)).values(), strict=True))
        by_place = [value for p, value in given if p.kind is p.POSITIONAL_ONLY]
        by_name = {p.name: value for p, value in given if p.kind is not p.POSITIONAL_ONLY}
        return Plan([Access("Tool", name)], lambda: partial(function, *by_place, **by_name))

    return Tool(
        name,
        inspect.getdoc(function) or "",
        parameters,
        plan,
        grants=(f"tool:{name}", "reach:user_tools"),
        contract_kind="UserTool",
        origin="User",
        trust="CallerRegistered",
    )


def _arguments_model(name: str, parameters: list[inspect.Parameter]) -> type[BaseModel]:
    # Under aliases, since pydantic keeps names such as `schema` and `_id` for itself.
    fields: dict[str, Any] = {
        f"argument_{place}": (
            Annotated[Any if p.annotation is p.empty else p.annotation, Field(alias=p.name)],
            ... if p.default is p.empty else p.default,
        )
        for place, p in enumerate(parameters)
    }
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
