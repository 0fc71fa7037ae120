"""What `run` prints at its end. It comes from the ledger, so it needs no stream."""

from collections.abc import Iterator
from typing import Any

from dispatcher.hosts.gateway.agents import Agent
from dispatcher.hosts.gateway.session import Ended
from shp_trace.core.money import dollars, to_usd
from shp_trace.core.text import counted
from shp_trace.output.amounts import amount_in_words
from shp_trace.output.screen import Screen
from shp_trace.output.tree import agent_lines

_NO_CALL = (
    "Warning: no model call came through the gateway. If the program made any, it went round, "
    "and the cap did not bind it. It must take its address from ANTHROPIC_BASE_URL, "
    "OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL."
)


def summary_lines(ended: Ended, screen: Screen) -> Iterator[str]:
    """Give the tree, its cost, and all that the user must know of both."""
    if any(agent.calls or agent.stop for agent in ended.agents):
        yield from ["", *agent_lines(_rows(ended), screen), ""]
    for sentence in _sentences(ended):
        yield from screen.wrapped(ended.tree.agent_state.redact(sentence))


def _sentences(ended: Ended) -> Iterator[str]:
    tree, relay = ended.tree, ended.relay
    if tree.agent_state.account.iterations or relay.refusals:
        leanings = set().union(*(agent.leanings for agent in ended.agents))
        spent = amount_in_words(tree.total_usd, _certainty(leanings))
        cap, unknown = dollars(to_usd(tree.agent_state.account.allowance_nano)), tree.unknown_usd
        more = f", and up to {dollars(unknown)} more of unknown fate" if unknown else ""
        calls = counted(sum(agent.calls for agent in ended.agents), "call")
        yield f"Spent {spent} of {cap} in {calls}{more}."
    else:
        yield _NO_CALL
    yield from relay.advice
    meters = (agent.state.meter for agent in ended.agents if agent.state)
    if unbounded := sorted(set().union(*(meter.unbounded for meter in meters))):
        yield f"The cap could not bind {'; '.join(unbounded)}."
    if relay.cut_short:
        yield (
            f"Our output cap cut {counted(relay.cut_short, 'answer')} short. "
            "Raise --max-output-tokens, or --max-total-usd if little was left."
        )
    for fault, times in relay.faults.items():
        yield fault if times == 1 else f"{fault} That was {times:,} times."
    for times, reason in relay.refusals.values():
        yield f"Refused {counted(times, 'call')}. {reason}"
    if ended.stream_error:
        yield f"The record is not whole. {ended.stream_error}"
    if unused := tree.unused_settings():
        yield f"`run` does not apply the config's {', '.join(unused)}."


def _rows(ended: Ended) -> list[dict[str, Any]]:
    redact = ended.tree.agent_state.redact
    own = {a: a.leanings | ({"at_least"} if a.unknown_nano else set()) for a in ended.agents}
    below = {agent: (agent.nano, own[agent]) for agent in ended.agents}
    for agent in reversed(ended.agents):
        if agent.parent:
            (nano, leanings), (more, others) = below[agent.parent], below[agent]
            below[agent.parent] = nano + more, leanings | others

    def row(agent: Agent) -> dict[str, Any]:
        return {
            "agent_id": agent,
            "parent_id": agent.parent,
            "agent": redact(agent.name),
            "title": redact(agent.title),
            "kind": "dispatch" if agent.parent else "tree",
            "depth": agent.depth,
            "outcome": agent.outcome,
            "code": agent.stop and agent.stop.code,
            "calls": agent.calls,
            "own_usd": to_usd(agent.nano),
            "own_certainty": _certainty(own[agent], agent.nano),
            "subtree_usd": to_usd(below[agent][0]),
            "subtree_certainty": _certainty(below[agent][1], below[agent][0]),
            "parent_missing": False,
            "incomplete": False,
        }

    return [*map(row, ended.agents)]


def _certainty(leanings: set[str], nano: int = 1) -> str | None:
    if leanings == {"at_least"} and not nano:
        return "unknown"
    return "estimate" if len(leanings) > 1 else next(iter(leanings), None)
