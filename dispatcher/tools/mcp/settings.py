"""How a host names an MCP server. The keys are those of an `.mcp.json`, and two of our own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from shp_trace.core.errors import InputError

# No `__` and no `_` at an end, so that `mcp__SERVER__TOOL` has one reading.
ServerName = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*$", max_length=32)
]
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class Server(BaseModel):
    """A program that speaks MCP on stdio, or an address that speaks it over HTTP."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["stdio", "http"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: Path = Path()
    url: str | None = None
    headers: dict[str, str] = {}
    timeout_sec: float = Field(120, gt=0, le=3600)
    start_timeout_sec: float = Field(60, gt=0, le=3600)

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.headers if self.command else self.args or self.env:
            raise ValueError("args and env go with command, and headers with url")
        return self

    def beside(self, home: Path) -> Self:
        """Give this server with its folder taken from `home`."""
        return self.model_copy(update={"cwd": home / self.cwd.expanduser()})

    def variables(self) -> list[str]:
        """Name the variables that `env`, `headers` and `url` take values from."""
        texts = (*self.env.values(), *self.headers.values(), self.url or "")
        return [found[1] for text in texts for found in _VARIABLE.finditer(text)]


def checked(given: Mapping[str, object]) -> dict[str, Server]:
    """Check the servers that a host names from Python."""
    try:
        return TypeAdapter(dict[ServerName, Server]).validate_python(given)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InputError(f"mcp_servers cannot be used. {'; '.join(faults)}.") from None


def expanded(text: str) -> str:
    """Fill in each `${NAME}` and `${NAME:-default}` from the environment."""

    def value(found: re.Match[str]) -> str:
        if (given := os.environ.get(found[1]) or found[2]) is None:
            raise InputError(f"the variable {found[1]} is not set")
        return given

    return _VARIABLE.sub(value, text)
