import asyncio
import threading

import pytest

from tests.support.agents import call_model, records

ROOMY = {"max_fan_out": 60, "max_total_iterations": 50}


@pytest.mark.parametrize("metered", [True, False])
def test_fifty_children_share_four_slots(new_tree, agent, events, prices, run, metered):
    running, seen, full = set(), [], asyncio.Event()

    async def invoker(request):
        running.add(request.run_id)
        seen.append(len(running))
        if len(running) == 4:
            full.set()
        await full.wait()
        running.remove(request.run_id)
        return call_model(request) if metered else request.report("0.002")

    async def main():
        options = {"invoker": invoker, "metered": metered, "wait": True}
        async with new_tree(max_concurrency=4, **ROOMY) as tree:
            return await asyncio.gather(
                *(tree.adispatch(agent, "Go.", **options) for _ in range(50))
            )

    assert {result.outcome for result in asyncio.run(main())} == {"completed"}
    assert max(seen) == 4
    run("audit", events, "--prices", prices)


def test_a_wait_ends_at_the_deadline_on_cancellation_or_with_a_refusal(new_tree, agent, events):
    async def main():
        begun, free, token = asyncio.Event(), asyncio.Event(), threading.Event()

        async def holds_the_slot(request):
            begun.set()
            await free.wait()

        async with new_tree(max_concurrency=1, max_duration_sec=2, **ROOMY) as tree:

            def start(**options):
                options = {"invoker": holds_the_slot, "wait": True} | options
                return asyncio.create_task(tree.adispatch(agent, "Go.", **options))

            first = start()
            await begun.wait()
            late, stopped, dropped = [start(), start()], start(cancellation=token), start()
            assert (await start(wait=False)).code == "concurrency"
            wider = tree.capability.narrow(reach=["terminal"])
            assert (await start(capability=wider)).code == "switch_cleared"
            token.set()
            dropped.cancel()
            assert (await stopped).code == "cancelled_before_start"
            assert [(await each).code for each in late] == ["deadline"] * 2
            free.set()
            assert (await first).completed and dropped.cancelled()

    asyncio.run(main())
    assert len(records(events, "subagent.start")) == 1


def test_children_that_wait_for_their_own_children_do_not_deadlock(new_tree, agent):
    async def invoker(request):
        return await spread(request) if request.depth == 1 else "x"

    async def spread(parent):
        options = {"invoker": invoker, "metered": True, "wait": True}
        results = await asyncio.gather(*(parent.adispatch(agent, "", **options) for _ in range(3)))
        return "".join(result.answer for result in results)

    async def main():
        async with new_tree(max_concurrency=1) as tree:
            return await spread(tree)

    assert asyncio.run(main()) == "x" * 9
