import asyncio
import datetime
import json

import pytest
from pydantic import BaseModel, Field

from dispatcher import Tree, dispatch
from dispatcher.base import validation
from shp_trace import InputError
from tests.support.agents import records, write_agent
from tests.support.gated import TOKEN
from tests.support.model_server import completion, scripted

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


class Due(BaseModel):
    day: datetime.date = Field(alias="Day")


def answering(agent, answer, schema=None, **options):
    return dispatch(
        agent, "Go.", invoker=lambda _: answer, metered=True, output_schema=schema, **options
    )


def test_an_answer_that_does_not_fit_is_sent_back_with_the_reason(turn, events, prices, run):
    answers = ("Three.", '{"n": "3"}', 'Here:\n```json\n{"n": 3}\n```')
    with scripted(*map(completion, answers)) as server:
        result = turn(server, {"output_schema": COUNT})
    assert (result.output, result.to_dict()["output"], result.iterations) == ({"n": 3}, {"n": 3}, 3)
    system, _, _, first, _, second = (m["content"] for m in server.received[2].body["messages"])
    assert json.dumps(COUNT) in system
    assert "It is not JSON" in first and "$.n: '3' is not of type 'integer'" in second
    run("audit", events, "--prices", prices, "--strict")


def test_at_its_limit_the_child_fails_with_a_code_of_its_own(turn, events, prices, run):
    with scripted(*[completion('{"n": "private"}')] * 2) as server:
        result = turn(server, {"output_schema": COUNT, "max_iterations": 2})
    assert (result.outcome, result.code, result.output) == ("failed", "invalid_output", None)
    assert "Raise max_iterations" in result.reason and "$.n" in result.message
    assert result.answer == '{"n": "private"}' and "private" not in events.read_text()
    run("audit", events, "--prices", prices, "--strict")


@pytest.mark.parametrize(
    "answer", ['{"Day": "2026-01-02"}', {"Day": "2026-01-02"}, Due(Day="2026-01-02")]
)
def test_a_pydantic_model_gives_its_instance(agent, answer):
    result = answering(agent, answer, Due)
    assert result.output == Due(Day="2026-01-02")
    assert result.to_dict()["output"] == {"Day": "2026-01-02"}


def test_an_invoker_of_ones_own_can_ask_and_is_checked(agent):
    async def invoker(request):
        assert request.output_schema == COUNT and request.output_fault('{"n": 1}') is None
        return request.output_fault("{}")

    async def main():
        async with Tree() as tree:
            return await tree.adispatch(agent, "Go.", invoker=invoker, output_schema=COUNT)

    result = asyncio.run(main())
    assert (result.code, result.output) == ("invalid_output", None)
    assert "'n' is a required property" in result.answer


@pytest.mark.parametrize("answer", ["NaN", "1e999", "", "```\n1\n```\n```\n2\n```", "[" * 9999])
def test_what_is_not_one_json_value_never_fits(agent, answer):
    assert answering(agent, answer, {}).code == "invalid_output"


@pytest.mark.parametrize(
    "front",
    [
        'output_schema: {"properties": {"no": {"enum": ["no", 1e2]}}, "maxProperties": 1}',
        "output_schema:\n  properties:\n    no: {enum: [no, 1e2]}  # Text.\n  maxProperties: 1",
    ],
)
def test_an_agent_file_holds_its_schema_as_json_or_yaml(tmp_path, front):
    agent = write_agent(tmp_path, front=f"{front}\nmodel: inherit")
    answers = ('{"no": "no"}', '{"no": 100}', '{"no": false}', '{"a": 1, "b": 2}')
    assert [answering(agent, each).completed for each in answers] == [True, True, False, False]
    assert answering(agent, "false", {"type": "boolean"}).output is False  # The call's wins.


