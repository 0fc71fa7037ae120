"""Reads a JSON Schema that a person wrote, as JSON or as YAML."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from dispatcher.base.output import MAX_SCHEMA_BYTES, OutputSchema
from shp_trace.core.errors import InputError

_SCALARS = {
    "bool": "true|True|false|False",
    "null": "null",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
}


class _Loader(yaml.SafeLoader):
    """Knows JSON's values alone, so that `no`, `on` and a date stay text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({p})$")) for tag, p in _SCALARS.items()]
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            # A few lines of aliases can stand for gigabytes.
            raise InputError("An output schema takes no YAML alias. Use $defs and $ref.")
        return super().compose_node(parent, index)


def parse_schema(text: str) -> Any:
    """Give the value that a text holds."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = getattr(error, "problem", None) or type(error).__name__
        raise InputError(f"The output schema is neither JSON nor YAML: {cause}.") from None


def load_schema(path: Path) -> Any:
    """Read a schema's file, and check it."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_SCHEMA_BYTES + 1)
        if len(text) > MAX_SCHEMA_BYTES:
            raise InputError(f"An output schema may hold {MAX_SCHEMA_BYTES:,} bytes.")
        return OutputSchema(parse_schema(text))
    except OSError as error:
        raise InputError(f"{path}: cannot read the schema: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the schema as UTF-8.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
