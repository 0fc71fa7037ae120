"""Finds the logs that coding agents keep on this machine, for a command with no input."""

from collections.abc import Collection, Mapping
from glob import escape, glob
from pathlib import Path

from shp_trace.core.errors import InputError
from shp_trace.core.text import counted
from shp_trace.readers.inputs import Inputs, find_inputs
from shp_trace.readers.registry import READERS


def find_usual(
    env: Mapping[str, str], formats: Collection[str], scratch: Path, workers: int = 1
) -> Inputs:
    """Look where each program keeps its logs, or only those of `formats`."""
    homes = {
        format: places
        for format, reader in READERS.items()
        if (not formats or format in formats) and (places := list(reader.homes(env)))
    }
    if not homes:
        raise InputError(f"Name an INPUT: {', '.join(formats)} has no usual folder.")
    there = {home: _matches(home) for places in homes.values() for home in places}
    names = [name for matches in there.values() for name in matches]
    inputs = find_inputs(names, scratch, homes, lambda name: False, workers)
    inputs.passed_over.clear()
    if not inputs.sources:
        looked = [
            f"  {format}: {', '.join(map(str, places))}" for format, places in sorted(homes.items())
        ]
        advice = "Name your logs as INPUT, or try `shp-trace demo --out demo`."
        lines = ["No coding agent's log was found. These places were searched:", *looked]
        raise InputError("\n".join([*lines, *inputs.notes(), advice]))
    for format, places in sorted(homes.items()):
        if count := sum(source.format == format for source in inputs.sources):
            where = ", ".join(str(home) for home in places if there[home])
            inputs.found.append(f"Found {counted(count, f'{format} log')} in {where}")
    return inputs


def _matches(home: Path) -> list[str]:
    # A folder's own name may hold brackets.
    return sorted(glob("*".join(map(escape, str(home).split("*")))))
