"""The tool that runs a program: no shell, no secrets, a time limit and no survivors."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from pydantic import Field

from dispatcher.tools.tool import BuiltIn, Scope, ToolError
from shp_trace.core.access import OPERATOR, Access, Denied, path_access, words

MAX_OUTPUT_BYTES = 8 * 2**20
WINDOWS = os.name == "nt"
_POLL_SEC = 0.05
_CLEAN_UP_SEC = 10.0
SUPERVISOR = [sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py"))]
# A list of what passes, since no list of secrets' names is ever complete.
PASSED_ON = """
    HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR
    SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERPROFILE APPDATA LOCALAPPDATA
""".split()
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SPECIAL_TO_CMD = re.compile(r'[&|<>^%!"\r\n]')
_CODE_LOADING_VARIABLE = re.compile(
    r"(PATH|PATHEXT|COMSPEC|IFS|ENV|BASH_ENV|NODE_OPTIONS|(LD_|DYLD_|GIT_|PYTHON|PERL5|RUBY)\w*)="
)


def _check_needs_no_shell(command: str) -> None:
    if operator := OPERATOR.search(_QUOTED.sub("", command)):
        reason = f"There is no shell, so {operator[0]!r} cannot be used. Run one program a call."
        raise Denied(reason, "shell_operator")
    for word in words(command):
        if variable := _CODE_LOADING_VARIABLE.match(word):
            raise Denied(f"A command may not set {variable[1]}.", "shell_environment")


def _environment() -> dict[str, str]:
    kept = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    # A relative entry would let a file that the child wrote pose as an allowed program.
    path = os.pathsep.join(entry for entry in os.get_exec_path() if Path(entry).is_absolute())
    return {**kept, "PATH": path, "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0"}


def _spellings(name: str) -> list[str]:
    """Python 3.11's `which` tries no PATHEXT on a name with a folder, and we always give one."""
    if not WINDOWS:
        return [name]
    suffixes = (os.environ.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";")
    suffixes = list(filter(None, suffixes))
    return [name] if Path(name).suffix.lower() in suffixes else [name + s for s in suffixes]


def _program(name: str, folder: Path, path: str) -> str:
    # Never from workingDirectory: `Shell(./build.sh)` names one script, not any of that name.
    places = [folder] if Path(name).name != name else map(Path, path.split(os.pathsep))
    for place in places:
        for spelling in _spellings(name):
            if found := shutil.which(str(place / spelling)):
                return found
    raise ToolError(f"There is no program {name!r}. No shell is used, so it has no built-ins.")


def _check_batch_arguments(program: str, arguments: list[str]) -> None:
    """Windows runs a batch file through cmd.exe, which reads the arguments as a shell does."""
    is_batch = WINDOWS and Path(program).suffix.lower() in (".bat", ".cmd")
    if is_batch and (special := _SPECIAL_TO_CMD.search(" ".join(arguments))):
        raise ToolError(f"{program} is a batch file, so no argument may hold {special[0]!r}.")


class RunCommand(BuiltIn):
    """Run one program with its arguments, and give its output and exit status.

    There is no shell: no pipes, redirects, variables or wildcards.
    """

    contract_kind = "Terminal"
    command: str
    working_directory: str | None = None
    timeout_sec: float = Field(120, gt=0, le=600)

    def needs(self, folder: Path) -> list[Access]:
        place = path_access("Read", folder, self.working_directory or ".")
        elsewhere = [place] if Path(place.target) != folder else []
        return [Access("Shell", self.command), *elsewhere]

    def prepare(self, target: str, scope: Scope) -> Callable[[], str]:
        _check_needs_no_shell(target)
        place = path_access("Read", scope.folder, self.working_directory or ".").target
        return partial(self._run_in, place, target, scope)

    def _run_in(self, place: str, command: str, scope: Scope) -> str:
        name, *arguments = words(command)
        environment = _environment()
        program = _program(name, scope.folder, environment["PATH"])
        _check_batch_arguments(program, arguments)
        process = subprocess.Popen(
            [*SUPERVISOR, program, *arguments],
            cwd=place,
            env=environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C must not end the supervisor before the command.
        )
        assert process.stdin and process.stdout
        output = bytearray()
        reader = threading.Thread(target=_collect, args=(process.stdout, output), daemon=True)
        try:
            reader.start()
            cause = self._wait(process, output, scope)
        finally:
            process.stdin.close()
            status = process.wait(_CLEAN_UP_SEC)
        reader.join(_CLEAN_UP_SEC)
        text = output.decode(errors="replace").rstrip("\n")
        if len(output) > MAX_OUTPUT_BYTES:
            cause = f"it printed over {MAX_OUTPUT_BYTES // 2**20} MiB"
        if cause:
            raise ToolError(f"The command was stopped: {cause}. Its output so far:\n{text}")
        return f"{text}\n[Exit status {status}]".lstrip("\n")

    def _wait(self, process: subprocess.Popen[bytes], output: bytearray, scope: Scope) -> str:
        """Wait until the command ends or prints too much, or give the reason to stop it."""
        give_up = time.monotonic() + self.timeout_sec
        while process.poll() is None and len(output) <= MAX_OUTPUT_BYTES:
            if scope.stopped():
                return "the agent was cancelled or reached its deadline"
            if time.monotonic() > give_up:
                return f"it passed its time limit of {self.timeout_sec:g} s"
            time.sleep(_POLL_SEC)
        return ""


def _collect(pipe: IO[bytes], output: bytearray) -> None:
    with pipe:
        while len(output) <= MAX_OUTPUT_BYTES and (chunk := pipe.read(2**16)):
            output += chunk
