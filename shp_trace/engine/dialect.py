"""Rewrites our SQL for Spark, so that there is one copy of every query."""

from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp

from shp_trace.core.errors import InputError
from shp_trace.engine import catalog


def for_spark(sql: str, parameters: dict[str, Any] | None = None) -> str:
    try:
        tree = sqlglot.parse_one(sql, read="duckdb")
        tree = exp.replace_placeholders(tree, **(parameters or {}))
        # Innermost first, since a macro's arguments may call macros.
        for call in reversed(list(tree.find_all(exp.Anonymous))):
            if call.name.lower() == "texts_in":
                json, names = call.expressions
                shape = ", ".join(f"`{name}` STRING" for name in names.name.split())
                call.replace(
                    exp.Anonymous(this="from_json", expressions=[json, exp.convert(shape)])
                )
            elif call.name.lower() in _macros():
                call.replace(_expanded(call))
            elif call.name.lower() == "epoch_us":  # SQLGlot does not know it.
                call.set("this", "unix_micros")
        return tree.sql("spark", comments=False)
    except sqlglot.errors.SqlglotError as error:
        raise InputError(f"This SQL cannot be put into Spark's dialect: {error}") from error


def _expanded(call: exp.Anonymous) -> Any:
    names, body = _macros()[call.name.lower()]
    values = dict(zip(names, call.expressions, strict=False))

    def put_in(node: Any) -> Any:
        named = isinstance(node, exp.Column) and node.name in values
        return exp.paren(values[node.name]) if named else node

    return exp.paren(body.transform(put_in))


@cache
def _macros() -> dict[str, tuple[list[str], Any]]:
    found = {}
    for statement in sqlglot.parse(catalog.text("macros.sql"), read="duckdb"):
        if isinstance(statement, exp.Create):
            head = statement.this
            found[head.this.name] = [each.name for each in head.expressions], statement.expression
    return found
