"""Where programs keep their logs, by the variables that they honour."""

from collections.abc import Mapping
from pathlib import Path


def home_of(env: Mapping[str, str]) -> Path:
    named = env.get("USERPROFILE") or env.get("HOME")
    return Path(named) if named else Path.home()


def folders_in(variable: str | None) -> list[Path]:
    """Read a variable that names one folder, or several with commas between them."""
    if variable and Path(variable).is_dir():
        return [Path(variable)]
    names = filter(None, map(str.strip, (variable or "").split(",")))
    return [Path(name).expanduser() for name in names]
