import asyncio
from decimal import Decimal

from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from examples.pydantic_ai_child import invoker_for
from tests.support.model_server import completion, scripted, tool_call


def test_a_pydantic_ai_agent_is_held_and_gated(ask, new_tree, agent, events, tmp_path):
    (tmp_path / "a.txt").write_text("alpha")
    reads = [tool_call("read_file", {"path": path}) for path in ("a.txt", "../outside")]

    async def main(url):
        provider = OpenAIProvider(
            openai_client=AsyncOpenAI(base_url=url, api_key="x", max_retries=0)
        )
        options = {
            "invoker": invoker_for(OpenAIChatModel("test-model", provider=provider)),
            "metered": True,
        }
        async with new_tree(max_total_iterations=3) as tree:
            return [await tree.adispatch(agent, "Go.", **options) for _ in range(2)]

    with scripted(
        completion(None, *reads), completion("Done."), completion(None, *reads)
    ) as server:
        done, stopped = asyncio.run(main(server.url))
    assert (done.answer, done.cost_usd, stopped.outcome) == (
        "Done.",
        Decimal("0.0004"),
        "exhausted",
    )
    second = server.received[1].body
    assert second["max_completion_tokens"] == 4096
    assert "alpha" in second["messages"][-2]["content"]
    assert {row["code"] for row in ask("refusals", events)} == {"policy_no_match"}
