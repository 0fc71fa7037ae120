import datetime
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from dispatcher import Denied
from dispatcher.tools.functions import function_tool
from shp_trace.core.errors import InputError
from tests.support.gated import TOKEN, denial, error


class Guest(BaseModel):
    name: str


def book(
    day: datetime.date,
    /,
    guest: Guest,
    nights: Annotated[int, Field(ge=1, description="How long")] = 1,
    *,
    schema: Literal["flat", "room"] = "room",
):
    """Book a stay."""
    return {"until": day + datetime.timedelta(nights), "guest": guest, "kind": schema}


def test_the_schema_comes_from_the_signature():
    tool = function_tool("book", book)
    assert tool.description == "Book a stay."
    assert tool.parameters["required"] == ["day", "guest"]
    properties = tool.parameters["properties"]
    assert properties["day"] == {"type": "string", "format": "date"}
    assert properties["nights"]["description"] == "How long"
    assert properties["schema"]["enum"] == ["flat", "room"]


def test_arguments_arrive_typed_and_the_result_goes_back_as_json(bench):
    text = bench.call("book", {"day": "2026-01-31", "guest": {"name": "Zoë"}}, functions=[book])
    assert text == '{"until": "2026-02-01", "guest": {"name": "Zoë"}, "kind": "room"}'


@pytest.mark.parametrize(
    ("change", "named"),
    [({"nights": 0}, "nights"), ({"guest": {}}, "guest.name"), ({"pets": 1}, "pets")],
)
def test_a_bad_argument_is_named(bench, change, named):
    arguments = {"day": "2026-01-31", "guest": {"name": "a"}} | change
    assert f"{named}: " in error(bench.call("book", arguments, functions=[book]))


def test_an_async_function_is_awaited(bench):
    async def double(number: int):
        return number * 2

    assert bench.call("double", {"number": 2}, functions=[double]) == "4"


def test_an_exception_goes_to_the_model_redacted(bench):
    def broken():
        raise KeyError(TOKEN)

    assert error(bench.call("broken", functions=[broken])) == "KeyError: '[redacted:github-token]'"


def test_a_secret_after_a_line_break_is_redacted_before_json_hides_it(bench):
    def lookup():
        return {"rows": [f"a\n{TOKEN}"]}

    text = bench.call("lookup", functions=[lookup])
    assert json.loads(text) == {"rows": ["a\n[redacted:github-token]"]}


def test_a_function_may_deny(bench):
    def pay():
        raise Denied("Not today.")

    assert denial(bench.call("pay", functions=[pay])) == "tool_denied"


def test_a_signature_with_no_schema_is_refused_by_name():
    def opaque(thing: type("Opaque", (), {})): ...

    with pytest.raises(InputError, match="signature of opaque"):
        function_tool("opaque", opaque)
