"""`audit --format sarif` against the standard's own schema, which `make sarif-schema` fetches."""

import json
from pathlib import Path

import jsonschema
import pytest

from tests.queries.test_checks import POLICY, SCENARIOS, write_scenario
from tests.support.sessions import read, working

pytestmark = pytest.mark.integration
SCHEMAS = Path(__file__).parents[2] / ".cache" / "sarif-schema" / "package" / "lib" / "schemas"


def test_every_kind_of_finding_and_none_are_valid(run, demo, tmp_path):
    schema = json.loads((SCHEMAS / "sarif-2.1.0-rtm.5.json").read_text("utf-8"))
    validator = jsonschema.Draft7Validator(schema, format_checker=jsonschema.FormatChecker())
    for each in SCENARIOS:
        write_scenario(each.values[2], True, tmp_path / "my logs" / f"{each.id}.jsonl")
    working([read("/srv/.env")]).write(tmp_path / "my logs")
    (tmp_path / "policy.toml").write_text(POLICY)
    flags = ["--format", "sarif", "--policy", tmp_path / "policy.toml"]
    full = json.loads(run("audit", tmp_path / "my logs", "--max-usd=1", *flags, status=1).stdout)
    clean = json.loads(run("audit", demo / "events.jsonl", *flags).stdout)
    validator.validate(full)
    validator.validate(clean)
    assert len(full["runs"][0]["results"]) > len(SCENARIOS)
    assert clean["runs"][0]["results"] == []
    full["runs"][0]["results"][0]["level"] = "violation"
    assert not validator.is_valid(full)
