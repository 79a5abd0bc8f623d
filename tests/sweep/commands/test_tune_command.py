import os
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import simlib
import sweep
from simlib.formats.measured.training_log import Measured
from sweep import SearchSettings
from sweep.config.presets import EXAMPLES
from sweep.real_runs.chooser import Chooser

SMALL = (
    "model=llama3_8b",
    "hardware=h100",
    "devices=16",
    "train.global_batch=32",
    "parallelism.offload=none",
)
SMALL += ("parallelism.cp=1", "parallelism.micro_batch=1", "parallelism.vpp=1", "parallelism.stages=even")
STEPS = 'for step in 1 2 3; do echo "step $step: 2.5 s"; done'


def launcher(body):
    Path("launcher").write_text(f'#!/bin/sh\necho "$1" >> started\n{body}\n')
    Path("launcher").chmod(0o755)
    return "launcher=./launcher"


def started():
    return Path("started").read_text().split()


def has_ended(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return state[:1] in ("", "Z")


@pytest.mark.parametrize("hidden", ["hardware.inter_node_gbit_per_device=10", "hardware.hbm_gib=40"])
def test_a_few_runs_find_the_best_of_a_cluster_that_is_not_as_its_preset(hidden):
    job, real = sweep.load_job(*SMALL), sweep.load_job(*SMALL, hidden)
    chooser, measured = Chooser(job, SearchSettings()), {}
    while len(measured) < 8 and (layout := chooser.next_layout(measured)):
        assert layout not in measured
        result = simlib.simulate(replace(real, parallelism=layout))
        fits = result.status == "ok"
        measured[layout] = Measured(step_time_s=result.step_time_s if fits else None, out_of_memory=not fits)
    times_s = [each.step_time_s or float("inf") for each in measured.values()]
    best_s = sweep.search(real, SearchSettings(sampler="exhaustive")).best.step_time_s
    assert min(times_s) <= 1.05 * best_s < times_s[0]


def test_the_cpu_launcher_is_tuned_from_end_to_end(run_cli, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    run_cli("examples").result  # noqa: B018 (it asserts)
    job = "--config-dir=examples/presets", "experiment=two_cpus"
    words = *job, "launcher=examples/tune/two_cpus.py", "runs=2", "output_dir=out", "tracking=mlflow"
    found = run_cli("tune", *words).result
    assert [run["outcome"] for run in found["runs"]] == ["ok", "ok"]
    assert found["best"]["measured_step_time_s"] == min(run["measured_step_time_s"] for run in found["runs"])
    assert "loss" in Path("out/runs/02/train.log").read_text()
    assert {"launch.sh", "runs.png", "tuned.yaml"} <= {Path(name).name for name in found["files"]}

    query = "select count(*) from latest_metrics where key in ('measured_step_time_s', 'step_time_s')"
    assert sqlite3.connect("outputs/mlflow.db").execute(query).fetchone() == (4,)
    assert len([*Path("outputs/artifacts").rglob("train.log")]) == 2
    assert run_cli("simulate", *found["best"]["overrides"], *found["overrides"]).result["status"] == "ok"


def test_a_killed_command_resumes_and_repeats_no_run(run_cli):
    words = *SMALL, launcher(f"[ $(wc -l < started) = 1 ] && kill -9 $PPID\n{STEPS}"), "runs=2"
    killed = subprocess.run(
        [sys.executable, "-m", "sweep", "tune", *words, "tracking=none"], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL
    runs = run_cli("tune", *words).result["runs"]
    assert [run["measured_step_time_s"] for run in runs] == [2.5, 2.5]
    assert runs[0]["parallelism"] != runs[1]["parallelism"]
    assert run_cli("tune", *words).result["runs"] == runs
    assert len(started()) == 2


def test_a_crash_a_hang_and_silence_each_cost_one_run(run_cli):
    cases = f"1) {STEPS};; 2) echo broken; exit 7;; 3) sleep 60 & echo $! > child; wait;; *) ;;"
    run = run_cli("tune", *SMALL, launcher(f"case $(wc -l < started) in {cases} esac"), "timeout_s=0.5")
    failures = [each["failure"] for each in run.result["runs"]]
    assert failures[0] is None and len(failures) == len(started()) == 4
    for failure, cause in zip(failures[1:], ("status 7", "timeout_s", "no steps"), strict=True):
        assert cause in failure and failure in run.stderr
    assert Path(run.result["runs"][1]["log"]).read_text() == "broken\n"
    time.sleep(0.05)
    assert has_ended(int(Path("child").read_text()))


@pytest.mark.parametrize(
    "text", ["launcher: ./launcher", "hydra: {sweeper: {params: {launcher: ./launcher}}}"]
)
def test_no_file_can_choose_the_launcher(run_cli, text):
    launcher(STEPS)
    Path("own/experiment").mkdir(parents=True)
    Path("own/experiment/theirs.yaml").write_text(f"# @package _global_\n{text}\n")
    assert "command line" in run_cli("tune", "--config-dir=own", "experiment=theirs").refusal()
    assert not Path("started").exists()


def test_the_slurm_launcher_starts_the_script_on_each_node(run_cli, monkeypatch):
    """The stand-ins for Slurm's programs and torchrun only say what they were given."""
    run_cli("export", "to=megatron", *SMALL, "output_dir=a run").result  # noqa: B018 (it asserts)
    programs = {
        "srun": 'echo "$@" > asked; while [ "$1" != bash ]; do shift; done; SLURM_NODEID=1 exec "$@"',
        "scontrol": "echo first; echo second",
        "torchrun": 'echo "$PET_MASTER_ADDR $PET_NODE_RANK $1 $2"',
    }
    Path("bin").mkdir()
    for name, body in programs.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    printed = subprocess.check_output(["bash", EXAMPLES / "tune/slurm.sh", "a run"], text=True)
    assert printed == "first 1 --nnodes 2\n"
    assert "--nodes=2 --ntasks-per-node=1 --gpus-per-node=8" in Path("asked").read_text()
