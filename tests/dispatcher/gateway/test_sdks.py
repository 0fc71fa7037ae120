"""The providers' own Python SDKs, and a framework, each in a program that is not changed."""

import os
import re
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.gateway import KEY, options
from tests.support.provider import Turn

CALLS = {"anthropic": 2, "openai": 4, "gemini": 2, "pydantic_ai": 3}
pytestmark = [pytest.mark.integration, pytest.mark.parametrize("sdk", CALLS)]


@pytest.fixture
def program(sdk, run, provider, tmp_path, monkeypatch, capfd):
    for name in ("ANTHROPIC", "OPENAI", "GEMINI"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    for name in os.environ.keys() & {"GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", provider.url)  # Nothing can leave the machine.

    def under(usd, output, status):
        def script(seen):
            delegates = seen.body.get("tools") and len(seen.body["messages"]) == 1
            return Turn(calls=[("delegate", {})] * bool(delegates), output=output)

        provider.script = script
        words = [sys.executable, Path(__file__).with_name("sdk_program.py"), sdk]
        flags = [*options(tmp_path, provider), f"--max-total-usd={usd}", "--withhold-keys"]
        run("run", *flags, "--", *words, status=status)
        return capfd.readouterr()

    return under


def test_with_room_the_total_is_the_bill(sdk, program, provider, ask, run, stream):
    printed = program(5, output=120, status=0).out
    assert printed == "The answer.\n" * (1 if sdk == "pydantic_ai" else CALLS[sdk])
    assert all(KEY in str(seen.headers) for seen in provider.seen)
    summary = ask("summary", *stream)
    assert (summary["total_usd"], summary["calls"]) == (provider.bill, CALLS[sdk])
    assert [row["agent"] for row in ask("tree", *stream)][1:] == ["aide"] * (sdk == "pydantic_ai")
    run("audit", *stream)


def test_with_too_little_it_raises_our_words_and_does_not_retry(program, provider, records):
    said = program("0.1", output=5000, status=1).err
    assert re.search(r"is spent\. A request needs up to .* \(--max-total-usd\)", said)
    assert len(provider.billed) == 1 and provider.bill < Decimal("0.1")
    assert sum(r.get("refusedCalls", 0) for r in records("tree.final", "subagent.final")) == 1
