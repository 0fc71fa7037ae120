import duckdb
import pytest

from tests.release.pinned import unpack


@pytest.fixture
def released(request, tmp_path, monkeypatch):
    """Work in a folder that holds all that the release wrote."""
    if duckdb.__version__.startswith("1.") and "store" in request.node.name:
        pytest.skip("The release wrote its stores with DuckDB 2, whose files DuckDB 1 cannot open.")
    monkeypatch.chdir(unpack(tmp_path / "released"))
