import json
import re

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
    on_its_own_load = (on_devices.max(axis=1) / on_devices.mean(axis=1)).mean()
    assert on_its_own_load + 0.1 < best["expert_imbalance"] < contiguous["expert_imbalance"]
    for name in ("launch.sh", "report.html"):
        text = (tmp_path / "out" / name).read_text()
        assert "expert_map.json" in text and "shardsweep permute" in text and "Without it this layout" in text
    assert (tmp_path / "out/placement.png").exists() and (tmp_path / "out/trials/000/placement.csv").exists()
    for again in (best["overrides"], ["job=out/best/job.yaml"]):
        assert run_cli("simulate", *again).result["step_time_s"] == best["step_time_s"]


def test_without_loads_nothing_is_placed_unless_asked_for_and_one_line_says_what_that_might_add(
    run_cli, tmp_path
):
    done = run_cli(*SEARCH, "plots=false", "format=table")
    found = json.loads((tmp_path / "out/result.json").read_text())
    assert {each["parallelism"]["placement"] for each in found["top"]} == {"contiguous"}
    assert re.search(r"might save about \d+% here.*routing.loads=", " ".join(done.stderr.split()))
    listed = run_cli(*SEARCH[:-1], "plots=false", "parallelism.placement=[contiguous,global]").result
    assert listed["best"]["parallelism"]["placement"] == "global"
    assert not list(tmp_path.rglob("expert_map.json")) and list(tmp_path.rglob("placement.csv"))


def test_a_list_of_windows_repeats_from_overrides_and_the_job_file(run_cli, tmp_path, loads):
    np.savetxt(tmp_path / "later.csv", loads[::-1], fmt="%d", delimiter=",")
    words = ("parallelism.ep=16", "parallelism.placement=global", "plots=false")
    one = run_cli("simulate", *JOB, *words, "routing.loads=[my loads.csv]").result
    both = run_cli(
        "simulate", *JOB, *words, "routing.loads=[my loads.csv,later.csv]", "output_dir=out"
    ).result
    assert both["expert_imbalance"] > one["expert_imbalance"]  # the two have nothing in common
    for again in (both["overrides"], ["job=out/job.yaml"]):
        assert run_cli("simulate", *again).result["step_time_s"] == both["step_time_s"]


def test_megatrons_logs_give_the_same_answer_as_their_table(run_cli, tmp_path, loads):
    (folder := tmp_path / "run/tokens_per_expert").mkdir(parents=True)
    for rank, own in enumerate(np.hsplit(loads, 2)):
        lines = (
            json.dumps({"iter": 1, "block": "decoder", "layer": layer, "tpe": [row]})
            for layer, row in enumerate(own.tolist())
        )
        (folder / f"rank{rank}.jsonl").write_text("\n".join(lines))
    words = "simulate", *JOB, "parallelism.ep=8"
    assert "routing.megatron.ep" in run_cli(*words, "routing.loads=run").refusal()
    logged = run_cli(*words, "routing.loads=run", "routing.megatron.ep=2", "routing.megatron.pp=1").result
    assert logged["step_time_s"] == run_cli(*words, "routing.loads=my loads.csv").result["step_time_s"]
    assert run_cli("simulate", *logged["overrides"]).result["step_time_s"] == logged["step_time_s"]


@pytest.mark.parametrize("trainer", ["megatron", "mindspeed"])
@pytest.mark.parametrize(
    "keys",
    [
        ["routing.balancing=forced"],
        ["model.balancing=bias"],
        ["routing.capacity_factor=1.25", "routing.padded=true"],
    ],
)
def test_a_script_carries_how_its_router_is_balanced(run_cli, trainer, keys):
    words = *JOB, "parallelism.ep=16", "parallelism.zero=1", f"framework={trainer}"
    run_cli("export", *words, *keys, f"to={trainer}", "output_dir=out")
    usual, asked = (run_cli("simulate", *words, *more).result["expert_imbalance"] for more in ([], keys))
    read = run_cli("simulate", "job=out/launch.sh", "hardware=h100", f"framework={trainer}").result
    assert read["expert_imbalance"] == asked != usual


def test_copies_need_the_generic_framework(run_cli, loads):
    def spare_slots(framework):
        found = run_cli(
            "search",
            *JOB,
            "parallelism.ep=16",
            "routing.loads=my loads.csv",
            "search=exhaustive",
            f"framework={framework}",
        )
        return {result["parallelism"]["redundant_experts"] for result in found.result["top"]}

    assert spare_slots("megatron") == {0} and 16 in spare_slots("generic")


def test_changed_loads_are_noticed(run_cli, tmp_path, loads):
    run_cli("simulate", *JOB, "routing.loads=my loads.csv", "output_dir=out", "plots=false")
    np.savetxt(tmp_path / "my loads.csv", loads + 1, fmt="%d", delimiter=",")
    assert "has changed" in run_cli("simulate", "job=out/job.yaml").stderr
