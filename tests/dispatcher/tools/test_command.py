import os
import shlex
import sys
from pathlib import Path

import pytest

from dispatcher.tools import command
from tests.support.gated import TOKEN, denial, error

PYTHON = shlex.quote(Path(sys.executable).as_posix())
RULES = [f"Shell({PYTHON})", "Read(**)"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="uses POSIX processes")


def run_script(bench, source, *words, **arguments):
    bench.write({"script.py": source})
    line = f"{PYTHON} -S {shlex.join([(bench.folder / 'script.py').as_posix(), *words])}"
    return bench.call("run_command", {"command": line, **arguments}, rules=RULES)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_both_outputs_and_the_status_come_back_redacted(bench):
    source = f"import sys; print('{TOKEN}', flush=True); sys.exit('oops')"
    lines = run_script(bench, source).splitlines()
    assert lines == ["[redacted:github-token]", "oops", "[Exit status 1]"]


def test_arguments_reach_the_program_unexpanded(bench):
    words = ["two words", "$HOME", "*", "~", "#"]
    assert run_script(bench, "import sys; print(sys.argv[1:])", *words).startswith(str(words))


def test_the_environment_is_scrubbed(bench, monkeypatch):
    for name in ("OPENAI_API_KEY", "HARMLESS_NAME", "PYTHONSTARTUP"):
        monkeypatch.setenv(name, "leaked")
    text = run_script(bench, "import os; print(dict(os.environ))")
    assert "PATH" in text
    assert "leaked" not in text


def test_standard_input_is_empty(bench):
    assert run_script(bench, "import sys; print(repr(sys.stdin.read()))").startswith("''")


@pytest.mark.parametrize("rules", [None, RULES])
@pytest.mark.parametrize("tail", ["; x", "&& x", "| x", "> made", "< f", "`x`", "$(x)", "\nx"])
def test_operators_and_redirects_are_denied_with_or_without_a_policy(bench, rules, tail):
    text = bench.call("run_command", {"command": f"{PYTHON} -V {tail}"}, rules=rules)
    assert denial(text) == "shell_operator"
    assert not (bench.folder / "made").exists()


@pytest.mark.parametrize("line", ["PATH=. git diff", "env LD_PRELOAD=x.so git diff"])
def test_variables_that_load_code_cannot_be_set(bench, line):
    assert denial(bench.call("run_command", {"command": line})) == "shell_environment"


@pytest.mark.parametrize(
    ("line", "cause"),
    [("", "empty"), ("a 'b", "quotation"), ("no-such-program-here", "There is no program")],
)
def test_a_command_that_cannot_run_gives_its_cause(bench, line, cause):
    assert cause in error(bench.call("run_command", {"command": line}))


def test_the_working_directory_must_be_readable(bench):
    bench.write({"sub/f": ""})
    source = "import os; print(os.path.basename(os.getcwd()))"
    assert run_script(bench, source, workingDirectory="sub").startswith("sub")
    assert denial(run_script(bench, source, workingDirectory="..")) == "policy_no_match"


@posix_only
def test_a_file_in_the_folder_cannot_pose_as_an_allowed_program(bench, monkeypatch):
    bench.write({"echo": "#!/bin/sh\nprintf impostor"})
    (bench.folder / "echo").chmod(0o755)
    monkeypatch.chdir(bench.folder)
    monkeypatch.setenv("PATH", f".::{os.environ['PATH']}")
    text = bench.call("run_command", {"command": "echo real"}, rules=["Shell(echo)"])
    assert text == "real\n[Exit status 0]"


@posix_only
def test_a_command_past_its_time_limit_is_ended(bench):
    text = bench.call("run_command", {"command": "sleep 600", "timeoutSec": 0.1})
    assert "time limit of 0.1 s" in error(text)


def test_a_command_that_never_stops_printing_is_ended(bench, monkeypatch):
    monkeypatch.setattr(command, "MAX_OUTPUT_BYTES", 2**20)
    text = run_script(bench, "while True: print('x' * 999)")
    assert "printed over 1 MiB" in text
    assert "characters are left out" in text


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the supervisor")
@pytest.mark.parametrize("new_session", [False, True])
def test_nothing_that_a_command_started_outlives_the_call(bench, new_session):
    start = f"subprocess.Popen(['sleep', '60'], start_new_session={new_session})"
    pid = int(run_script(bench, f"import subprocess; print({start}.pid)").split()[0])
    assert not is_alive(pid)


@pytest.fixture
def windows_programs(bench, monkeypatch):
    """A PATH as Windows has it, where a program's name ends in one of PATHEXT."""
    bench.write({f"bin/{name}": f"#!/bin/sh\necho {name} $1" for name in ("git.exe", "npm.cmd")})
    bench.write({"bin/git": "#!/bin/sh\necho not a program on Windows"})
    for path in (bench.folder / "bin").iterdir():
        path.chmod(0o755)
    monkeypatch.setattr(command, "WINDOWS", True)
    monkeypatch.setenv("PATH", str(bench.folder / "bin"))
    monkeypatch.setenv("PATHEXT", ".COM;.EXE;.BAT;.CMD;")
    return lambda line: bench.call("run_command", {"command": line})


@posix_only
@pytest.mark.parametrize("name", ["git", "git.exe", "bin/git"])
def test_on_windows_a_program_is_found_without_its_suffix(windows_programs, name):
    assert windows_programs(f"{name} 100%") == "git.exe 100%\n[Exit status 0]"


@posix_only
def test_on_windows_a_batch_file_gets_no_argument_that_its_shell_would_read(windows_programs):
    assert windows_programs("npm test") == "npm.cmd test\n[Exit status 0]"
    for argument in ("'a&calc'", "%PATH%", "'\"'"):
        assert "is a batch file" in error(windows_programs(f"npm {argument}"))
