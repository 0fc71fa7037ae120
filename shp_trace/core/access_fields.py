"""How a `tool.call` record says what the call touched. See docs/reference/stream.md."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from shp_trace.core import access as gate
from shp_trace.core import commands
from shp_trace.core.resources import Access

_ONE_LINE = str.maketrans({"\t": "\\t", "\n": "\\n"})


def touched_by(
    needs: Sequence[gate.Access], folder: Path, redact: Callable[[str], str]
) -> list[Access]:
    """Give what a call of ours touches, from what it asks of the gate."""
    first, *others = needs
    touched = [Access(need.kind.lower(), need.target) for need in needs]
    if first.kind == "Shell":
        place = others[0].target if others else folder.as_posix()
        # Before they are quoted, which could disguise a secret.
        touched[:1] = commands.in_words(list(map(redact, gate.words(first.target))), place)
    return touched


def access_fields(
    accesses: Sequence[Access], redact: Callable[[str], str], include_content: bool
) -> dict[str, str]:
    """Give `access`, `resource` and `command` for the first, and `accesses` unless it is alone."""
    steps: dict[str, int] = {}
    rows = []
    for access, resource, command, whole in accesses:
        step = str(steps.setdefault(whole, len(steps) + 1)) if whole else ""
        texts = (_one_line(redact(text)) if text else "" for text in (resource, command))
        rows.append((access, *texts, step))
    first = zip(("access", "resource", "command"), rows[0] if rows else (), strict=False)
    fields = {name: text for name, text in first if text}
    if len(rows) != 1:
        fields["accesses"] = json.dumps(list(map("\t".join, rows)), ensure_ascii=False)
    if include_content and steps:
        fields["commands"] = "\n".join(_one_line(redact(whole)) for whole in steps)
    return fields


def _one_line(text: str) -> str:
    return text if text.isprintable() else text.translate(_ONE_LINE)
