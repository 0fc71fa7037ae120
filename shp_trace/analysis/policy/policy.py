"""A policy as the audit takes it, whatever file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from shp_trace.core.rules import Rule

LIMITS = """max_total_usd max_child_usd max_total_iterations max_child_iterations max_depth
    max_fan_out max_concurrency max_duration_sec max_output_tokens""".split()


@dataclass(frozen=True)
class WholeCommand(Rule):
    """A Shell rule that names all of a command's words, and not only its first."""


@dataclass(frozen=True)
class Policy:
    """Paths in `rules` are as they were written. `models` and `tools` are open if they are None."""

    rules: tuple[Rule, ...] = ()
    closed: frozenset[str] = frozenset()
    """The kinds in which whatever no rule allows is forbidden."""
    limits: Mapping[str, Decimal] = field(default_factory=dict)
    models: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    """Sentences on what the file says and the audit does not judge."""
    name: str = ""
    sha256: str = ""
