import duckdb
import pytest

from tests.release.observe import ASKED
from tests.release.pinned import Release


@pytest.fixture(params=ASKED)
def release(request):
    return Release(request.param)


@pytest.fixture
def pinned(release):
    return release.pinned


@pytest.fixture
def released(release, request, tmp_path, monkeypatch):
    """Work in a folder that holds all that the release wrote."""
    if duckdb.__version__.startswith("1.") and "store" in request.node.name:
        pytest.skip("The release wrote its stores with DuckDB 2, whose files DuckDB 1 cannot open.")
    monkeypatch.chdir(release.unpack(tmp_path / "released"))
