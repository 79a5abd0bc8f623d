import random
from dataclasses import replace
from pathlib import Path

import pytest

import simlib
import sweep
from sweep.study.capacity import least_nodes, longest_sequence

PINNED = ["parallelism.offload=none", "parallelism.cp=1", "parallelism.pp=1", "parallelism.micro_batch=1"]
DATA = [*PINNED, "parallelism.tp=1", "parallelism.recompute=full", "plots=false"]
LARGE = [*DATA, "model=llama3_70b", "hardware=a100", "train.seq_len=2048"]


def searched(run_cli, *words):
    return run_cli("search", *words, "search=exhaustive")


def test_the_smallest_cluster_that_fits(run_cli):
    words = [*LARGE, "train.global_batch=96"]
    sized = run_cli("size", *words, "output_dir=out").result
    codes = [searched(run_cli, *words, f"devices={n}").code for n in range(8, sized["devices"] + 1, 8)]
    assert codes.index(0) == len(codes) - 1 > 0
    assert [each["status"] for each in sized["sizes"]] == ["oom", "ok", "ok"]
    assert run_cli("simulate", "job=out/job.yaml").result["step_time_s"] == sized["best"]["step_time_s"]
    assert Path("out/launch.sh").exists()


def test_a_larger_cluster_need_not_fit(run_cli):
    """Only 24 and 48 devices divide this batch so that the state is spread over them all."""
    words = [word for word in LARGE if "tp=" not in word] + ["parallelism.tp=[1,2]", "train.global_batch=12"]
    assert run_cli("size", *words).result["devices"] == 24
    assert [searched(run_cli, *words, f"devices={n}").code for n in (32, 48)] == [2, 2]


def test_the_smallest_cluster_that_ends_in_time(run_cli):
    words = [*DATA, "hardware=h100", "train.global_batch=192", "tokens=1e11", "price_per_device_hour=2"]
    sized = run_cli("size", *words, "days=10").result
    below, chosen, above = (each["days"] for each in sized["sizes"])
    assert below > 10 >= sized["days"] == chosen > above
    assert sized["cost"] == pytest.approx(sized["days"] * 24 * sized["devices"] * 2)
    failing = ["downtime.device_mtbf_hours=100", "downtime.write_gb_per_s=0.1"]
    with_failures = run_cli("size", *words, f"days={chosen * 1.01}", *failing).result
    assert with_failures["devices"] > sized["devices"] and with_failures["days"] <= chosen * 1.01
    assert "no cluster of up to 8" in run_cli("size", *words, "days=10", "most_devices=8").refusal(code=3)


def test_the_longest_sequence(run_cli):
    words = [*DATA, "devices=8", "train.global_batch=8"]
    longest = run_cli("size", *words, "longest=seq_len").result["seq_len"]
    lengths = longest, longest + longest // 16
    assert [searched(run_cli, *words, f"train.seq_len={n}").code for n in lengths] == [0, 3]


@pytest.mark.parametrize("limit", [16, 100, 1024, 5000, 10**6])
def test_the_longest_sequence_is_found_to_a_sixteenth(limit):
    longest, following = longest_sequence(lambda length: length <= limit)
    assert longest <= limit < following <= longest * 17 / 16


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["days=3"], "tokens="),
        (["days=3", "tokens=1e9", "longest=seq_len"], "one at a time"),
        (["model=dlrm_kaggle", "longest=seq_len"], "needs a transformer"),
    ],
)
def test_a_bad_question_is_refused(run_cli, words, message):
    assert message in run_cli("size", *words).refusal()


@pytest.mark.parametrize("seed", range(8))
def test_no_cluster_below_the_least_fits_or_is_as_fast(seed):
    pick, nodes = random.Random(seed).choice, 24
    job = sweep.load_job(
        f"model={pick(['llama3_8b', 'llama3_70b', 'qwen3_30b_a3b', 'mixtral_8x7b'])}",
        f"model.layers={pick([2, 6])}",
        f"hardware={pick(['a100_40gb', 'h100', 'ascend_910b', 'mi300x'])}",
        f"train.seq_len={pick([256, 4096])}",
        f"train.global_batch={pick([192, 12288])}",
        *pick([[], ["train.lora_rank=8"]]),
        *[f"devices={8 * nodes}", "framework=generic", "parallelism.split=RC", "parallelism.tp=[1,2]"],
        *PINNED[:3],
    )
    fastest = sweep.search(job, sweep.SearchSettings(sampler="exhaustive")).best
    assert least_nodes(job, fastest.step_time_s) <= nodes
    lean = simlib.simulate(job.with_layout(simlib.Parallelism.filled(tp=4, zero=3, recompute="full")))
    assert (
        least_nodes(replace(job, hardware=replace(job.hardware, hbm_gib=lean.peak_memory_gib + 4))) <= nodes
    )


def test_a_list_of_batches_is_searched(run_cli):
    words = [*PINNED, "model.layers=4", "devices=24", "parallelism.zero=1", "plots=false"]
    alone = searched(run_cli, *words, "train.global_batch=30").result["best"]
    listed = searched(run_cli, *words, "train.global_batch=[30,32,48]", "output_dir=out")
    recommended = listed.result["recommended"]
    assert "train.global_batch=48" in recommended["overrides"]
    assert recommended["tokens_per_s"] > alone["tokens_per_s"]
    assert "train.global_batch=32 is left out" in listed.stderr
    assert "--global-batch-size 48" in Path("out/launch.sh").read_text()
    assert "only search and size" in run_cli("simulate", "train.global_batch=[30,48]").refusal()


def test_a_batch_that_no_layout_divides_is_named_with_the_nearest_that_work(run_cli):
    words = ["search", "model=llama3_70b", "hardware=h100", "devices=776"]
    message = run_cli(*words, "train.global_batch=512").refusal()
    assert "train.global_batch=512" in message and "485 and 582" in message
