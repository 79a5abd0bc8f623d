import json

import numpy as np
import pytest

JOB = ("model=qwen3_30b_a3b", "model.layers=4", "hardware=h100", "devices=16", "train.global_batch=32")
SEARCH = ("search", *JOB, "parallelism.ep=16", "search.trials=2", "output_dir=out")


@pytest.fixture
def loads(tmp_path):
    counts = np.random.default_rng(0).lognormal(5, 1, (4, 128)).round()
    np.savetxt(tmp_path / "my loads.csv", counts, fmt="%d", delimiter=",")
    return counts


def test_recorded_loads_give_a_permutation_that_repeats_and_beats_contiguous(run_cli, tmp_path, loads):
    found = run_cli(*SEARCH, "routing.loads=my loads.csv").result
    best, contiguous = found["best"], found["contiguous"]
    assert (best["parallelism"]["placement"], contiguous["parallelism"]["placement"]) == (
        "global",
        "contiguous",
    )
    assert best["step_time_s"] < contiguous["step_time_s"]
    placement = np.array(json.loads((tmp_path / "out/best/expert_map.json").read_text())["placement"])
    assert (np.sort(placement) == np.arange(128)).all()
    on_devices = np.take_along_axis(loads, placement, axis=1).reshape(4, 16, 8).sum(axis=2)
    assert (on_devices.max(axis=1) / on_devices.mean(axis=1)).mean() == pytest.approx(
        best["expert_imbalance"]
    )
    assert (tmp_path / "out/trials/000/placement.png").exists()
    for again in (best["overrides"], ["job=out/best/job.yaml"]):
        assert run_cli("simulate", *again).result["step_time_s"] == best["step_time_s"]


def test_made_up_loads_give_no_map_and_say_so(run_cli, tmp_path):
    done = run_cli(*SEARCH, "plots=false", "format=table")
    assert "contiguous" in done.stdout and "made-up loads" in done.stderr and "saves" in done.stderr
    assert not list(tmp_path.rglob("expert_map.json")) and list(tmp_path.rglob("placement.csv"))


def test_copies_need_the_generic_framework(run_cli):
    def spare_slots(framework):
        found = run_cli(
            "search",
            *JOB,
            "parallelism.ep=16",
            "routing.skew=2",
            "search=exhaustive",
            f"framework={framework}",
        )
        return {result["parallelism"]["redundant_experts"] for result in found.result["top"]}

    assert spare_slots("megatron") == {0} and 16 in spare_slots("generic")


def test_changed_loads_are_noticed(run_cli, tmp_path, loads):
    run_cli("simulate", *JOB, "routing.loads=my loads.csv", "output_dir=out", "plots=false")
    np.savetxt(tmp_path / "my loads.csv", loads + 1, fmt="%d", delimiter=",")
    assert "has changed" in run_cli("simulate", "job=out/job.yaml").stderr
