"""queries/README.md tells an auditor the truth about the order to read in."""

import re
from itertools import pairwise
from pathlib import Path

from shp_trace.engine import catalog
from shp_trace.readers.registry import READERS

QUERIES = Path(__file__).parents[2] / "queries"
README = (QUERIES / "README.md").read_text()
STAGES = {path.stem: path.parent.name for path in QUERIES.glob("model/*/*.sql")}


def reads(name):
    return set(catalog.tables_read(catalog.folder("model")[name].sql))


def test_a_stage_reads_no_later_one():
    later = [(a, b) for a in STAGES for b in reads(a) if STAGES.get(b, "") > STAGES[a]]
    assert STAGES and not later


def test_the_readme_names_each_stage_and_each_of_its_arrows_is_real():
    assert set(re.findall(r"`model/(\w+)/`", README)) == set(STAGES.values())
    chains = [line.strip().split(" --> ") for line in README.splitlines() if " --> " in line]
    arrows = [pair for chain in chains for pair in pairwise(chain)]
    assert arrows and not [(a, b) for a, b in arrows if a not in reads(b)]


def test_only_the_first_stage_may_name_a_format():
    named = re.compile(rf"\bformat\s*(=|<>|IN)\s*\(?'({'|'.join(READERS)})'")
    files = [path for path in QUERIES.rglob("*.sql") if path.parent.name != "1_sources"]
    assert not [path.name for path in files if named.search(path.read_text())]
