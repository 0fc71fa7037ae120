"""Many small traces, read by one engine. A case is a function that gives spans."""

import json
from contextlib import contextmanager
from decimal import Decimal

import shp_trace
from tests.support.agents import write_prices
from tests.support.streams import write_json_lines

CALL = Decimal("0.002")
"""What `CHAT` costs."""
_HOUR_NS = 3600 * 10**9


def scoped(scope, spans):
    """Say which instrumentation wrote these spans, but for those that another did."""
    return [{"scope": scope} | each for each in spans]


def failed(message, spans):
    spans[0]["status"] = {"code": 2, "message": message}
    return spans


def as_json(**attributes):
    return {key.replace("__", "."): json.dumps(value) for key, value in attributes.items()}


class Case:
    def __init__(self, run, trace):
        self._run, self._trace = run, trace

    def rows(self, columns, table, order=""):
        sql = f"SELECT {columns} FROM {table} WHERE trace_id = '{self._trace}' ORDER BY {order}"
        return [tuple(row.values()) for row in self._run.sql(sql).to_pylist()]

    def agents(self, columns="agent, depth, calls"):
        return self.rows(columns, "agents", "start_ns, depth")

    def tools(self, columns="tool, failed, code"):
        return self.rows(columns, "tool_calls", "time_ns")

    def calls(self, columns):
        return self.rows(columns, "(FROM charges WHERE calls > 0)", "time_ns, input_tokens")

    def total(self):
        """Give the dollars, and each way in which they are not sure."""
        rows = self.rows("usd, certainty", "charges", "1")
        return sum(usd or 0 for usd, _ in rows), *sorted({way for _, way in rows} - {"exact"})

    def advice(self):
        return " ".join(str(text) for (text,) in self.rows("advice", "events", "1"))


@contextmanager
def opened(cases, folder, priced=True):
    """Give a function from a case's name to its `Case`. Each has a trace and an hour of its own."""
    traces, requests = {}, []
    for number, (name, make) in enumerate(cases.items(), 1):
        traces[name] = f"{number:032x}"
        for each in make():
            times = {k: str(int(v) + number * _HOUR_NS) for k, v in each.items() if "Nano" in k}
            scope = {"name": each.pop("scope", "")}
            group = {"scope": scope, "spans": [each | times | {"traceId": traces[name]}]}
            requests.append({"resourceSpans": [{"scopeSpans": [group]}]})
    path = write_json_lines(folder / "cases.jsonl", requests)
    with shp_trace.load(path, prices=write_prices(folder) if priced else None) as run:
        yield lambda name: Case(run, traces[name])
