"""Runs a whole process, takes its time and its peak memory, and prints rows of results."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

SHP_TRACE = Path(sys.executable).with_name("shp-trace")


@dataclass
class Settings:
    cache: Path = Path(".cache/bench")
    scale: float = 1
    runs: int = 3
    cpu: bool = False
    frameworks: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)


settings = Settings()


@dataclass(order=True)
class Run:
    seconds: float
    megabytes: int
    printed: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,} MB"


def run(*words: object, best_of: int = 1, **variables: str) -> Run:
    return min(_once([str(word) for word in words], variables) for _ in range(best_of))


def ours(*words: object, best_of: int = 1) -> Run:
    return run(SHP_TRACE, *words, best_of=best_of)


def made(name: str, make: Callable[[Path], object]) -> Path:
    path, partial = settings.cache.resolve() / name, settings.cache / f"{name}.part"
    if not path.exists():
        make(partial)
        partial.rename(path)
    return path


def row(work: str, measured: object, baseline: object, ratio: str, target: str = "") -> None:
    print(f"| {work} | {measured} | {baseline} | {ratio} | {target} |", flush=True)


def times(work: str, measured: Run, baseline: Run, against: str, target: str = "") -> None:
    ratio = f"{measured.seconds / baseline.seconds:.2f} times the time"
    row(work, measured, f"{against}: {baseline}", ratio, target)


def _once(command: list[str], variables: dict[str, str]) -> Run:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = usage.ru_utime + usage.ru_stime if settings.cpu else time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{(errors.read() + out.read(2000)).decode()}")
        return Run(seconds, usage.ru_maxrss // 1024, out.read(2**20).decode())
