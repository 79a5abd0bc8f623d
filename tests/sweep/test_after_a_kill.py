"""Workers that start together, and what a killed command leaves behind."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import optuna
import pytest

from sweep import files, processes
from sweep.tracking import writer
from sweep.tracking.backlog import Head

SEARCH = ("search", "devices=4", "model.layers=4", "train.global_batch=8", "parallelism.cp=1", "plots=false")


@pytest.fixture
def dead_mark():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        pass
    return f"{processes.host_mark()}-{process.pid}"


def head(study=None):
    return Head(experiment="shardsweep", name="run", params={}, tags={}, study=study)


def test_workers_share_one_parent_although_the_first_to_begin_is_stored_last(store, monkeypatch):
    store.experiment_id("shardsweep")
    create_run, together, late = store.client.create_run, Barrier(3), [True]

    def create_late(experiment_id, **keys):
        """One run is stamped now, and stored only when the other workers are through."""
        if late and late.pop():
            stamp_ms = int(writer.time.time() * 1000)
            writer.time.sleep(1)
            return create_run(experiment_id, start_time=stamp_ms, **keys)
        return create_run(experiment_id, **keys)

    def work(_):
        together.wait()
        return writer.Writer(store, head("study")).id

    monkeypatch.setattr(store.client, "create_run", create_late)
    with ThreadPoolExecutor(3) as pool:
        (parent,) = set(pool.map(work, range(3)))
    assert [run.info.run_id for run in store.client.search_runs([store.experiment_id("shardsweep")])] == [
        parent
    ]


def test_the_next_command_ends_a_killed_ones_run_and_no_other(store, dead_mark, monkeypatch):
    alive = writer.Writer(store, head()).id
    with monkeypatch.context() as patch:
        patch.setattr(writer, "process_mark", lambda: dead_mark)
        killed = writer.Writer(store, head()).id
    writer.Writer(store, head())
    assert [store.client.get_run(each).info.status for each in (alive, killed)] == ["RUNNING", "KILLED"]


def test_a_resumed_study_leaves_nothing_of_the_kill(run_cli, dead_mark, monkeypatch):
    words = *SEARCH, "search.study=s", "search.heartbeat_s=1", "search.prove=false", "output_dir=out"
    assert run_cli(*words, "search.trials=1").code == 0
    study = optuna.load_study(study_name="s", storage="sqlite:///outputs/studies.db")

    never_claimed = study.ask().number
    half_written = Path(f"out/trials/{never_claimed:03}/job.yaml")
    files.write_text(half_written, "")
    living = files._draft_of(Path("out/result.json"))
    with monkeypatch.context() as patch:
        patch.setattr(files, "process_mark", lambda: dead_mark)
        dead = files._draft_of(Path("out/trials/000/result.json"))
    living.touch()
    dead.touch()

    monkeypatch.setattr("sweep.study.storage.MISSED_HEARTBEATS", 1)
    assert run_cli(*words, "search.trials=2").result["trials"] == 2
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "FAIL", "COMPLETE"]
    assert living.exists() and not dead.exists() and not half_written.parent.exists()


@pytest.mark.parametrize(
    "start",
    ["\ufeff# @package _global_\n", "---\n# @package _global_\n", "# Ours.\n# @package _global_\n", ""],
)
def test_an_experiment_may_start_in_any_way(run_cli, start):
    files.write_text(
        Path("own/experiment/ours.yaml"), f"{start}defaults:\n  - override /hardware: h100\ndevices: 4\n"
    )
    for grid in ((), ("-m", "parallelism.tp=2,4")):
        for result in run_cli("simulate", "--config-dir=own", "experiment=ours", *grid).objects or [None]:
            assert {"hardware=h100", "devices=4"} <= set(result["overrides"])
