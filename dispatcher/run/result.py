"""What a caller gets back: the answer, the outcome and the figures, and never a transcript."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from dispatcher.base.output import as_json


class Adjustment(NamedTuple):
    """A setting that was changed, or dropped (`used` is None)."""

    argument: str
    asked: int | None
    used: int | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class Result:
    """How one dispatch ended. Costs and counts are the child's own, without its descendants'."""

    answer: str = ""
    output: Any = field(default=None, hash=False)
    """The answer's value, checked against the output schema. A model's instance, for a model."""
    outcome: str
    code: str | None = None
    reason: str | None = None
    agent: str
    depth: int
    definition_path: str
    definition_hash: str
    grants: frozenset[str] = frozenset()
    guards: frozenset[str] = frozenset()
    allowance_usd: Decimal = Decimal(0)
    allowance_iterations: int = 0
    cost_usd: Decimal = Decimal(0)
    unknown_usd: Decimal = Decimal(0)
    """The most that was spent beyond `cost_usd`, on requests whose fate is unknown."""
    iterations: int = 0
    tool_calls: int = 0
    tree_usd: Decimal = Decimal(0)
    """What the whole tree had spent when this child ended."""
    tree_unknown_usd: Decimal = Decimal(0)
    trace_id: str
    span_id: str
    run_id: str
    traceparent: str
    replay_of: str | None = None
    original_outcome: str | None = None
    """On a replay, how the task's one run ended."""
    adjusted: tuple[Adjustment, ...] = ()
    notes: tuple[str, ...] = ()
    """What was left out of its agent file, or taken for something else."""
    unbounded: tuple[str, ...] = ()
    """What the cap could not bind, in this child or below it. It was charged in full."""
    message: str | None = None
    """An exception's or a server's own words, redacted."""
    error: BaseException | None = field(default=None, compare=False)
    """What the invoker raised."""

    @property
    def completed(self) -> bool:
        """Whether `answer` is a whole answer, from this run or from the one that it replays."""
        return (self.original_outcome or self.outcome) == "completed"

    @property
    def refused(self) -> bool:
        return self.outcome == "refused"

    @property
    def cancelled(self) -> bool:
        return self.outcome == "cancelled"

    def to_dict(self) -> dict[str, Any]:
        """Give what `shp-trace dispatch --format json` prints. Money stays Decimal."""

        def these(names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in names.split()}

        where = {"path": self.definition_path, "hash": self.definition_hash}
        return {
            **these("answer outcome refused cancelled code reason message depth original_outcome"),
            "output": as_json(self.output),
            "notes": list(self.notes),
            "adjusted": [each._asdict() for each in self.adjusted],
            "unbounded": list(self.unbounded),
            "definition": {"name": self.agent, **where},
            "capability": {"grants": sorted(self.grants), "guards": sorted(self.guards)},
            "budget": these("allowance_usd allowance_iterations tree_usd tree_unknown_usd"),
            "evidence": these(
                "trace_id span_id run_id traceparent replay_of iterations tool_calls cost_usd "
                "unknown_usd"
            ),
        }


@dataclass(frozen=True)
class Reply:
    """What a delegation tool gives. `text` is JSON for the model; `failed` marks a bad call."""

    text: str
    failed: bool = False
    result: Result | None = None


def reply_fields(result: Result) -> dict[str, Any]:
    """Give a result as a model is told it."""
    names = "outcome original_outcome code reason answer agent run_id replay_of iterations cost_usd"
    told = {name: value for name in names.split() if (value := getattr(result, name)) is not None}
    rare = {"unknown_usd": result.unknown_usd, "unbounded": list(result.unbounded)}
    rare["notes"] = list(result.notes)
    if result.output is not None:
        told["output"] = as_json(result.output)
    return told | {name: value for name, value in rare.items() if value}
