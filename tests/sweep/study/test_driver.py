import re
from dataclasses import replace

import pytest

import simlib
import sweep
from simlib import InputError, NothingFitsError
from simlib.spec.offload import OFFLOADS
from sweep import SearchSettings
from sweep.study.space import Space, shape_of
from tests.brute_force import EXHAUSTIVE, SMALL, assert_search_equals_brute_force
from tests.jobs import changed, job_of

JOBS = {
    "generic": {"framework": "generic"},
    "megatron, slow network": {"framework": "megatron", "hardware__inter_node_gbit_per_device": 10.0},
    "mindspeed": {"framework": "mindspeed", "hardware": "ascend_910b", "model__tied_embeddings": True},
    "blocking": {"framework": "torchtitan", "framework__p2p_overlap": False},
    "experts": {
        "model": "mixtral_8x7b",
        "framework": "megatron",
        "model__layers": 3,
        "model__dense_layers": 1,
    },
    "unfused": {"framework": "megatron_legacy", "train__seq_len": 4096},
}


@pytest.mark.parametrize("name", JOBS)
def test_a_search_equals_brute_force_from_the_tightest_memory_to_the_loosest(name):
    assert_search_equals_brute_force(job_of(**SMALL | JOBS[name]))


@pytest.mark.parametrize(
    "changes",
    [
        {"hardware__host_gb_per_s": 200.0, "train__optimizer": "adam_8bit", "train__document_len": 1024},
        {"hardware__host_memory_gib": 16.0, "train__lora_rank": 64, "train__base_dtype": "nf4"},
        {"hardware__host_memory_gib": 16.0, "model": "mixtral_8x7b", "model__layers": 2, "batch": 4},
    ],
    ids=["a fast host link", "QLoRA on a small host", "experts on a small host"],
)
def test_a_search_equals_brute_force_with_offload_and_shard_groups(changes):
    few = {"split": ("RC",), "kp1": (1,), "etp": (1,), "schedule": ("1f1b", "zb_v"), "micro_batch": (1, 2)}
    few |= {"stages": ("even",), "sequence_parallel": (False,), "shard_group": (None, 2), "offload": OFFLOADS}
    job = job_of(**SMALL | changes, hardware__inter_node_gbit_per_device=10.0, choices=tuple(few.items()))
    winners = assert_search_equals_brute_force(job, offload=OFFLOADS, shard_group=(None, 2))
    assert winners[0].offload != "none" == winners[-1].offload


@pytest.mark.parametrize("hbm_gib", [2, 2.5, 4])
def test_a_search_finds_the_best_lookahead_that_fits(hbm_gib):
    words = "model=dlrm_terabyte", "train.global_batch=65536", "parallelism.embedding=cache"
    job = sweep.load_job(*words, f"hardware.hbm_gib={hbm_gib}", "hardware.inter_node_gbit_per_device=5")
    best = sweep.search(job, replace(EXHAUSTIVE, headroom_gib=0)).best
    others = [simlib.simulate(job.with_layout(best.parallelism.but(lookahead=2**n))) for n in range(9)]
    assert best.step_time_s == min(other.step_time_s for other in others if other.status == "ok")
    assert hbm_gib == 4 or others[-1].status == "oom"


def test_a_search_shards_in_groups_of_whole_nodes_where_the_network_is_slow():
    held = {"kp1": (1,), "kp2": (1,), "pp": (1,), "zero": (3,)}
    job = job_of(
        framework="fsdp",
        devices=64,
        batch=256,
        hardware__inter_node_gbit_per_device=10.0,
        choices=tuple(held.items()),
    )
    assert sweep.search(job, EXHAUSTIVE).best.parallelism.shard_group == 8


@pytest.mark.parametrize("sampler", ["tpe", "gp", "nsga2", "random"])
def test_every_trial_is_new_fits_and_can_be_launched(sampler):
    seen, settings = [], SearchSettings(sampler=sampler, trials=12, prove=False)
    found = sweep.search(job_of(framework="megatron"), settings, on_trial=lambda *trial: seen.append(trial))
    assert seen == list(enumerate(found.history)) and not found.proved
    assert len({shape_of(result.parallelism) for result in found.history}) == 12
    assert all((result.status, result.unlaunchable) == ("ok", None) for result in found.history)
    assert [result.step_time_s for result in found.top] == sorted(r.step_time_s for r in found.history)[:10]


