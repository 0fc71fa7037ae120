"""Typed results: the schema that an answer must fit, and the check of an answer against it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from dispatcher.base.errors import Stop
from shp_trace.core.errors import InputError

MAX_SCHEMA_BYTES = 262_144
MAX_FAULTS = 8
_MAX_FAULT_CHARS = 300
_FENCED = re.compile(r"^```(?:json)?[ \t]*\r?\n(.*?)^```", re.DOTALL | re.MULTILINE | re.IGNORECASE)


class Misfit(Stop):
    """An answer does not fit its schema. `message` says where, in words for the model."""

    def __init__(self, faults: str, why: str = "") -> None:
        reason = f"The answer does not fit the output schema. {why}".strip()
        super().__init__("invalid_output", reason, message=faults)
        self.faults = faults
        self.correction = (
            f"That answer does not fit the schema. {faults}\nAnswer again, with only the JSON."
        )


class Output(NamedTuple):
    """A checked answer: as the JSON that was given, and as the caller's own type, if any."""

    plain: Any
    typed: Any


class OutputSchema:
    """A JSON Schema, or a pydantic model, which then does the checking."""

    def __init__(self, given: object) -> None:
        from pydantic import BaseModel, PydanticUserError

        self._model = given if isinstance(given, type) and issubclass(given, BaseModel) else None
        if not (self._model or isinstance(given, Mapping)):
            raise InputError("Give output_schema as a JSON Schema object or a pydantic model.")
        try:
            schema = self._model.model_json_schema() if self._model else given
            self.text = json.dumps(schema, ensure_ascii=False, allow_nan=False, default=dict)
        except (TypeError, ValueError, RecursionError, PydanticUserError) as error:
            raise InputError(f"The output schema is not JSON: {error}") from None
        if len(self.text.encode(errors="replace")) > MAX_SCHEMA_BYTES:
            raise InputError(f"An output schema may hold {MAX_SCHEMA_BYTES:,} bytes.")
        if not self._model:
            from dispatcher.base.validation import Validator  # jsonschema is slow to import.

            self._validator = Validator(json.loads(self.text))

    def instructions(self) -> str:
        """Tell a model what to answer with."""
        return (
            "Your final answer must be one JSON value that fits this JSON Schema, with no other "
            f"text:\n{self.text}"
        )

    def restored(self, stored: Mapping[str, Any]) -> Output:
        """Give the value of a task's stored result, or raise `Misfit`."""
        if "output" not in stored:
            return self.check(stored["answer"])
        if stored["schema"] == self.text and not self._model:
            return Output(stored["output"], stored["output"])  # It fitted before it was redacted.
        return self.check(json.dumps(stored["output"]))

    def check(self, answer: str) -> Output:
        """Give an answer's value, or raise `Misfit`."""
        from pydantic import ValidationError

        plain = _parsed(answer)
        if not self._model:
            faults = self._validator.faults(plain, MAX_FAULTS)
            if not faults:
                return Output(plain, plain)
        else:
            try:
                return Output(plain, self._model.model_validate_json(json.dumps(plain)))
            except ValidationError as error:
                faults = [(each["loc"], each["msg"]) for each in error.errors()[:MAX_FAULTS]]
        raise Misfit("; ".join(_worded(*fault) for fault in faults))


def as_json(value: Any) -> Any:
    """Give a value as plain JSON, if it is a pydantic model's instance."""
    return value.model_dump(mode="json", by_alias=True) if hasattr(value, "model_dump") else value


def _parsed(answer: str) -> Any:
    """Models put JSON in a code fence whatever they are told. Two fences would be a guess."""
    with suppress(ValueError):
        return _strict(answer)
    fenced = _FENCED.findall(answer)
    try:
        return _strict(fenced[0] if len(fenced) == 1 else answer)
    except ValueError as error:
        raise Misfit(f"It is not JSON: {error}") from None


def _strict(text: str) -> Any:
    from pydantic_core import from_json

    value = from_json(text.encode(errors="replace"), allow_inf_nan=False)
    json.dumps(value, allow_nan=False)  # 1e999 is read as infinity.
    return value


def _worded(place: tuple[str | int, ...], fault: str) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    text, half = f"${path}: {fault}", _MAX_FAULT_CHARS // 2
    # The library quotes the whole value, and says what is wrong with it after that.
    return text if len(text) <= _MAX_FAULT_CHARS else f"{text[:half]} … {text[-half:]}"
