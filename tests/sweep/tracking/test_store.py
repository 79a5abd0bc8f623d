import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from simlib.spec.errors import InputError
from sweep.tracking import TrackingSettings
from sweep.tracking.store import Store


def test_two_processes_create_one_store_quietly(tmp_path, monkeypatch):
    folder = tmp_path / "mes données [1] 100%"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    code = "from sweep.tracking import *\nwith open_run(TrackingSettings(), 'racer', {}): pass"
    racers = [subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) for _ in range(2)]
    assert [(racer.communicate()[1], racer.returncode) for racer in racers] == [(b"", 0)] * 2
    store = Store(TrackingSettings())
    runs = store.client.search_runs([store.experiment_id("shardsweep")])
    assert [run.info.status for run in runs] == ["FINISHED"] * 2
    assert not list(folder.glob("outputs/*.tmp"))
    assert [path.name for path in tmp_path.iterdir()] == [folder.name]


def test_losing_the_race_for_an_experiment_gives_the_winners(store, monkeypatch):
    look_up = store.client.get_experiment_by_name
    winner = store.experiment_id("shared")
    answers = iter([None, look_up("shared")])
    monkeypatch.setattr(store.client, "get_experiment_by_name", lambda name: next(answers))
    assert store.experiment_id("shared") == winner


def test_a_deleted_experiment_is_explained(store):
    store.client.delete_experiment(store.experiment_id("old"))
    with pytest.raises(InputError, match="'old' was deleted"):
        store.experiment_id("old")


def test_the_key_wins_over_the_environment(store, monkeypatch):
    shutil.copy("outputs/mlflow.db", "other.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
    assert Store(TrackingSettings()).uri == f"sqlite:///{Path('other.db').resolve()}"
    assert Store(TrackingSettings(uri="sqlite:///outputs/mlflow.db")).uri == store.uri


def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    path = tmp_path / "notes.db"
    path.write_text("notes " * 100)
    with pytest.raises(InputError, match=r"notes\.db.*not a database"):
        Store(TrackingSettings(uri=f"sqlite:///{path}"))
    assert path.read_text() == "notes " * 100


def test_an_error_hides_the_password():
    settings = TrackingSettings(uri="nonsense://me:secret@127.0.0.1/runs")
    with pytest.raises(InputError, match="nonsense://me:") as caught:
        Store(settings)
    assert "secret" not in f"{caught.value} {settings}"


def test_telemetry_is_off():
    from mlflow.telemetry import get_telemetry_client

    assert get_telemetry_client() is None
