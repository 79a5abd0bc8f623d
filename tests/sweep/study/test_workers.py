"""The search command on a study that is stopped, shared, or launched elsewhere."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

import optuna
import pytest
from mlflow import MlflowClient
from optuna.storages import RDBStorage
from optuna.trial import TrialState

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
EXAMPLES = Path(__file__).parents[3] / "examples/slurm"
PASSWORD = "0pen-sesame"
TRIALS = 4
SEARCH = ["search", "model.layers=4", "devices=8", "search=random", f"search.trials={TRIALS}", "plots=false"]
SEARCH += ["search.prove=false", "search.study=ours", "search.heartbeat_s=1", "tracking=mlflow"]
needs_postgres = pytest.mark.skipif(
    not (INITDB and find_spec("psycopg")), reason="needs PostgreSQL and the extra [postgres]"
)


@pytest.fixture
def postgres_url():
    """PostgreSQL refuses to run as root, and nobody else may enter pytest's folders."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)

        def run(program, *words):
            command = [Path(INITDB).with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "me", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale")
        run("pg_ctl", "start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres?client_encoding=utf8"
        run("pg_ctl", "stop", "-m", "immediate")


def check_each_trial_once(store, url):
    """Return the trials that failed with a layout, each of which must have been taken up again."""
    trials = optuna.load_study(study_name="ours", storage=url).trials
    done, failed = (
        [
            str(trial.user_attrs["layout"])
            for trial in trials
            if trial.state == state and trial.user_attrs.get("layout")
        ]
        for state in (TrialState.COMPLETE, TrialState.FAIL)
    )
    assert len(done) == len(set(done)) == TRIALS and set(failed) <= set(done)
    assert TrialState.RUNNING not in {trial.state for trial in trials}
    runs = store.client.search_runs([store.experiment_id("shardsweep")])
    finished = [run.info.run_name for run in runs if run.info.status == "FINISHED"]
    assert len(finished) == len(set(finished)) == 1 + TRIALS
    assert "RUNNING" not in {run.info.status for run in runs}
    return failed


def files_with_the_password():
    """The working folder holds MLflow's database and artifacts too."""
    return [path for path in Path().rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


@needs_postgres
def test_two_workers_share_a_study_and_one_is_killed(postgres_url, store, tracking_server, run_cli):
    words = [*SEARCH, f"search.storage={postgres_url}"]
    first_paths, second_paths, is_stuck, is_dead = [], [], threading.Event(), threading.Event()

    def stall_in_the_second_trial(path):
        if sum(path.endswith("runs/create") for path in first_paths) == 3:
            is_stuck.set()
            return is_dead.wait()
        first_paths.append(path)

    def kill_the_first_worker_two_trials_on(path):
        second_paths.append(path)
        if sum(path.endswith("runs/create") for path in second_paths) == 2:
            first.kill()

    command = [
        sys.executable,
        "-m",
        "sweep",
        *words,
        f"tracking.uri={tracking_server(stall_in_the_second_trial)}",
    ]
    with Path("first.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as first:
        try:
            while not is_stuck.wait(0.1):
                assert first.poll() is None, Path("first.log").read_text()
            second = run_cli(*words, f"tracking.uri={tracking_server(kill_the_first_worker_two_trials_on)}")
            assert second.result["trials"] == TRIALS and first.poll() == -signal.SIGKILL
        finally:
            first.kill()
            is_dead.set()
    assert check_each_trial_once(store, postgres_url.replace("postgresql:", "postgresql+psycopg:"))

    refused = run_cli(*words, f"search.storage={postgres_url.replace('//me:', '//you:')}").refusal()
    assert "password authentication failed" in refused
    assert PASSWORD not in second.stdout + second.stderr + refused and not files_with_the_password()


@pytest.mark.parametrize("rest", [f"me:x@{PASSWORD}@127.0.0.1/db", f"me:{PASSWORD}"])
def test_a_mistyped_url_does_not_show_its_password(run_cli, rest):
    message = run_cli(*SEARCH, "tracking=none", f"search.storage=postgresql://{rest}").refusal()
    assert "no database URL" in message and PASSWORD not in message


def test_a_study_resumes_after_ctrl_c_and_a_full_disk(store, run_cli):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def press_ctrl_c():
        raise KeyboardInterrupt

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))

    def run_until(owner, method, mishap):
        def with_mishap(*args, **keys):
            if keys.get("state") != TrialState.RUNNING:
                mishap()
            return original(*args, **keys)

        original = getattr(owner, method)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, method, with_mishap)
            try:
                return run_cli(*SEARCH)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    for moment in ((MlflowClient, "log_artifact"), (RDBStorage, "set_trial_state_values")):
        assert "interrupted" in run_until(*moment, press_ctrl_c).refusal(130)
        assert not store.client.search_runs([store.experiment_id("shardsweep")], "status = 'RUNNING'")
        assert run_until(*moment, fill_the_disk).refusal().startswith("error: cannot")
    assert run_cli(*SEARCH).result["trials"] == TRIALS
    assert check_each_trial_once(store, "sqlite:///outputs/studies.db")


def test_the_slurm_examples_workers_script_is_a_valid_search(run_cli, tmp_path):
    (tmp_path / "shardsweep").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "shardsweep").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_ARRAY_TASK_ID": "1", "MLFLOW_TRACKING_URI": "-"}
    script = EXAMPLES / "workers.sbatch"
    words = subprocess.check_output(
        ["bash", script, "search.trials=1", "search.prove=false"],
        env=environment | {"STUDY_URL": "sqlite:///shared.db"},
        text=True,
    )
    assert run_cli(*words.splitlines()).result["trials"] == 1 and Path("shared.db").is_file()


def test_the_slurm_examples_grid_gets_as_far_as_slurm(run_cli, monkeypatch):
    pytest.importorskip("submitit", reason="needs the extra [slurm]")
    monkeypatch.setenv("PATH", "")
    words = [f"--config-dir={EXAMPLES}", "experiment=on_slurm", "hardware=a100", "devices=128"]
    assert "srun is not on the PATH" in run_cli("search", "-m", *words).refusal()


@pytest.mark.parametrize(("launcher", "degrees"), [("joblib", "4,8"), ("submitit_local", "8")])
def test_a_grid_runs_under_a_launcher_and_leaves_no_password(run_cli, launcher, degrees):
    package = launcher.removesuffix("_local")
    pytest.importorskip(f"hydra_plugins.hydra_{package}_launcher", reason=f"needs hydra-{package}-launcher")
    grid = ["simulate", "-m", "model.layers=4", "devices=8", f"parallelism.tp={degrees}", "plots=false"]
    with tempfile.TemporaryDirectory() as presets:
        Path(presets, "experiment").mkdir()
        Path(presets, "experiment/mine.yaml").write_text(
            f"# @package _global_\ntracking:\n  uri: http://me:{PASSWORD}@127.0.0.1\n"
        )
        words = [
            f"--config-dir={presets}",
            "experiment=mine",
            f"tracking.uri=http://you:{PASSWORD}@127.0.0.1",
        ]
        launched = run_cli(*grid, *words, f"hydra/launcher={launcher}")
    assert launched.code == 0, launched.stderr
    assert len(launched.objects) == len(degrees.split(",")) and launched.objects == run_cli(*grid).objects
    assert list(Path().rglob("multirun.yaml")) and not files_with_the_password()
