"""Logs of every format as they come, grow and are pruned, with the totals that they stand for."""

import random
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.roads.writers import PRICES, WITHOUT_IDS, WRITERS, Call, hex_id
from tests.support.streams import Stream, write_lines

RUNS = 3
MONTHS = ("2026-03", "2026-04", "2026-05")
_MONTH_ENDS = [datetime(2026, month, 1, tzinfo=UTC) for month in (4, 5)]


class History:
    """`folder/whole` has every file at its full length. Odd seeds add doubts of several kinds."""

    def __init__(self, seed, folder):
        self.rng, self.folder, self.whole = random.Random(seed), folder, folder / "whole"
        self.calls, self.is_clean = [], seed % 2 == 0
        self.prices = folder / "prices.toml"
        self.prices.write_text(PRICES)
        for nth, (writer, calls) in enumerate(self._conversations()):
            writer(self.rng, calls, self._new_folder(f"{nth}-{writer.__name__}"))
        if not self.is_clean:
            stream = Stream("2026-04-10T12:00:00")
            tree = stream.tree()
            tree.child().call(answered=False).end(outcome="failed")
            tree.end()
            stream.write(self._new_folder("unknown") / "events.jsonl")
            damaged = min(self.whole.glob("*-dispatcher/*.jsonl"))
            lines = damaged.read_text().splitlines()
            lines.insert(self.rng.randrange(1, len(lines)), "no record")
            write_lines(damaged, lines)
        self._lives = {each: self._life(each) for each in sorted(self.whole.iterdir())}

    def runs(self):
        """Lay the logs out as each run finds them, and give their names in some order."""
        for run in range(RUNS):
            live = self.folder / "live"
            for conversation, (shares, pruned_at) in self._lives.items():
                if run == pruned_at:
                    shutil.rmtree(live / conversation.name)
                elif run < pruned_at:
                    for path, share in shares.items():
                        _grow(path, live / path.relative_to(self.whole), share[run])
            yield self.shuffled(live)

    def shuffled(self, folder):
        names = sorted(folder.iterdir())
        return self.rng.sample(names, len(names))

    def _conversations(self):
        rng = self.rng
        for writer in WRITERS:
            for month_end in _MONTH_ENDS:
                calls = self._calls_around(month_end)
                yield writer, calls
                # Two ledgers that paid under one id both paid, so a copy is in another format.
                others = [w for w in WRITERS if WRITERS[w] != WRITERS[writer]]
                if writer not in WITHOUT_IDS:
                    skew = timedelta(seconds=rng.choice([-4, 4]))
                    copies = [replace(call, time=call.time + skew) for call in calls]
                    yield rng.choice([w for w in others if w not in WITHOUT_IDS]), copies

    def _calls_around(self, month_end):
        rng = self.rng
        # Either a clock's skew takes one over the month's end, or all lie just before or after it.
        seconds = rng.choice([[-30, -20, -10, -2], [2, 10, 20], [-7200, -2, 90_000]])
        calls = [
            Call(
                f"msg_{hex_id(rng, 24)}",
                month_end + timedelta(seconds=each),
                rng.randrange(100, 10**5),
                rng.randrange(2, 1000),
            )
            for each in seconds
        ]
        self.calls += calls
        return calls

    def _new_folder(self, name):
        (self.whole / name).mkdir(parents=True)
        return self.whole / name

    def _life(self, conversation):
        """Give how much of each file each run finds, and the run at which all are gone."""
        rng = self.rng
        whole_at = rng.randrange(RUNS)
        shares = {}
        for path in sorted(each for each in conversation.rglob("*") if each.is_file()):
            early = sorted(max(0, rng.uniform(-0.5, 1)) for _ in range(whole_at))
            shares[path] = early + [1] * (RUNS - whole_at)
        return shares, rng.choice([whole_at + 1, RUNS])


def _grow(whole, live, share):
    content = whole.read_bytes()
    if whole.suffix == ".jsonl":
        content = content[: int(len(content) * share)]  # Mostly in the middle of a line.
    elif share < 1:
        return
    if content and not (live.exists() and live.read_bytes() == content):
        live.parent.mkdir(parents=True, exist_ok=True)
        live.write_bytes(content)
