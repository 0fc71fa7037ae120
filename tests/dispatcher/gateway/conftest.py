from functools import partial

import pytest

from tests.support import gateway as support
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def gateway(tmp_path, provider):
    return partial(support.running, tmp_path, provider)


@pytest.fixture
def records(tmp_path):
    return partial(support.records, tmp_path)


@pytest.fixture
def stream(tmp_path):
    """The arguments that read the run's record."""
    return [tmp_path / "run.jsonl", "--prices", tmp_path / "prices.toml"]
