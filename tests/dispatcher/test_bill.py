"""Random trees against a provider that keeps its own bill, and takes all that a request allows."""

import json
import random
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from itertools import islice

import httpx2
import pytest

import shp_trace
from dispatcher import Capability
from dispatcher.models import transport
from tests.support.model_server import LoopbackServer, Response, completion, dripping, tool_call

WINDOW = 30_000
TREES_PER_SEED = 16
FREE = ("429", "429 in a 200")
FAULTS = (*FREE, "408", "500", "524", "dropped", "dripping", "no usage", "no output", "zeros")
FATES = (*FAULTS, "error", "stated cost", *["whole"] * 10)
HIDDEN = {
    "nothing": {},
    "stranger": {"previous_response_id": "from-another-program"},
    "conversation": {"conversation": "conv_1"},
    "file": {"attachment": {"type": "input_file", "file_id": "file-1"}},
    "url": {"attachment": {"type": "image_url", "image_url": {"url": "https://a.example/b.png"}}},
}


class Provider:
    """Each tree has an address of its own, and its bill is kept under that."""

    def __init__(self, seed):
        self.rng, self.lock = random.Random(seed), threading.Lock()
        self.bills, self.sizes = defaultdict(Decimal), {}
        self.deck, self.drawn = [], Counter()

    def __call__(self, received):
        tree, body, rng = received.path.split("/")[1], received.body, self.rng
        with self.lock:
            self.deck = self.deck or rng.sample(FATES, len(FATES))
            fate = self.deck.pop()
            self.drawn[fate] += 1
            sent = self.input_tokens(body, int(received.headers["Content-Length"]))
            got = body.get("n", 1) * rng.choice([body["max_tokens"], rng.randint(1, 999)])
            usd = Decimal(sent + 10 * got) / 10**6
            self.bills[tree] += 0 if fate in FREE else usd
            calls = [tool_call("invoke_agent", {"prompt": "More.", "allow_delegation": True})]
            reply = completion("Words.", *calls * rng.randint(0, 2), tokens=(sent, got))
            self.sizes[reply["id"]] = sent + got
        return self.spoiled(reply, fate, usd)

    def input_tokens(self, body, size):
        if earlier := self.sizes.get(body.get("previous_response_id")):
            self.drawn["follows"] += 1
            return min(size + earlier, WINDOW)
        hidden = [name for name, more in HIDDEN.items() if more and more.items() <= body.items()]
        self.drawn.update(hidden)
        return WINDOW if hidden else size

    def spoiled(self, reply, fate, usd):
        if fate.isdigit():
            return Response({}, int(fate))
        if fate == "error":
            reply["choices"][0]["finish_reason"] = fate
        usage = reply["usage"]
        return {
            "429 in a 200": {"error": {"code": 429}},
            "dropped": Response(status=None),
            "dripping": Response(islice(dripping(), 30)),
            "no usage": reply | {"usage": None},
            "no output": reply | {"usage": usage | {"completion_tokens": 0, "total_tokens": 0}},
            "zeros": reply | {"usage": dict.fromkeys(usage, 0)},
            "stated cost": reply | {"usage": usage | {"cost": float(usd)}},
        }.get(fate, reply)


def own_loop(client, rng):
    """An invoker whose requests bring in input that they do not hold."""

    def invoker(request):
        last = {}
        for _ in range(rng.randint(1, 6)):
            body = {"model": "test-model", "input": "x" * rng.randint(1, 3000)}
            body |= {"n": rng.choice([1, 1, 2])} | rng.choice([*HIDDEN.values(), *[last] * 4])
            with suppress(httpx2.HTTPError, json.JSONDecodeError), request.model_call(body) as call:
                body["max_tokens"] = call.max_output_tokens
                reply = client.post(f"{request.backend}/r", json=body).raise_for_status().json()
                call.settle(reply)
                last = {"previous_response_id": reply["id"]} if "id" in reply else {}

    return invoker


def play(tree, agent, client, rng):
    own = ({"invoker": own_loop(client, random.Random(rng.random()))} for _ in range(3))
    children = [*(each | {"metered": True} for each in own), *[{"allow_delegation": True}] * 2]
    rng.shuffle(children)
    with ThreadPoolExecutor(rng.randint(1, 5)) as pool:
        return list(pool.map(lambda options: tree.dispatch(agent, "Go.", **options), children))


@pytest.mark.parametrize("seed", range(2))
def test_the_bill_stays_under_the_cap_and_the_stream_never_shows_less(
    new_tree, agent, events, prices, monkeypatch, seed
):
    monkeypatch.setattr(transport, "REQUEST_SEC", 0.2)
    prices.write_text(f"[test-model]\ninput = 1\noutput = 10\ncontext_window = {WINDOW}\n")
    rng, provider, caps, results = random.Random(seed), Provider(seed), {}, []
    with LoopbackServer(provider) as server, httpx2.Client(timeout=60) as client:
        for number in range(TREES_PER_SEED):
            cap = caps[name := f"tree-{number}"] = Decimal(rng.choice(["0.05", "0.2", "0.5", "1"]))
            limits = {"max_total_usd": cap, "max_fan_out": 5, "max_concurrency": 5}
            capability = Capability(tools=[], backend=f"{server.origin}/{name}")
            with new_tree(name=name, capability=capability, model="test-model", **limits) as tree:
                results += play(tree, agent, client, rng)
            assert tree.held_usd == 0
    assert provider.drawn.keys() >= {*FATES, *HIDDEN, "follows"} - {"nothing"}
    assert {(result.error, result.unbounded) for result in results} == {(None, ())}
    with shp_trace.load(events, prices=prices) as analysis:
        shown = analysis.sql(
            """SELECT t.name, coalesce(sum(c.usd), 0) AS known,
                coalesce(sum(c.unknown_max_usd), 0) AS unknown
            FROM trees t LEFT JOIN charges c USING (tree_id) GROUP BY t.name"""
        ).to_pylist()
        findings = analysis.audit()[0].to_pylist()
    assert len(shown) == TREES_PER_SEED
    for row in shown:
        bill = provider.bills[row["name"]]
        assert row["known"] <= bill <= row["known"] + row["unknown"] <= caps[row["name"]], row
    assert max(provider.bills[name] / cap for name, cap in caps.items()) > Decimal("0.6")
    assert {finding["check"] for finding in findings} == {"unknown_spend"}
