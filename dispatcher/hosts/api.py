"""One child in one call."""

import inspect
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from opentelemetry.trace import TracerProvider

from dispatcher.base.limits import Limits
from dispatcher.base.threads import off_loop
from dispatcher.hosts.tree import Function, Tree
from dispatcher.run.order import check_keywords
from dispatcher.run.request import ChildOptions, Location, Parent
from dispatcher.run.result import Result
from dispatcher.run.state import RUNNING, ChildState
from shp_trace.core.errors import InputError

_FOR_THE_TREE = frozenset(inspect.signature(Tree).parameters) | {"config"}
_FOR_EITHER = frozenset({"capability", "model", "root", "cancellation"})


class Options(ChildOptions, total=False):
    """The keywords of a child, and those of the tree that is made for it."""

    config: Location | None
    name: str
    limits: Limits | None
    events: Location | None
    prices: Location | None
    api: str
    api_key_env: str | None
    functions: Iterable[Function] | Mapping[str, Function]
    mcp_servers: Mapping[str, Mapping[str, Any]] | None
    folder: Location
    state: Location | None
    parent_id: str | None
    project: str | None
    principal: str | None
    labels: Mapping[str, str] | None
    traceparent: str | None
    tracer_provider: TracerProvider | None
    span_usage: bool
    include_content: bool


def dispatch(
    definition_path: Location,
    prompt: str,
    *,
    parent: Parent | None = None,
    **given: Unpack[Options],
) -> Result:
    """Run one child, under `parent` or in a tree of its own, and give its result when it ends.

    The keywords are those of `Tree.dispatch` and, without a parent, those of `Tree` and `config`.
    """
    options = _checked(given, parent)
    if parent:
        return parent.dispatch(definition_path, prompt, **options)
    with _tree(definition_path, options) as tree:
        return tree.dispatch(definition_path, prompt, **options)


async def adispatch(
    definition_path: Location,
    prompt: str,
    *,
    parent: Parent | None = None,
    **given: Unpack[Options],
) -> Result:
    """Do as `dispatch` does, without blocking the loop."""
    options = _checked(given, parent)
    if parent:
        return await parent.adispatch(definition_path, prompt, **options)
    async with await off_loop(partial(_tree, definition_path, options)) as tree:
        return await tree.adispatch(definition_path, prompt, **options)


def _checked(options: Options, parent: Parent | None) -> dict[str, Any]:
    check_keywords(options, Options.__optional_keys__)
    if parent is None and isinstance(RUNNING.get(), ChildState):
        # A fresh ledger here would let a child get round its tree's budget by an oversight.
        raise InputError(
            "Inside an invoker, dispatch with parent=request, or open a Tree for a separate budget."
        )
    if parent and (fixed := sorted(options.keys() & _FOR_THE_TREE - _FOR_EITHER)):
        raise InputError(f"A child takes {fixed[0]} from its parent's tree; leave it out.")
    return dict(options)


def _tree(definition_path: Location, options: dict[str, Any]) -> Tree:
    """Make the tree, and take its options out of `options`. A model is the child's too."""
    own = {name: options[name] for name in options.keys() & _FOR_THE_TREE}
    for name in own.keys() - {"model"}:
        del options[name]
    own.setdefault("name", Path(definition_path).name.partition(".")[0])
    config = own.pop("config", None)
    return Tree.from_config(config, **own) if config else Tree(**own)
