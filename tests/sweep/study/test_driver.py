from dataclasses import replace
from itertools import product

import pytest

import simlib
import sweep
from simlib import InputError, NothingFitsError, Parallelism
from simlib.spec.counts import divisors
from simlib.spec.launch import OBSTACLES
from simlib.spec.rules import RULES
from simlib.spec.schedules import SCHEDULES
from sweep import SearchSettings
from sweep.study.space import Space, shape_of
from tests.jobs import changed, job_of

EXHAUSTIVE = SearchSettings(sampler="exhaustive", headroom_gib=0)
SMALL = {"devices": 4, "batch": 8, "model__layers": 6, "hardware__devices_per_node": 2}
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


def brute_force(name):
    """Simulate every launchable layout, listed without the search's help. Return (GiB, seconds) pairs."""
    base = job_of(**SMALL | JOBS[name])
    degrees, spreads = divisors(base.devices), divisors(base.devices if base.model.experts else 1)
    levels = {
        "shape": {"split": ("RC", "CR"), "kp1": degrees, "kp2": degrees, "pp": degrees},
        "experts": {"ep": spreads, "etp": spreads, "placement": ("contiguous", "global")},
        "batch": {
            "micro_batch": divisors(8),
            "sequence_parallel": (False, True),
            "cp_algo": ("ring", "ulysses"),
        },
        "pipeline": {"schedule": SCHEDULES, "vpp": (1, 2, 3, 4), "stages": ("even", "balanced")},
    }

    def is_wanted(level, layout):
        job = base.with_layout(layout)
        has_no_effect = (
            (layout.sequence_parallel and (layout.kp2 == 1 or layout.split == "CR"))
            or (layout.kp1 == 1 and layout.cp_algo != "ring")
            or (layout.pp == 1 and layout.stages != "even")
        )
        return not (has_no_effect or RULES[level](job) or OBSTACLES[level](job))

    layouts = [Parallelism()]
    for level, knobs in levels.items():
        changes = [dict(zip(knobs, values, strict=True)) for values in product(*knobs.values())]
        layouts = [
            each for layout in layouts for change in changes if is_wanted(level, each := layout.but(**change))
        ]
    # Two rules for the stages often give the same cells, and redoing a whole cell's layers is redoing all.
    distinct = {simlib.simulate(base.with_layout(layout)).parallelism: layout for layout in layouts}
    results = (
        simlib.simulate(base.with_layout(each))
        for ran, layout in distinct.items()
        for zero, mode, layers in product(
            range(4), ("none", "selective", "full"), (*range(1, max(ran.stages)), None)
        )
        if is_wanted("state", each := layout.but(zero=zero, recompute=mode, recompute_layers=layers))
    )
    return {(result.peak_memory_gib, result.step_time_s) for result in results}


@pytest.mark.parametrize("name", JOBS)
def test_a_search_equals_brute_force_from_the_tightest_memory_to_the_loosest(name):
    results = brute_force(name)
    least_gib = min(results)[0]
    job = job_of(
        **SMALL | JOBS[name], framework__memory__fragmentation_share=0.0, framework__memory__runtime_gib=0.0
    )
    for limit_gib in (least_gib * factor for factor in (1.001, 1.05, 1.1, 1.2, 1.4, 1.8, 100)):
        best_s = min(time_s for peak_gib, time_s in results if peak_gib <= limit_gib)
        for settings in (EXHAUSTIVE, replace(EXHAUSTIVE, sampler="random", trials=2)):
            found = sweep.search(changed(job, hardware__hbm_gib=limit_gib), settings)
            assert found.proved and found.best.step_time_s == pytest.approx(best_s, rel=1e-9)
    with pytest.raises(NothingFitsError, match=f"needs {least_gib:.1f} GiB"):
        sweep.search(changed(job, hardware__hbm_gib=0.99 * least_gib), EXHAUSTIVE)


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


def test_when_nothing_fits_the_suggested_cluster_does():
    job = job_of("llama3_70b", framework="megatron", devices=8, batch=32)
    with pytest.raises(NothingFitsError, match="devices=32"):
        sweep.search(job, EXHAUSTIVE)
    assert sweep.search(replace(job, devices=32), EXHAUSTIVE).best.status == "ok"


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
