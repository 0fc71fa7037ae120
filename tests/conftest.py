import json
import signal
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from shp_trace.cli.main import cli
from shp_trace.core.prices import listing
from tests.support.spark import cluster

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
LOG_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "OPENCODE_DB", "GEMINI_CLI_HOME")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep a price list that the developer has fetched out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listing, "fetched_path", lambda: tmp_path_factory.getbasetemp() / "no-list")
        yield


@pytest.fixture(scope="session", autouse=True)
def no_own_logs(tmp_path_factory):
    """Keep the developer's own logs from a command with no input, in any process."""
    with pytest.MonkeyPatch.context() as patch:
        for name in LOG_VARIABLES:
            patch.setenv(name, str(tmp_path_factory.getbasetemp() / "no-logs"))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A job in the background ignores SIGINT, and so would the programs that tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def samples():
    """Real inputs that other programs wrote. They live beside the checkout."""
    if not SAMPLES.is_dir():
        pytest.skip(f"the sample inputs are not at {SAMPLES}")
    return SAMPLES


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture
def run():
    """Run `shp-trace` in this process. A traceback, or any other exit status, fails the test."""

    def invoke(*arguments, status=0, stdin=None):
        words = [str(argument) for argument in arguments]
        result = CliRunner().invoke(cli, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def ask(run):
    """Run a question with --format json, and give its rows with money as Decimal."""

    def rows(*arguments, **options):
        return json.loads(
            run(*arguments, "--format", "json", **options).stdout, parse_float=Decimal
        )

    return rows


@pytest.fixture
def shellpilot(samples):
    """Give the arguments that read one of ShellPilot's sample streams, by its number."""
    folder = samples / "shellpilot"
    return lambda n: [next(folder.glob(f"0{n}-*.jsonl")), "--prices", folder / "prices.toml"]


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder of one run of the demo."""
    folder = tmp_path_factory.mktemp("demo")
    result = CliRunner().invoke(cli, ["demo", "--out", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    (folder / "workspace" / "printed.txt").write_text(result.stdout)
    return folder
