"""An audit as SARIF 2.1.0, which code scanning shows."""

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from shp_trace.core.text import counted, printable
from shp_trace.core.version import __version__
from shp_trace.output.rows import Row, plain

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"violation": "error", "warning": "warning", "note": "note"}
_PROPERTIES = ("agent", "time", "trace_id", "span_id")


def sarif(findings: Iterable[Row], coverage: Sequence[Row], whole: str) -> Row:
    """Code scanning drops a result with no place, so such a finding stands at the file `whole`."""
    checks = {row["check"]: row["description"] or row["check"] for row in coverage}
    rules = [{"id": id, "shortDescription": {"text": text}} for id, text in checks.items()]
    unjudged = [
        {
            "level": "warning",
            "associatedRule": {"id": row["check"]},
            "message": _message(
                f"{row['check']} lacked the records for {counted(row['unsupported'], 'judgement')}."
            ),
        }
        for row in coverage
        if row["unsupported"]
    ]
    run = {
        "tool": {"driver": {"name": "shp-trace", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": unjudged}],
        "results": [_result(finding, whole) for finding in findings],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Row, whole: str) -> Row:
    place = {
        "artifactLocation": {"uri": _uri(finding["file"] or whole)},
        "region": {"startLine": max(finding["line"] or 1, 1)},
    }
    same = [finding[name] for name in ("check", "trace_id", "span_id", "line", "message")]
    return {
        "ruleId": finding["check"],
        "level": _LEVELS[finding["severity"]],
        "message": _message(finding["message"] or finding["check"]),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"finding/v1": sha256(ascii(same).encode()).hexdigest()},
        "properties": {name: plain(finding[name]) for name in _PROPERTIES if finding[name]},
    }


def _message(text: str) -> Row:
    """Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    text = re.sub("[{}]", r"\g<0>\g<0>", printable(text))
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text) if "](" in text else text}


def _uri(file: str) -> str:
    """A file below the current folder is named from there, as a repository's files are."""
    path, here = Path(file), Path.cwd()
    if path.is_absolute() and not path.is_relative_to(here):
        return path.as_uri()
    relative = path.relative_to(here) if path.is_absolute() else path
    return quote(relative.as_posix(), errors="replace")
