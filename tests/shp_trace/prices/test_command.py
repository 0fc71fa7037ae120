import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shp_trace.core.prices import listing

NEWER = [
    {
        "id": "anthropic",
        "name": "Anthropic",
        "api_pattern": "https://example.invalid",
        "model_match": {"contains": "claude"},
        "models": [
            {
                "id": "claude-next",
                "match": {"or": [{"equals": "claude-next"}, {"regex": "^claude-n[0-9]$"}]},
                "prices": [
                    {"prices": {"input_mtok": 7, "output_mtok": 70}},
                    {
                        "constraint": {"start_date": "2026-05-01"},
                        "prices": {
                            "input_mtok": {"base": 0.1, "tiers": [{"start": 1000, "price": 2}]},
                            "output_mtok": 9,
                        },
                    },
                ],
                "price_variants": [{"when": {"speed": "fast"}, "prices": {"output_mtok": 99}}],
            }
        ],
    }
]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror on loopback that answers with its `reply`, and a cache of the test's own."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = mirror.reply
            mirror.requests += 1
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as mirror:
        mirror.reply, mirror.requests = (200, json.dumps(NEWER)), 0
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SHP_TRACE_PRICES_URL", f"http://127.0.0.1:{mirror.server_port}/")
        monkeypatch.setattr(listing, "fetched_path", lambda: tmp_path / "cache" / "prices.jsonl")
        yield mirror
        mirror.shutdown()


def test_a_models_rates_are_shown_with_their_source(run, ask, tmp_path):
    (tmp_path / "p.toml").write_text("discount = 0.2\n[claude-sonnet-4-6]\ninput = 2\noutput = 9\n")
    (own,) = ask("prices", "claude-sonnet-4-6", "--prices", tmp_path / "p.toml")
    assert (own["input"], own["cache_read"]) == (2, Decimal("0.2"))
    assert (own["discount"], own["source"]) == (Decimal("0.2"), str(tmp_path / "p.toml"))
    assert "proportions" in own["advice"]
    shown = " ".join(run("prices", "claude-sonnet-4-5-20250929").stdout.split())
    assert "over 200,000" in shown
    assert "as claude-sonnet-4-5 at anthropic" in shown
    assert "no price at ollama" in run("prices", "o3", "--provider", "ollama", status=2).stderr


def test_without_a_model_each_is_listed(run, ask):
    rows = {row["model"]: row for row in ask("prices", "--provider", "anthropic")}
    assert (rows["claude-haiku-4-5"]["input"], "gpt-4o" in rows) == (1, False)
    shown = run("prices", "--provider", "anthropic").stdout.splitlines()
    assert shown[0].startswith("At anthropic, from genai-prices")
    assert ["claude-haiku-4-5", "1", "5", "0.1", "1.25"] in [line.split() for line in shown]
    assert "The hosts are anthropic, " in run("prices", "--provider", "nobody", status=2).stderr


def test_only_an_update_fetches_and_its_list_is_then_used(run, ask, server):
    run("prices", "claude-next", status=2)
    assert server.requests == 0
    assert "Fetched genai-prices of 20" in run("prices", "--update").stderr
    rows = ask("prices", "claude-n5")
    assert [(r["from"], r["input"]) for r in rows] == [
        (None, 7),
        ("2026-05-01", Decimal("0.1")),
        ("2026-05-01", 2),
    ]
    assert ask("prices", "claude-next", "--speed", "fast")[0]["output"] == 99
    assert server.requests == 1


@pytest.mark.parametrize(
    "reply",
    [(503, ""), (200, "<html>"), (200, "[]"), (200, "{}"), (200, '[{"id": 1}]'), (200, "[" * 9999)],
    ids=range(6),
)
def test_a_failed_fetch_keeps_the_old_list(run, ask, server, reply):
    run("prices", "--update")
    server.reply = reply
    assert "prices in use are unchanged" in run("prices", "--update", status=2).stderr
    assert ask("prices", "claude-next")[0]["input"] == 7


def test_a_fetched_list_gives_way_to_an_upgrade_and_is_named_if_damaged(run, server, monkeypatch):
    run("prices", "--update")
    path = listing.fetched_path()
    path.write_bytes(path.read_bytes()[:-9])
    assert f"{path}: the fetched price list" in run("prices", "gpt-4o", status=2).stderr
    monkeypatch.setattr(listing, "version", lambda name: "9.9")
    assert "genai-prices 9.9" in " ".join(run("prices", "gpt-4o").stdout.split())