@pytest.mark.parametrize(
    ("front", "cause"),
    [
        ("output_schema: {type: objekt}", r"wrong at \$.type"),
        ("output_schema: schema.json", "as a JSON Schema object"),
        ("output_schema: {type: [", "neither JSON nor YAML"),
        ("output_schema: {enum: [&a [1], *a]}", "no YAML alias"),
        ("output_schema: {pattern: '(?=a)'}", "RE2"),
        ("outputSchema: {}", "write output_schema"),
    ],
)
def test_a_bad_schema_is_named_with_its_line(tmp_path, front, cause):
    with pytest.raises(InputError, match=f"helper.agent.md:4: .*{cause}"):
        answering(write_agent(tmp_path, front=front), "1")


def test_a_schema_never_causes_a_fetch(agent, tmp_path):
    (own := tmp_path / "schema.json").write_text("{}")
    with scripted({}) as server:
        for address in (server.url, own.as_uri()):
            with pytest.raises(InputError, match="Nothing is fetched"):
                answering(agent, "[1]", {"items": {"$ref": address}})
        named = {"$schema": server.url, "$id": server.url, "$defs": {"n": COUNT}}
        assert answering(agent, "{}", named | {"$ref": "#/$defs/n"}).code == "invalid_output"
    assert not server.received


def test_a_check_takes_a_bounded_time(agent, monkeypatch):
    monkeypatch.setattr(validation, "CHECK_SEC", 0.2)
    assert "does not match" in answering(agent, f'"{"a" * 99}!"', {"pattern": "^(a+)+$"}).message
    forks = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    result = answering(agent, "1", {"$defs": forks | {"40": {}}, "$ref": "#/$defs/0"})
    assert result.code == "invalid_output" and "took over 0.2 s" in result.reason


def test_a_replay_has_the_output(agent, tmp_path, events, run):
    task = {"state": tmp_path / "tasks.db", "parent_id": "p", "task_id": "t", "events": events}
    given = {"Day": "2026-01-02", "key": TOKEN}
    assert answering(agent, given, {"type": "object"}, **task).output == given
    plain, typed, other = (answering(agent, "", each, **task) for each in (None, Due, COUNT))
    assert plain.outcome == "replayed" and plain.output["key"].startswith("[redacted")
    assert typed.output == Due(Day="2026-01-02")
    assert (other.outcome, other.code) == ("refused", "task_changed")
    answering(agent, '{"n": 1}', **task | {"task_id": "untyped"})
    assert answering(agent, "", COUNT, **task | {"task_id": "untyped"}).output == {"n": 1}
    run("audit", events, "--strict")


def test_invoke_agent_takes_a_schema_and_replies_with_the_output(tmp_path):
    write_agent(tmp_path, front="output_schema: {type: array}")
    (tmp_path / "c.toml").write_text('agents.helper.definition = "helper.agent.md"')
    with Tree.from_config(tmp_path / "c.toml") as tree:
        listed = json.loads(tree.delegation.call("list_agents").text)
        good, bad = (
            tree.delegation.call(
                "invoke_agent", {"prompt": "Go.", "output_schema": s}, invoker=lambda _: '{"n": 3}'
            )
            for s in (COUNT, {"$ref": "other.json"})
        )
    assert listed["agents"][0]["output_schema"] == {"type": "array"}
    assert json.loads(good.text)["output"] == {"n": 3}
    assert bad.failed and "Nothing is fetched" in bad.text


def test_the_command_prints_the_checked_value(run, ask, words, tmp_path, events):
    (path := tmp_path / "count.json").write_text(json.dumps(COUNT), encoding="utf-8-sig")
    with scripted(*[completion('```json\n{"n": 3}\n```')] * 2) as server:
        assert json.loads(run(*words(server, "--output-schema", path)).stdout) == {"n": 3}
        assert ask(*words(server, "--output-schema", path))["output"] == {"n": 3}
        assert "cannot read" in run(*words(server, "--output-schema", "none"), status=2).stderr
    assert len(records(events, "tree.start")) == 2
