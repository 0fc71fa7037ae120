"""Inputs shaped like the faults that users of other tools have reported."""

import json
from decimal import Decimal

import pytest

import shp_trace
from tests.conftest import SAMPLES

_EXPECTED = SAMPLES / "reports" / "expected.json"
CASES = json.loads(_EXPECTED.read_text()) if _EXPECTED.exists() else {"absent": {}}
# One trace cannot tell a running total from spans that are missing.
RIGHT_BUT_UNSURE = {"strands-cumulative": "at_least"}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_right_or_says_that_it_is_not_sure(samples, name):
    case = CASES[name]
    with shp_trace.load(samples / "reports" / name) as analysis:
        (got,) = analysis.summary().to_pylist()
        if "refusals" in case:
            got["refusals"] = analysis.refusals().num_rows
        if "own_usd" in case:
            assert analysis.tree()["own_usd"].to_pylist() == list(map(Decimal, case["own_usd"]))
    if case.get("doubt"):
        assert got["certainty"] != "exact" or got["total_usd"] == Decimal(case.get("usd", -1))
    elif "usd" in case:
        assert got["total_usd"] == Decimal(case["usd"])
        assert got["certainty"] == RIGHT_BUT_UNSURE.get(name, "exact")
    counts = case.keys() - {"what", "usd", "own_usd", "doubt", "new_format"}
    assert {key: got[key] for key in counts} == {key: case[key] for key in counts}
