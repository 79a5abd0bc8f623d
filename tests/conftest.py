import gc

import pytest

gc.set_threshold(100_000, 50)  # with torch and MLflow loaded, each full collection takes about a second


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    """Return ``support.run_cli``, to be run in an empty folder and with no tracking server."""
    from tests import support  # only now, so that the simulator's tests do not need the application

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return support.run_cli
