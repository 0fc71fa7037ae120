"""JSON Schema for a schema that a model may have written: no fetch, and a bounded time."""

import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import re2
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from dispatcher.base.errors import Stop
from shp_trace.core.errors import InputError

CHECK_SEC = 10.0

Fault = tuple[tuple[str | int, ...], str]
Keyword = Callable[[Any, Any, Any, Any], Any]

_GIVE_UP: ContextVar[float] = ContextVar("shp_trace_give_up")


class Validator:
    """Raises `InputError` at once for a schema that could not be applied."""

    def __init__(self, schema: dict[str, Any]) -> None:
        known = isinstance(schema.get("$schema"), str)
        draft: Any = validators.validator_for(schema if known else {}, Draft202012Validator)
        try:
            draft.check_schema(schema, format_checker=None)
            _prepare(schema, draft)
        except SchemaError as error:
            where = error.json_path
            raise InputError(f"The output schema is wrong at {where}: {error.message}.") from None
        except RecursionError:
            raise InputError("The output schema is nested too deeply.") from None
        # With a registry of its own, the library retrieves nothing.
        self._validator = _guarded(draft)(schema, registry=Registry())

    def faults(self, value: Any, most: int) -> list[Fault]:
        """Give the first places at which a value does not fit, each with the cause."""
        _GIVE_UP.set(time.monotonic() + CHECK_SEC)
        try:
            errors = list(islice(self._validator.iter_errors(value), most))
        except (TimeoutError, RecursionError, OverflowError) as error:
            slow = isinstance(error, TimeoutError)
            why = (
                f"took over {CHECK_SEC:g} s" if slow else "went too deep, or met too large a number"
            )
            raise Stop("invalid_output", f"The check against the output schema {why}.") from None
        nearest = (best_match([error]) for error in errors)
        return [(tuple(each.absolute_path), each.message) for each in nearest]


def _prepare(schema: dict[str, Any], draft: Any) -> None:
    """Visit all that a check could, so that a fault shows before any money is spent."""
    dialect = specification_with(draft.ID_OF(draft.META_SCHEMA))
    root = dialect.create_resource(schema)
    waiting: list[tuple[Resource[Any], Any]] = [(root, Registry().resolver_with_root(root))]
    seen: set[int] = set()
    keywords: set[str] = set()
    while waiting:
        resource, resolver = waiting.pop()
        if not isinstance(part := resource.contents, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        keywords |= part.keys()
        part.pop("$schema", None)  # The library would change to a class without our guards.
        _check_patterns(part)
        waiting += [(each, resolver.in_subresource(each)) for each in resource.subresources()]
        for reference in (part[name] for name in ("$ref", "$dynamicRef") if name in part):
            found = _resolved(resolver, str(reference))
            if id(found.contents) not in seen:
                draft.check_schema(found.contents, format_checker=None)
                waiting.append((dialect.create_resource(found.contents), found.resolver))
    if {"patternProperties", "unevaluatedProperties"} <= keywords:
        raise InputError(
            "An output schema cannot have both patternProperties and unevaluatedProperties."
        )


def _resolved(resolver: Any, reference: str) -> Any:
    try:
        return resolver.lookup(reference)
    except (Unresolvable, ValueError, TypeError):
        raise InputError(
            f"The output schema refers to {reference!r}, which is not within it. Nothing is "
            "fetched: put that schema under $defs."
        ) from None


def _check_patterns(part: dict[str, Any]) -> None:
    for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
        try:
            _compiled(pattern)
        except re2.error:
            raise InputError(
                f"The output schema's pattern {pattern!r} is not one that RE2 can run. It has no "
                "look-around and no back-references."
            ) from None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    # JavaScript's \u00e9 is RE2's \x{00e9}.
    own = re.sub(r"\\u(\w{4})|\\.", lambda m: rf"\x{{{m[1]}}}" if m[1] else m[0], pattern)
    return re2.compile(own.encode(errors="replace").decode(), options)


@lru_cache(maxsize=8)
def _guarded(draft: Any) -> Any:
    """Python's own patterns can take exponential time, and so can references that branch."""
    keywords = draft.VALIDATORS | {"pattern": _pattern, "patternProperties": _pattern_properties}
    keywords["additionalProperties"] = partial(_additional, keywords["additionalProperties"])
    timed = {name: partial(_timed, keyword) for name, keyword in keywords.items()}
    return validators.extend(draft, timed)  # type: ignore[no-untyped-call]


def _timed(keyword: Keyword, *arguments: Any) -> Any:
    if time.monotonic() > _GIVE_UP.get():
        raise TimeoutError
    return keyword(*arguments)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _compiled(pattern).search(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, schemas: dict[str, Any], value: Any, schema: Any
) -> Iterator[ValidationError]:
    for pattern, each in schemas.items():
        for name in filter(_compiled(pattern).search, value if isinstance(value, dict) else ()):
            yield from validator.descend(value[name], each, path=name)


def _additional(keyword: Keyword, validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
    """Show the library the names that match a pattern as if they were listed."""
    patterns = [_compiled(pattern) for pattern in schema.get("patternProperties", ())]
    names = value if isinstance(value, dict) else ()
    matched = {name: True for name in names if any(each.search(name) for each in patterns)}
    listed = {"properties": schema.get("properties", {}) | matched}
    return keyword(validator, allowed, value, listed)
