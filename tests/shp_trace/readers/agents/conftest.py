import pytest

import shp_trace
from tests.support.agent_logs import PRICES


class Seen:
    """The tables of one reading, in the forms that these tests compare."""

    def __init__(self, analysis):
        self.analysis = analysis

    def rows(self, sql):
        return [tuple(row.values()) for row in self.analysis.sql(sql).to_pylist()]

    @property
    def total(self):
        return self.rows("SELECT calls, input_tokens, output_tokens, certainty FROM totals")[0]

    @property
    def micro_usd(self):
        return self.rows("SELECT total_usd FROM totals")[0][0] * 10**6

    @property
    def tree(self):
        return self.rows("SELECT agent, depth, outcome, calls FROM agents ORDER BY depth, start_ns")

    @property
    def refusals(self):
        return self.rows("SELECT kind, code FROM refusals ORDER BY time, line")

    @property
    def touched(self):
        return self.rows("SELECT access, coalesce(command, resource) FROM accesses ORDER BY ALL")


@pytest.fixture
def prices(tmp_path_factory):
    path = tmp_path_factory.mktemp("prices") / "prices.toml"
    path.write_text(PRICES)
    return path


@pytest.fixture
def read(prices):
    opened = []

    def load(*inputs, **options):
        opened.append(shp_trace.load(*inputs, prices=prices, **options))
        return Seen(opened[-1])

    yield load
    for each in opened:
        each.close()