def test_the_seed_decides_the_trials():
    first, again, other = (sweep.search(job_of(), SearchSettings(trials=5, seed=seed)) for seed in (1, 1, 2))
    assert first == again and first.history != other.history
    assert first.best.step_time_s == other.best.step_time_s


def test_more_trials_than_shapes():
    job = job_of(devices=2, model__layers=4)
    found = sweep.search(job, SearchSettings(trials=50, prove=False))
    assert len(found.history) == len(Space(job).shapes) and found.proved


def test_pins_and_lists_are_held():
    job = sweep.load_job("devices=32", "parallelism.pp=2", "parallelism.recompute=selective")
    found = sweep.search(replace(job, choices=(*job.choices, ("kp2", (2, 4)))), EXHAUSTIVE)
    assert {(r.parallelism.pp, r.parallelism.recompute) for r in found.top} == {(2, "selective")}
    assert {r.parallelism.kp2 for r in found.top} == {2, 4}


def test_headroom_is_left_free():
    job = job_of(framework="megatron")
    assert sweep.search(job, replace(EXHAUSTIVE, headroom_gib=50)).best.peak_memory_gib < 30
    assert sweep.search(job, EXHAUSTIVE).best.peak_memory_gib > 30


def test_pins_that_leave_no_layout_name_a_rule():
    with pytest.raises(InputError, match=r"kp2=3.*does not divide devices=16"):
        sweep.search(job_of(choices=(("kp2", (3,)),)))


def test_when_nothing_fits_each_suggested_change_does_and_no_smaller_cluster():
    words = ["model=qwen25_72b", "devices=8", "train.global_batch=24", "train.seq_len=4096"]
    words += ["parallelism.kp1=1", "framework=nanotron"]
    with pytest.raises(NothingFitsError) as refusal:
        sweep.search(sweep.load_job(*words), EXHAUSTIVE)
    mends = re.findall(r"[\w.]+=\w+", str(refusal.value).partition("works:")[2])
    assert mends == ["framework=deepspeed", "offload=optimizer", "devices=24", "train.lora_rank=16"]
    for mend in (mends[0], *mends[2:]):
        key = mend.partition("=")[0]
        job = sweep.load_job(*(word for word in words if not word.startswith(key)), mend)
        assert sweep.search(job, EXHAUSTIVE).best.status == "ok"
    with pytest.raises(NothingFitsError):
        sweep.search(replace(sweep.load_job(*words), devices=16), EXHAUSTIVE)


def test_when_only_the_host_is_too_small_the_advice_names_one_that_will_do():
    job = job_of("llama3_70b", framework="deepspeed", devices=8, batch=32, hardware__host_memory_gib=64.0)
    with pytest.raises(NothingFitsError, match="more host memory") as refusal:
        sweep.search(job, EXHAUSTIVE)
    host_gib = float(re.search(r"such as hardware.host_memory_gib=(\d+)", str(refusal.value))[1])
    assert sweep.search(changed(job, hardware__host_memory_gib=host_gib), EXHAUSTIVE).best.host_memory_gib


def test_the_proof_covers_the_whole_ranking():
    job = job_of(framework="megatron")
    assert (
        sweep.search(job, replace(EXHAUSTIVE, sampler="random", trials=11)).top
        == sweep.search(job, EXHAUSTIVE).top
    )


@pytest.mark.parametrize(
    ("choices", "cause"),
    [({"zero": (3,)}, "no zero=3"), ({"pp": (4,), "vpp": (9,)}, "exceeds the 32 layers")],
)
def test_an_empty_space_names_the_real_cause(choices, cause):
    with pytest.raises(InputError, match=cause):
        sweep.search(job_of(framework="mindspeed", choices=tuple(choices.items())))


@pytest.mark.parametrize(
    ("framework", "choices", "cause"),
    [
        ("deepspeed", {"shard_group": (4,)}, "no hybrid sharding"),
        ("transformers", {"shard_group": (3,)}, "does not divide the 16 replicas"),
        ("transformers", {"offload": ("weights",)}, "no offload=weights"),
    ],
)
def test_an_empty_space_blames_no_knob_that_is_free(framework, choices, cause):
    with pytest.raises(InputError, match=cause):
        sweep.search(job_of(framework=framework, choices=tuple(choices.items())))
