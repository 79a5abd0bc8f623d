import pytest

from tests import support


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """Return ``support.run_cli``, to be run in an empty folder and with no tracking server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return support.run_cli
