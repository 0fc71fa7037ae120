"""Reads a model's arguments, and words results and faults for it."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_jsonable_python

from dispatcher.tools.tool import MAX_RESULT_CHARS, ToolError

MAX_ARGUMENT_CHARS = 16 * 2**20


def decode(arguments: object) -> dict[str, Any]:
    """Give arguments as a fresh object of plain JSON values, or raise ValueError."""
    if isinstance(arguments, str):
        if len(arguments) > MAX_ARGUMENT_CHARS:
            raise ValueError(f"they are over the limit of {MAX_ARGUMENT_CHARS:,} characters")
        try:
            arguments = from_json(arguments.strip().encode() or b"{}", allow_inf_nan=False)
        except ValueError as error:
            raise ValueError(f"they are not JSON ({error})") from error
    if not isinstance(arguments, Mapping | None):
        raise ValueError("they are not a JSON object")
    plain: dict[str, Any] = to_jsonable_python(dict(arguments or {}))
    return plain


def complaint(error: Exception) -> str:
    """Say what is wrong with a call's arguments."""
    if not isinstance(error, ValidationError):
        return f"The arguments cannot be used: {error}."
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return f"The arguments cannot be used. {'; '.join(faults)}."


def failure(error: Exception) -> str:
    """Say why a tool did not work."""
    return str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"


def as_text(result: object, redact: Callable[[Any], Any]) -> str:
    """Give any result as redacted text. Redaction comes first, as JSON's escapes hide secrets."""
    if not isinstance(result, str):
        result = to_jsonable_python(result, fallback=str, bytes_mode="base64")
    result = redact(result)
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # A file's name can hold lone surrogates.


def clip(text: str) -> str:
    """Keep both ends of a long result: the end of a log is often what matters."""
    if len(text) <= MAX_RESULT_CHARS:
        return text
    half = MAX_RESULT_CHARS // 2 - 50
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out.]\n{text[-half:]}"
