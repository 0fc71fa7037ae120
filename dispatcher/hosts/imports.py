"""Imports the functions that a host's config names as `module:function`."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import AfterValidator, StringConstraints

from shp_trace.core.errors import InputError


def _checked(reference: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", reference) or ".py:" in reference:
        raise ValueError(f"write module:function, such as shop.tools:stock, not {reference!r}")
    return reference


Reference = Annotated[str, AfterValidator(_checked)]
ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


def by_name(given: object) -> object:
    """Take a list of references as a table, each under its function's own name."""
    if not isinstance(given, list):
        return given
    named = {re.split("[:.]", str(reference))[-1]: reference for reference in given}
    if len(named) < len(given):
        raise ValueError('two have one name. Use a table, with NAME = "module:function"')
    return named


def import_function(reference: str, home: Path) -> Callable[..., Any]:
    """Give a function from a module beside the config, or else from an installed one."""
    module, _, name = reference.partition(":")
    try:
        with redirect_stdout(sys.stderr):  # Standard output carries the answer, or MCP.
            function: Callable[..., Any] = attrgetter(name)(_module(module, str(home)))
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"The config's function {reference} cannot be loaded. {cause}") from error
    if not callable(function):
        raise InputError(f"The config's function {reference} is a {type(function).__name__}.")
    return function


def _module(name: str, home: str) -> ModuleType:
    # Last, so that no file in the folder can pose as a library that we import later.
    if home not in sys.path:
        sys.path.append(home)
    importlib.invalidate_caches()
    top = name.partition(".")[0]
    beside, usual = PathFinder.find_spec(top, [home]), importlib.util.find_spec(top)
    if not (beside and beside.origin) or (usual and usual.origin == beside.origin):
        return importlib.import_module(name)
    # Another module has the name, as with a calendar.py, so the folder becomes a package.
    package = ModuleSpec(f"_config_{sha256(home.encode()).hexdigest()[:12]}", None)
    package.submodule_search_locations = [home]
    sys.modules.setdefault(package.name, importlib.util.module_from_spec(package))
    return importlib.import_module(f"{package.name}.{name}")
