import pytest

from tests.release.pinned import unpack


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Work in a folder that holds all that the release wrote."""
    monkeypatch.chdir(unpack(tmp_path / "released"))
