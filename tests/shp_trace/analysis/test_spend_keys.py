"""`spend` by kind of token, week and owner, and at another model's prices."""

import csv
import io
import json

import pytest

import shp_trace
from shp_trace import InputError
from shp_trace.analysis.owners import Owners
from tests.support.streams import Stream, one_call
from tests.support.transcripts import PRICES

SMALL = "[small]\ninput = 0.1\noutput = 1\ncache_read = 0.01\ncache_write = 0.2\n"
CACHED = {"cachedTokens": 600, "cacheWriteTokens": 300, "cacheWrite1hTokens": 0}
SHEET = "folder,label,owner\n/srv/shop,,Café\n/srv/shop/pay,,Payments\n,team=ml,Research\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, stream = tmp_path_factory.mktemp("spend"), Stream()
    shop, pay, other = (
        {"project": f"/srv/{name}"} for name in ("shop", "shop/pay/api", "shopping")
    )
    one_call(stream.at("2026-12-27T23:30:00"), None, tree=shop, model="big", **CACHED)
    one_call(stream.at("2026-12-28T00:30:00"), 0.00176, tree=pay, model="big-20260101", **CACHED)
    one_call(stream.at("2027-01-03T12:00:00"), 0.5, tree=other, model="small")
    one_call(stream, None, tree=shop | {"labels": {"team": "ml"}}, model="mystery")
    stream.write(folder / "events.jsonl")
    (folder / "prices.toml").write_text(PRICES + SMALL)
    (folder / "owners.csv").write_text(SHEET, "utf-8")
    return folder


@pytest.fixture(scope="module")
def opened(folder):
    with shp_trace.load(folder / "events.jsonl", prices=folder / "prices.toml") as run:
        yield run


@pytest.fixture
def logs(folder):
    return [folder / "events.jsonl", "--prices", folder / "prices.toml"]


def spent(table, column="usd"):
    rows = table.to_pylist()
    return {
        row[table.column_names[0]]: row[column] and str(row[column].normalize()) for row in rows
    }


def test_kinds_of_token_add_up_and_a_cost_that_its_tokens_do_not_give_stays_whole(opened):
    rows = opened.spend("token_kind")
    assert spent(rows) == {
        "stated": "0.5",
        "output": "0.002",
        "cache_write": "0.0012",
        "input": "0.0002",
        "cache_read": "0.00012",
        None: None,
    }
    for name in ("input_tokens", "output_tokens", "cache_read_tokens", "unpriced_calls"):
        assert sum(rows[name].to_pylist()) == opened.summary()[name][0].as_py()


def test_the_total_counts_a_call_once_and_is_marked(run, logs):
    lines = run("spend", *logs, "--by", "token_kind").stdout.splitlines()
    (total,) = [line for line in lines if line.startswith("Total")]
    assert total.split() == ["Total", "≥", "$0.50352", "4", "4,400", "1"]


def test_a_week_begins_on_monday_and_keeps_its_year(opened):
    assert spent(opened.spend("week")) == {"2026-W52": "0.00176", "2026-W53": "0.50176"}


def test_another_models_prices_are_an_estimate_beside_the_actual_cost(opened):
    rows = opened.spend("model", as_model={"big": "small", "mystery": "big"})
    cheaper = {"big": "0.000176", "big-20260101": "0.000176"}
    assert spent(rows) == {"small": "0.5", "mystery": "0.002", **cheaper}
    assert spent(rows, "actual_usd") == spent(opened.spend("model"))
    assert rows["certainty"].to_pylist() == ["exact", "estimate", "estimate", "estimate"]
    again = opened.spend("token_kind", as_model={"*": "big"})
    assert (spent(again)["output"], spent(again)["stated"]) == ("0.004", 0)


def test_the_table_says_that_it_is_an_estimate(run, logs):
    text = run("spend", *logs, "--as-model", "big=small").stdout
    assert "≈ $0.50035" in text
    assert "An estimate: the tokens of big at the prices of small" in text


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"as_model": {"bgi": "small"}}, "No call is to 'bgi'. The models here are: big, "),
        ({"as_model": {"big": "tiny"}}, "'tiny' has no price"),
        ({"by": "owner"}, "--owners FILE"),
    ],
)
def test_what_cannot_be_done_is_refused(opened, terms, cause):
    with pytest.raises(InputError, match=cause):
        opened.spend(**terms)


def test_the_closest_rule_owns_the_work_and_the_rest_has_its_own_row(opened, folder):
    assert spent(opened.spend("owner", owners=folder / "owners.csv")) == {
        None: "0.5",
        "Café": "0.00176",
        "Payments": "0.00176",
        "Research": None,
    }


def test_the_owner_is_a_focus_tag(run, logs, folder):
    text = run("spend", *logs, "--owners", folder / "owners.csv", "--format", "focus").stdout
    tags = [json.loads(row["Tags"] or "{}") for row in csv.DictReader(io.StringIO(text))]
    assert tags == [{"owner": "Café"}, {"owner": "Payments"}, {}]


def sheet(tmp_path, content):
    path = tmp_path / "owners.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Owners(path)


@pytest.mark.parametrize(
    "content",
    [
        SHEET.replace("\n", "\r\n").encode("utf-8-sig"),
        SHEET.replace(",", ";").encode("cp1252"),
        SHEET.replace(",", "\t").encode("utf-16"),
        SHEET.replace("\n", "\r"),
        "Who owns what,,\n,,\n" + SHEET + ",,\n",
        'sep=;\n Team ;Notes;Projects;\nCafé;"a; b";"/SRV/shop/";\n',
        "project,team\nshop,Café\nother,\n",
        "match,owner\n\\srv\\sh*,Café\n*,Rest\n",
        "folder,owner\n/srv/shop,Café\n/var/logs/agents,Logs\n",
        "label:env,project,owner\nprod,shop,Café\nprod,,Operations\n",
    ],
)
def test_a_sheet_works_as_people_save_it(tmp_path, content):
    owner = sheet(tmp_path, content).of("/srv/shop", {"env": "prod"}, "/var/logs/agents/a.jsonl")
    assert owner == "Café"


def test_a_folder_may_be_that_of_the_logs(tmp_path):
    owners = sheet(tmp_path, "folder,owner\nruns/a,A\n")
    assert [owners.of(None, {}, f"runs/{name}/e.jsonl") for name in ("a", "ab")] == ["A", None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("shop,A\n", "owners.csv:1: there is no header"),
        ("folder,owner\n", "no row under it"),
        ("folder,owner\n/srv,Smith, Jones\n", "owners.csv:2: more cells"),
        ("folder,owner\n,A\n", "owners.csv:2: 'A' owns nothing"),
        ("label,owner\nml,A\n", "owners.csv:2: write a label as NAME=VALUE"),
        ("folder,owner\n/srv,A\n/srv/,B\n", "owners.csv:3: .* line 2 gives 'A'"),
        (b"PK\x03\x04", "Save the sheet as CSV"),
    ],
)
def test_a_sheet_that_is_not_clear_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        sheet(tmp_path, content).of("/srv/shop", {}, "e.jsonl")
