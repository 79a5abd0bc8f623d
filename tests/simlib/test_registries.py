"""Each kind of extension is one file and one line. ``tests/toys`` has one of each."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import sweep
from simlib import InputError, techniques
from simlib.spec.backends import BACKENDS
from simlib.spec.mixers import MIXERS
from simlib.spec.schedules import SCHEDULES, ScheduleSpec
from tests.brute_force import SMALL, assert_search_equals_brute_force
from tests.jobs import assert_floors_hold, job_of, run, time_s
from tests.toys import technique

ROOT = Path(__file__).parents[2]
EXHAUSTIVE = sweep.SearchSettings(sampler="exhaustive")
# The keys are collected from the workloads when the config is first imported, so this needs a new process.
WITH_A_WORKLOAD = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from simlib.workloads import WORKLOADS
WORKLOADS["perceptron"] = "tests.toys.workload"
from sweep.cli import main
for command, word in ("simulate", "parallelism.pp=2"), ("search", "search=exhaustive"):
    assert main([command, word, *sys.argv[1:]]) == 0
"""


def test_a_new_workload_is_simulated_and_searched(tmp_path):
    words = [f"--config-dir={ROOT}/tests/toys/conf", "model=perceptron", "model.width=2048"]
    command = [sys.executable, "-c", WITH_A_WORKLOAD, *words, "format=json", "tracking=none"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    simulated, found = map(json.loads, done.stdout.splitlines())
    assert simulated["params"] == found["best"]["params"] == 8 * 2048**2
    assert found["best"]["step_time_s"] < simulated["step_time_s"]
    assert {(row["parallelism"]["kp2"], row["parallelism"]["pp"]) for row in found["top"]} == {
        (1, pp) for pp in (1, 2, 4, 8)
    }


def test_a_new_backend_is_simulated_and_searched(monkeypatch, run_cli):
    monkeypatch.setitem(BACKENDS, "flat", "tests.toys.backend:FlatBackend")
    words = (f"--config-dir={ROOT}/tests/toys/conf", "backend=flat", "devices=4", "model.layers=2")
    best = run_cli("search", *words, "search=exhaustive").result["best"]
    assert run_cli("simulate", *best["overrides"]).result == best
    assert time_s(job_of(backend__name="flat"), kp2=8) < time_s(job_of(), kp2=8)  # no link reaches its peak


def test_a_new_schedule_is_simulated_and_searched(monkeypatch):
    monkeypatch.setitem(SCHEDULES, "serial", ScheduleSpec("tests.toys.schedule:Serial"))
    job = job_of(devices=2, choices=(("pp", (2,)), ("recompute", ("none",))))
    serial, usual = (run(job, pp=2, schedule=name) for name in ("serial", "1f1b"))
    assert serial.unlaunchable is None and 1.7 < serial.step_time_s / usual.step_time_s < 2
    assert serial.detail.stages()[0].memory_gib["activations"] < 0.6 * usual.memory_gib["activations"]
    only = job_of(choices=(("pp", (2,)), ("schedule", ("serial",))))
    assert sweep.search(only, EXHAUSTIVE).best.parallelism.schedule == "serial"


def test_a_search_with_a_new_technique_equals_brute_force(monkeypatch):
    monkeypatch.setattr(techniques, "TECHNIQUES", [*techniques.TECHNIQUES, technique.apply])
    job = job_of(
        **SMALL,
        framework="megatron",
        parallelism=technique.Layout(),
    )
    winners = assert_search_equals_brute_force(job, packed=(False, True))
    assert any(winner.packed for winner in winners) and not winners[-1].packed
    assert_floors_hold(job, 60)
    pinned = job_of(**SMALL, parallelism=technique.Layout(packed=True), pinned=frozenset({"packed"}))
    assert sweep.search(pinned, EXHAUSTIVE).best.parallelism.packed


def test_a_search_with_a_new_mixer_equals_brute_force(monkeypatch):
    monkeypatch.setitem(MIXERS, "mean", "tests.toys.mixer:RunningMean")
    job = job_of(**SMALL, framework="megatron", model__mixers=("mean", "mean", "attention"))
    assert all(winner.kp1 == 1 for winner in assert_search_equals_brute_force(job))
    assert_floors_hold(job, 60)
    attention, width = run(job_of(**SMALL)).params, job.model.hidden
    assert attention - run(job).params == 4 * width * 2 * job.model.kv_heads * job.model.qk_dim


def test_an_unknown_mixer_is_named():
    with pytest.raises(InputError, match="did you mean attention"):
        run(job_of(model__mixers=("atention",)))


def test_an_unknown_backend_is_named():
    with pytest.raises(InputError, match="did you mean astra"):
        run(job_of(backend__name="astro"))


def test_garnet_is_an_invalid_row_of_a_grid(run_cli):
    rows = run_cli("simulate", "-m", "parallelism.tp=8", "backend=analytical,garnet").objects
    assert [row["status"] for row in rows] == ["ok", "invalid"] and "backend=ns3" in rows[1]["reason"]
