"""The Python API: open inputs once, and ask questions of them."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from threading import RLock
from types import TracebackType
from typing import Any, Self

import pyarrow as pa

from shp_trace.analysis import audit, caveats, spend, touched
from shp_trace.analysis.explain import explain
from shp_trace.analysis.opening import open_model
from shp_trace.analysis.owners import Owners
from shp_trace.analysis.policy.draft import draft
from shp_trace.analysis.policy.file import load_policy
from shp_trace.core.errors import InputError
from shp_trace.core.prices import Prices
from shp_trace.engine import catalog
from shp_trace.engine.model import Model
from shp_trace.engine.reading import Reading
from shp_trace.engine.scope import Moment, Scope

StrPath = str | os.PathLike[str]


class Analysis:
    """Inputs that have been read. Each question gives an Arrow table; `load` makes one."""

    def __init__(self, model: Model, notes: list[str], stack: ExitStack) -> None:
        self._model, self._notes, self._stack = model, notes, stack
        self._lock = RLock()  # Questions make tables as they go, so threads take turns.

    def summary(self) -> pa.Table:
        """One row of counts and totals."""
        return self.query("summary")

    def explain(self) -> dict[str, Any]:
        """Where the money went and what drove it, as the command's JSON has it."""
        with self._lock:
            return explain(self._model) | {"caveats": self.caveats()}

    def spend(
        self,
        by: str | Sequence[str] = "agent",
        *,
        compare: bool = False,
        owners: StrPath | None = None,
        as_model: Mapping[str, str] | None = None,
    ) -> pa.Table:
        """Spend by one key or several; with `compare`, against the period before."""
        keys, sheet = spend.parse_keys(by), None if owners is None else Owners(owners)
        with self._lock:
            spending = spend.Spending(self._model, compare=compare, owners=sheet, as_model=as_model)
            return spending.by(keys)

    def tree(self) -> pa.Table:
        """Each agent, with its own and its subtree's cost."""
        return self.query("tree")

    def refusals(self) -> pa.Table:
        """Refused dispatches and model calls, and denied tool calls."""
        return self.query("refusals")

    def attenuation(self) -> pa.Table:
        """The grants that each child lost, and the guards that it gained."""
        return self.query("attenuation")

    def touched(self, access: str | Sequence[str] = ()) -> pa.Table:
        """What the agents touched, by agent and resource, for one kind of access or several."""
        with self._lock:
            return touched.touched(self._model, [access] if isinstance(access, str) else access)

    def policy(self) -> str:
        """The least policy under which the inputs pass, as TOML."""
        with self._lock:
            return draft(self._model)[0]

    def audit(
        self,
        *,
        checks: Iterable[StrPath] = (),
        max_usd: Decimal | float | None = None,
        policy: StrPath | None = None,
    ) -> tuple[pa.Table, pa.Table]:
        """The findings, and each check's coverage. `checks` are folders of your own SQL.

        Each part of the `policy` file that cannot be judged gives a `UserWarning`.
        """
        rules = None if policy is None else load_policy(policy)
        for note in rules.notes if rules else ():
            warnings.warn(note, stacklevel=2)
        ceiling = None if max_usd is None else Decimal(str(max_usd))
        with self._lock:
            return audit.audit(self._model, audit.own_checks(checks), ceiling, rules)

    def query(self, name: str) -> pa.Table:
        """Run a shipped query."""
        with self._lock:
            return self._model.table(question(name))

    def sql(self, text: str, **parameters: Any) -> pa.Table:
        """Run your own SQL over the tables. `$name` in it takes the keyword of that name."""
        with self._lock:
            return self._model.engine.table(self._model.prepare(text, ours=False), parameters)

    def caveats(self) -> list[str]:
        """Sentences on all that the totals leave out, and on the files that were passed over."""
        with self._lock:
            totals = self.query("totals").to_pylist()[0]
            return [*caveats.left_out(self._model, totals), *self._notes]

    def close(self) -> None:
        """Release the memory and the scratch files."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()


def load(
    *inputs: StrPath,
    prices: StrPath | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
    tz: str = "UTC",
    trace: str | None = None,
    include_content: bool = False,
    memory_limit: str | None = None,
    engine: str = "duckdb",
    titles: bool = True,
) -> Analysis:
    """Read files and folders, or open a store or an archive. `since` is in, `until` is out."""
    scope = Scope.of(since, until, tz, trace)
    reading = Reading(
        include_content=include_content,
        memory_limit=memory_limit,
        engine=engine,
        titles="logged" if titles else "none",
    )
    with ExitStack() as stack:
        names = [os.fspath(each) for each in inputs]
        model, notes = open_model(names, scope, Prices(prices), reading, stack)
        return Analysis(model, notes, stack.pop_all())


def question(name: str) -> str:
    """Give the SQL of a shipped query."""
    questions = catalog.folder("questions")
    if name.replace("-", "_") not in questions:
        raise InputError(f"There is no query {name!r}. There are: {', '.join(questions)}.")
    return questions[name.replace("-", "_")].sql
