"""Decides what becomes of each request of the program's, and keeps its agents up to date."""

import asyncio
import json
from collections import Counter
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

import httpx2

from dispatcher.base.errors import Stop
from dispatcher.hosts.gateway.agents import Agent, ProgramTree
from dispatcher.hosts.gateway.callers import Spawn, Spawns, caller_of, opening_of, program_of
from dispatcher.hosts.gateway.exchange import Exchange
from dispatcher.hosts.gateway.link import Link, Redirected, error
from dispatcher.hosts.gateway.replies import TooLong
from dispatcher.hosts.gateway.tool_calls import ToolCalls
from dispatcher.hosts.gateway.upstreams import Route, is_free
from dispatcher.models.api import Json
from shp_trace.core.money import dollars


class Relay:
    """`at_once` is how many calls may be under way. With `strict`, each must have a bound."""

    def __init__(self, tree: ProgramTree, strict: bool, at_once: int | None) -> None:
        self._tree, self._strict = tree, strict
        self._slots: AbstractAsyncContextManager[object] = (
            asyncio.Semaphore(at_once) if at_once else nullcontext()
        )
        self._spawns, self.tool_calls = Spawns(), ToolCalls()
        # For each call under way: its agent, and the places of the spawns that it has shown.
        self._open: dict[Exchange, tuple[Agent, set[int]]] = {}
        self.refusals: dict[str, tuple[int, str]] = {}
        """For each limit that stood: how many calls it refused, and the last one's reason."""
        self.faults: Counter[str] = Counter()
        self.advice: dict[str, None] = {}
        self.cut_short = 0

    async def handle(self, link: Link, raw: bytes) -> None:
        """Answer a request, or break its reply off. Only a cancellation is raised."""
        name = link.upstream.name
        try:
            if is_free(link.method, link.path):
                await _pass_through(link, raw)
            elif link.method == "POST" and (route := link.upstream.route(link.path)):
                await self._metered(link, route, raw)
            else:
                raise _unmetered(f"{link.method} {link.path[:100]}, which may cost money,")
        except Stop as stop:
            if stop.code == "unmetered":
                self._tree.root.refuse(stop)
            await self.refuse(link, stop)
        except (httpx2.TimeoutException, TimeoutError):
            await self._fault(link, 504, f"The upstream for {name} did not answer in time.")
        except Redirected:
            told = f"The upstream for {name} redirects. Give the new address as --upstream."
            await self._fault(link, 502, told)
        except (httpx2.HTTPError, TooLong) as fault:
            # The error's own text can quote a header.
            await self._fault(link, 502, f"The upstream for {name} failed: {type(fault).__name__}.")

    async def refuse(self, link: Link, stop: Stop) -> None:
        """Answer in the form that makes a program stop and show why."""
        reason, limit = self._tree.agent_state.redact(stop.reason), f"{stop.code} {stop.limit}"
        self.refusals[limit] = self.refusals.get(limit, (0, ""))[0] + 1, reason
        if stop.code == "budget_usd":
            unknown = self._tree.unknown_usd
            more = f", and up to {dollars(unknown)} more of unknown fate" if unknown else ""
            reason = f"{dollars(self._tree.total_usd)} is spent{more}. {reason}"
        await link.answer(link.upstream.wire(link.path).refusal(f"shp-trace: {reason}"))

    async def _fault(self, link: Link, status: int, told: str) -> None:
        self.faults[told] += 1
        await link.answer(error(status, told))

    async def _metered(self, link: Link, route: Route, raw: bytes) -> None:
        body, clock = _body(raw, route), self._tree.agent_state.tree.ledger.clock
        tools, arrived_ns = set(route.wire.offered(body)), clock.now()
        caller = caller_of(link.headers, body, tools)
        agent = self._tree.agent(caller, tools, partial(self._spawn_of, body))
        if (state := agent.state) is None:
            assert agent.stop
            raise agent.stop.with_traceback(None)
        exchange = Exchange(link, route, body, raw, state)
        self._open[exchange], refused = (agent, set()), agent.refused_calls
        try:
            if self._strict and (loose := state.meter.beyond_hold(exchange.bound)):
                raise Stop("unbounded", f"No cap can bind {loose[0]}, and --strict refuses that.")
            async with self._slots:
                await exchange.run()
        except Stop as stop:
            agent.refuse(stop)
            raise
        finally:
            # Late, so that it adds nothing to the wait for the reply.
            self.tool_calls.answered(state, route.wire.answered(body), arrived_ns)
            self._note(exchange, program_of(link.headers))
            agent.last_ns = clock.now()
            if exchange.call.charge and agent.refused_calls == refused:
                agent.stop = None

    def _note(self, exchange: Exchange, program: str | None) -> None:
        self._note_spawns(exchange)
        agent, _ = self._open.pop(exchange)
        if (charge := exchange.call.charge) is None:
            return
        assert agent.state
        agent.failed = bool(exchange.receipt.error_code)
        agent.calls += bool(charge.nano or exchange.receipt.usage)
        agent.nano += charge.nano if charge.known else 0
        agent.unknown_nano += 0 if charge.known else charge.nano
        if charge.certainty:
            agent.leanings.add(charge.certainty)
            self.advice |= dict.fromkeys((charge.advice or "").splitlines())
        self.cut_short += exchange.cut_by_us
        for call in exchange.asked():
            iteration = exchange.call.iteration
            self.tool_calls.asked(agent.state, program, call, iteration, exchange.heard_ns)

    def _spawn_of(self, body: Json, parent: str | None) -> Spawn | None:
        # A program may start a child while the reply that asks for it is still arriving.
        for exchange, (agent, _) in self._open.items():
            if agent.id == parent:
                self._note_spawns(exchange)
        return self._spawns.claim(parent, opening_of(body))

    def _note_spawns(self, exchange: Exchange) -> None:
        agent, noted = self._open[exchange]
        for place, call in enumerate(exchange.asked()):
            if place not in noted and self._spawns.add(agent.id, call):
                noted.add(place)


def _body(raw: bytes, route: Route) -> Json:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise _unmetered("A request that is not a plain JSON object")
    if route.api != "gemini" and not isinstance(body.get("model"), str):
        raise _unmetered("A request that names no model")
    return body


def _unmetered(what: str) -> Stop:
    return Stop("unmetered", f"{what} cannot be metered.", limit=what)


async def _pass_through(link: Link, raw: bytes) -> None:
    async with link.forwarded(raw) as response:
        await link.start(response)
        async for chunk in response.aiter_bytes():
            await link.write(chunk)
    await link.end()
