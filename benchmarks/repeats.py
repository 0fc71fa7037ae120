"""Large inputs shaped like real ones: the samples, repeated under new ids and on other days.

Each function writes its input and gives the dollars that it holds, from the samples' own books.
"""

import hashlib
import json
import random
import re
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
TRANSCRIPTS_USD = Decimal("3.18897225")  # The samples' README gives this.
_DAYS = 28
_MARK = "\0" * 6  # Stands for a copy's number, so that ids keep their length.
_ID = re.compile(
    r"(?<![0-9A-Za-z.])(?:"
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|msg_mock_[0-9]{3}"
    r"|(?:msg_|req_|resp_|toolu_|call_|chatcmpl-)(?=[A-Za-z]*[0-9])[0-9A-Za-z]{12,}"
    r'|(?:[0-9a-f]{32}|[0-9a-f]{16,17})(?=\\*"|\.jsonl)'
    r")(?![0-9A-Za-z])"
)
_DATE = re.compile(r'(?<="timestamp":")\d{4}-\d\d-\d\d')
_SECONDS = re.compile(r'(?<=UnixNano":")\d{10}')
# The transcripts' text is blanked. These are mean lengths in characters; any other field gets 40.
_BLANK = re.compile(r'"(\w+)":"x"')
_LENGTHS = {"content": 3500, "stdout": 3500, "signature": 1500, "prompt": 1500, "script": 1500}
_LENGTHS |= {"text": 1500, "thinking": 800, "command": 150, "lastPrompt": 150}
# The rollouts have a scripted model's ids and toy outputs, and their vendor's prose is removed.
_SHORT_ID = re.compile(r'(?<=")(?:resp|call|msg)_\d{4}(?=["_])')
_SHORT_TEXT = re.compile(r'("aggregated_output":"|\\"output\\":\\")|\[vendor text removed\]')
_CODEX_RATES = {"input": 8, "cache_read": Decimal("0.4"), "cache_write": 10, "output": 40}
_WORDS = 'the of file return import class value "error" self def if else → None for in test\n'


def transcripts(folder: Path, size: int, fill=lambda field, rng: None) -> Decimal:
    """Write copies of all the Claude Code samples, until there are `size` bytes.

    `fill` may give a blanked field's text, in place of prose.
    """
    home, rng = SAMPLES / "claude-code", random.Random(1)
    files = {
        _marked(path.relative_to(home).as_posix()): _marked(path.read_text("utf-8"))
        for path in sorted(home.rglob("*.jsonl"))
    }
    prose = " ".join(rng.choices(_WORDS.split(" "), k=100_000))

    def filled(blank: re.Match[str]) -> str:
        start, length = rng.randrange(len(prose) // 2), _LENGTHS.get(blank[1], 40)
        text = fill(blank[1], rng) or prose[start : start + 1 + int(rng.expovariate(1 / length))]
        return f'"{blank[1]}":{json.dumps(text, ensure_ascii=False)}'

    copies = 0
    while size > 0:
        for name, text in files.items():
            path = folder / _copy(name, copies)
            path.parent.mkdir(parents=True, exist_ok=True)
            size -= path.write_bytes(_BLANK.sub(filled, _copy(text, copies)).encode())
        copies += 1
    return copies * TRANSCRIPTS_USD


def rollouts(folder: Path, size: int) -> Decimal:
    """Write copies of Codex's tree of four threads, until there are `size` bytes."""
    home, rng = SAMPLES / "coding-agents" / "codex", random.Random(1)
    files = {
        _marked(path.relative_to(home).as_posix()): _marked(
            _SHORT_ID.sub(r"\g<0>0123456789abcdef0123456789", _slowed(path.read_text("utf-8")))
        )
        for path in sorted(home.rglob("*.jsonl"))
    }
    prose = " ".join(rng.choices(_WORDS.split(" "), k=100_000))

    def filled(short: re.Match[str]) -> str:
        start, length = rng.randrange(len(prose) // 2), _LENGTHS["stdout" if short[1] else "text"]
        text = json.dumps(prose[start : start + 1 + int(rng.expovariate(1 / length))])[1:-1]
        return (short[1] or "") + (json.dumps(text)[1:-1] if "\\" in (short[1] or "") else text)

    copies = 0
    while size > 0:
        for name, text in files.items():
            path = folder / _copy(name, copies)
            path.parent.mkdir(parents=True, exist_ok=True)
            # ccusage also takes like calls at one time for copies.
            copy = _copy(text, copies).replace(".000Z", f".{copies // _DAYS % 1000:03}Z")
            size -= path.write_bytes(_SHORT_TEXT.sub(filled, copy).encode())
        copies += 1
    bill = json.loads((home / "truth.json").read_text("utf-8"))["logged_total"]
    return copies * sum(bill[kind] * rate for kind, rate in _CODEX_RATES.items()) / 10**6


def shellpilot(path: Path, events: int) -> Decimal:
    """Write copies of ShellPilot's three whole streams, until there are so many events."""
    streams = sorted((SAMPLES / "shellpilot").glob("0[123]-*.jsonl"))
    text = _marked("".join(each.read_text("utf-8") for each in streams))
    texts = (each.with_suffix(".expected.json").read_text("utf-8") for each in streams)
    books = [json.loads(each, parse_float=Decimal) for each in texts]
    usd = sum(each["totalUSD"] - each["invisibleUSD"] for each in books)
    return _write_copies(path, text, events // text.count("\n") + 1) * usd


def otlp(path: Path, framework: str, size: int) -> Decimal:
    """Write one framework's trace as JSON lines, until there are `size` bytes."""
    home = SAMPLES / "frameworks"
    text = _marked((home / f"{framework}.json").read_text("utf-8").strip() + "\n")
    truth = json.loads((home / "truth.json").read_text("utf-8"))[framework]
    return _write_copies(path, text, size // len(text) + 1) * Decimal(truth["usd"])


def _slowed(text: str) -> str:
    """The scripted model answered at once, and ccusage takes calls so close for a replay."""

    def later(time: re.Match[str]) -> str:
        seconds = round(float(time[1]) * 100)
        return f"T{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.000Z"

    return re.sub(r"T\d\d:\d\d:(\d\d\.\d+)Z", later, text)


def _write_copies(path: Path, text: str, copies: int) -> int:
    with path.open("wb") as file:
        file.writelines(_copy(text, number).encode() for number in range(copies))
    return copies


def _marked(text: str) -> str:
    def mark(id: re.Match[str]) -> str:
        # Some ids differ only in their last digits, which the copy's number replaces.
        return id[0][:-12] + hashlib.sha256(id[0].encode()).hexdigest()[:6] + _MARK

    return _ID.sub(mark, text)


def _copy(text: str, number: int) -> str:
    days = number % _DAYS
    text = _DATE.sub(lambda day: str(date.fromisoformat(day[0]) + timedelta(days)), text)
    text = _SECONDS.sub(lambda second: str(int(second[0]) + 60 * number), text)
    return text.replace(_MARK, f"{number:06x}")
