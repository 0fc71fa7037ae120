"""One child in one call."""

import inspect
import os
from functools import partial
from pathlib import Path
from typing import Any

from dispatcher.parent import RUNNING, Parent
from dispatcher.request import Request
from dispatcher.result import Result
from dispatcher.threads import off_loop
from dispatcher.tree import Tree
from shp_trace.core.errors import InputError

_FOR_THE_TREE = frozenset(inspect.signature(Tree).parameters) | {"config"}
_FOR_EITHER = frozenset({"capability", "model", "root", "cancellation"})


def dispatch(
    definition_path: str | os.PathLike[str],
    prompt: str,
    *,
    parent: Parent | None = None,
    **options: Any,
) -> Result:
    """Run one child, under `parent` or in a tree of its own, and give its result when it ends.

    `options` are those of `Tree.dispatch` and, without a parent, those of `Tree` and `config`.
    """
    if parent := _parent(parent, options):
        return parent.dispatch(definition_path, prompt, **options)
    with _tree(definition_path, options) as tree:
        return tree.dispatch(definition_path, prompt, **options)


async def adispatch(
    definition_path: str | os.PathLike[str],
    prompt: str,
    *,
    parent: Parent | None = None,
    **options: Any,
) -> Result:
    """Do as `dispatch` does, without blocking the loop."""
    if parent := _parent(parent, options):
        return await parent.adispatch(definition_path, prompt, **options)
    async with await off_loop(partial(_tree, definition_path, options)) as tree:
        return await tree.adispatch(definition_path, prompt, **options)


def _parent(parent: Parent | None, options: dict[str, Any]) -> Parent | None:
    if parent is None and isinstance(RUNNING.get(), Request):
        # A fresh ledger here would let a child get round its tree's budget by an oversight.
        raise InputError(
            "Inside an invoker, dispatch with parent=request, or open a Tree for a separate budget."
        )
    if parent and (fixed := sorted(options.keys() & _FOR_THE_TREE - _FOR_EITHER)):
        raise InputError(f"A child takes {fixed[0]} from its parent's tree; leave it out.")
    return parent


def _tree(definition_path: str | os.PathLike[str], options: dict[str, Any]) -> Tree:
    """Make the tree, and take its options out of `options`. A model is the child's too."""
    own = {name: options[name] for name in options.keys() & _FOR_THE_TREE}
    for name in own.keys() - {"model"}:
        del options[name]
    own.setdefault("name", Path(definition_path).name.partition(".")[0])
    config = own.pop("config", None)
    return Tree.from_config(config, **own) if config else Tree(**own)
