from itertools import pairwise

import numpy as np
import pytest

import sweep
from simlib import InputError
from simlib.embedding.expected import expected_rows
from tests.jobs import changed, job_of, run


def dlrm(devices=8, **changes):
    return job_of("dlrm_terabyte", devices=devices, batch=65536, **changes)


@pytest.mark.parametrize(
    ("name", "rows", "width", "mlp"),
    [("dlrm_kaggle", 33_762_577, 16, 475_985), ("dlrm_terabyte", 187_767_399, 128, 2_368_897)],
)
def test_presets_have_their_published_size(name, rows, width, mlp):
    result = run(job_of(name))
    assert (result.params, result.microbatches) == (rows * width + mlp, 1)


@pytest.mark.parametrize("lookahead", [1, 2, 3, 12])
def test_expected_counters_match_a_sampled_trace(lookahead):
    size, batch, weights = 5000, 200, np.arange(1, 5001) ** -1.1
    draws = np.random.default_rng(0).choice(size, (400, batch), p=weights / weights.sum())
    uses = np.array([np.bincount(lookups, minlength=size) for lookups in draws])
    used, counters = uses > 0, []
    for t in range(lookahead, len(draws) - lookahead - 1):
        before, after = used[t - lookahead + 1 : t], used[t + 1 : t + max(lookahead, 2)]
        gaps = (used[t - a] & used[t + 1 : t + lookahead - a].any(axis=0) for a in range(1, lookahead))
        later = used[t] & ~used[t + 1] & ~((uses[t] == 1) & ~after.any(axis=0))
        sets = (
            used[t],
            used[t] & ~before.any(axis=0),
            used[t] & used[t + 1],
            later,
            np.any([used[t], *gaps], axis=0),
        )
        counters.append([rows.sum() for rows in sets])
    assert expected_rows((size,), 1.1, batch, lookahead) == pytest.approx(
        np.mean(counters, axis=0), rel=0.03, abs=0.2
    )


def test_sharded_tables_divide_among_the_devices_and_a_cache_grows_with_its_window():
    assert run(dlrm()).memory_gib["weights"] == pytest.approx(187_767_399 * 128 * 4 / 8 / 2**30, rel=1e-3)
    short, long = (run(dlrm(), embedding="cache", lookahead=window) for window in (1, 64))
    assert short.peak_memory_gib < long.peak_memory_gib < 0.2 * run(dlrm()).peak_memory_gib


def test_lookahead_pays_behind_a_slow_link_and_routing_only_if_it_is_cheap():
    slow = dlrm(hardware__inter_node_gbit_per_device=5.0)
    assert (
        run(slow, embedding="cache", lookahead=64).step_time_s
        < 0.7 * run(slow, embedding="cache").step_time_s
    )

    def gain(cost_us):
        job = changed(slow, model__routing_us_per_example=cost_us)
        plain, routed = (
            run(job, embedding="cache", example_routing=way) for way in ("contiguous", "optimized")
        )
        return plain.step_time_s / routed.step_time_s

    assert gain(100.0) < 1 < gain(0.1)


def test_a_search_caches_tables_that_do_not_fit_and_equals_brute_force():
    job = dlrm(devices=1)
    best = sweep.search(job, sweep.SearchSettings(sampler="random", trials=2)).best
    layouts = [{"embedding": "cache", "lookahead": 2**power} for power in range(9)]
    assert run(job).status == "oom" and best.parallelism.embedding == "cache"
    assert best.step_time_s == min(run(job, **knobs).step_time_s for knobs in layouts)


@pytest.mark.parametrize(
    ("job", "knobs", "words"),
    [
        ({"devices": 3}, {}, "does not divide"),
        ({}, {"kp2": 2}, "takes no kp2"),
        ({}, {"lookahead": 4}, "need embedding=cache"),
    ],
)
def test_bad_layouts_are_named(job, knobs, words):
    assert words in run(dlrm(**job), **knobs).reason
    assert "takes no embedding" in run(job_of(), embedding="cache").reason


@pytest.mark.parametrize("backend", ["analytical", "astra"])
def test_the_best_layout_repeats_from_the_command_line(backend, run_cli):
    best = run_cli(
        "search", "model=dlrm_kaggle", "train.global_batch=4096", "search.trials=3", f"backend={backend}"
    ).result["best"]
    assert run_cli("simulate", *best["overrides"]).result == best


def test_the_throughput_is_in_samples(run_cli):
    assert "samples/s" in run_cli("simulate", "model=dlrm_kaggle", "format=table", "plots=false").stdout


def test_a_search_refuses_a_knob_that_the_model_does_not_take():
    with pytest.raises(InputError, match="takes no zero"):
        sweep.search(dlrm(choices=(("zero", (0, 3)),)))


def test_torchrec_is_the_default_and_its_ranking_has_no_ties():
    job = sweep.load_job("model=dlrm_terabyte", "train.global_batch=65536")
    top = sweep.search(job, sweep.SearchSettings(sampler="exhaustive")).top
    assert job.framework.name == "torchrec"
    assert [result.parallelism.embedding for result in top] == ["sharded", "cache", "cache"]
    assert all(one.step_time_s * 1.01 < other.step_time_s for one, other in pairwise(top))


def test_a_search_that_holds_a_lookahead_takes_the_cache():
    found = sweep.search(dlrm(choices=(("lookahead", (4,)),)), sweep.SearchSettings(trials=2))
    assert {(each.parallelism.embedding, each.parallelism.lookahead) for each in found.top} == {("cache", 4)}
