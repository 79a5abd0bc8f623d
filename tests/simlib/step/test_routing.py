import numpy as np
import pytest

from simlib import InputError
from simlib.experts.fluctuation import lasting_loads, micro_batches
from simlib.step.routing import MEMORY, TIME, block_imbalance
from tests.jobs import assert_floors_hold, changed, job_of, run

JOB = job_of("qwen3_30b_a3b", "h100", devices=16, batch=128, model__layers=8)


def imbalance(job=JOB, ep=16, **knobs):
    return run(job, ep=ep, **knobs).expert_imbalance


def recorded(windows, job=JOB):
    first, *later = (tuple(map(tuple, window.tolist())) for window in windows)
    return changed(job, routing__loads=first, routing__later_loads=tuple(later))


def lognormal(seed, sigma=0.6, windows=1):
    return np.exp(sigma * np.random.default_rng(seed).standard_normal((windows, 8, 128)))


@pytest.mark.parametrize("sigma", [0.1, 0.3, 0.6])
def test_drawing_devices_loads_agrees_with_drawing_each_experts(sigma):
    (lasting,) = windows = lognormal(0)
    ours = micro_batches(
        lasting_loads(windows, [np.tile(np.arange(128), (8, 1))], 16, power=2), sigma, seed=0
    )
    direct = (lasting * lognormal(1, sigma, windows=500)).reshape(500, 8, 16, 8).sum(axis=3)
    assert ours.max(axis=2).mean() == pytest.approx(
        (direct.max(axis=2) / direct.mean(axis=2)).mean(), rel=0.02
    )


def test_the_load_follows_the_experts_top_k_and_the_balancing():
    usual, biased = imbalance(), imbalance(changed(JOB, routing__balancing="bias"))
    assert (
        1 < biased < usual == imbalance(changed(JOB, routing__balancing="aux_loss", model__balancing="bias"))
    )
    assert imbalance(changed(JOB, model__balancing="bias")) == biased
    assert imbalance(changed(JOB, model__top_k=32)) < usual < imbalance(changed(JOB, model__top_k=2))
    assert imbalance(changed(JOB, model__top_k=128)) == imbalance(ep=1) == 1
    assert (
        imbalance(changed(JOB, routing__balancing="forced"))
        == imbalance(changed(JOB, routing__skew=0.0))
        == 1
    )


def test_more_tokens_even_out_the_changing_part_and_placing_removes_only_the_lasting_part():
    short = changed(JOB, train__seq_len=256)
    assert imbalance(short) > imbalance(short, micro_batch=8) > 1.1 * imbalance(placement="global") > 1.15
    biased = changed(JOB, routing__balancing="bias")
    assert imbalance(biased, placement="global") == pytest.approx(imbalance(biased), rel=0.02)


def test_memory_follows_a_worse_micro_batch_than_time_and_no_made_up_layer_is_special():
    by_layer = block_imbalance(JOB.with_layout(JOB.parallelism.but(ep=16)))[1:-1]
    assert (by_layer == by_layer[0]).all() and 1 < by_layer[0, TIME] < by_layer[0, MEMORY] < 2 * by_layer[
        0, TIME
    ]


def test_a_placement_is_scored_on_load_that_it_was_not_made_for():
    steady = changed(JOB, routing__spread__aux_loss_changing=0.0)
    same, unrelated = np.repeat(lognormal(0), 4, axis=0), lognormal(0, windows=4)
    assert imbalance(recorded(same, steady), placement="global") < 1.02
    assert imbalance(recorded(same[:1], steady), placement="global") > 1.08  # the usual drift
    placed, in_order = (
        imbalance(recorded(unrelated, steady), placement=each) for each in ("global", "contiguous")
    )
    assert placed == pytest.approx(in_order, rel=0.08) and placed > 1.3


def test_a_capacity_caps_the_load_and_padding_fills_it():
    capped = changed(JOB, routing__capacity_factor=1.1)
    assert imbalance(capped) == pytest.approx(1.1) == imbalance(changed(capped, routing__padded=True), ep=1)
    assert imbalance(capped, ep=1) == 1
    with pytest.raises(InputError, match=r"set routing\.capacity_factor"):
        run(changed(JOB, routing__padded=True))


def test_a_router_with_groups_is_placed_only_in_ways_that_keep_its_groups():
    job = job_of("deepseek_v3", "h800", "megatron", devices=32, model__layers=5, routing__skew=1.0)
    assert "node_local" in run(job, ep=16, placement="global").unlaunchable
    for ep in (4, 16, 32):
        placement = run(job, ep=ep, placement="node_local").detail.experts().placement
        groups = (placement // 32).reshape(2, 8, 32)
        assert (groups == groups[..., :1]).all() and (placement != np.arange(256)).any()


def test_a_window_of_another_model_is_named():
    with pytest.raises(InputError, match="in window 2"):
        run(recorded([lognormal(0)[0], np.ones((3, 128))]))


def test_the_floors_hold_under_several_windows():
    assert_floors_hold(recorded(lognormal(0, windows=3), changed(JOB, devices=8)), 60)
