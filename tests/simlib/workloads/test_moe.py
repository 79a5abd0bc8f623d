from dataclasses import replace

import numpy as np
import pytest

from simlib import InputError
from simlib.spec.routing import Routing
from tests.jobs import changed, job_of, run, time_s


def moe(model="qwen3_30b_a3b", skew=0.0, devices=64, **changes):
    return job_of(model, "h100", devices=devices, batch=256, routing=Routing(skew=skew), **changes)


def with_loads(job, loads):
    return replace(job, routing=Routing(loads=tuple(map(tuple, np.asarray(loads, float).tolist()))))


@pytest.mark.parametrize(
    ("model", "params", "active"),
    [
        ("mixtral_8x7b", 46_702_792_704, 12_879_925_248),
        ("qwen3_30b_a3b", 30_532_122_624, 3_353_032_704),
        ("qwen3_235b_a22b", 235_093_634_560, 22_190_763_520),
        ("deepseek_v3", 671_026_404_352, 37_552_282_624),
    ],
)
def test_presets_have_their_published_size(model, params, active):
    result = run(moe(model), kp2=2, ep=8, etp=2)
    assert (result.params, result.active_params) == (params, active)


def test_expert_flops_follow_top_k():
    def flops(top_k):
        result = run(moe("mixtral_8x7b", model__top_k=top_k), ep=8)
        return result.mfu * result.step_time_s * 64 * 989e12

    per_expert = 6 * 256 * 4096 * 32 * 3 * 4096 * 14336
    assert (flops(2) - flops(1), flops(8) - flops(2)) == pytest.approx((per_expert, 6 * per_expert))


def test_routed_weights_divide_by_ep_and_etp_and_their_optimizer_by_expert_dp():
    def memory(ffn, shared=0, **knobs):
        return run(
            moe(model__expert_ffn_hidden=ffn, model__shared_experts=shared), kp2=4, zero=1, **knobs
        ).memory_gib

    expert_gib = 48 * 3 * 2048 * 512 / 2**30  # of one expert in each layer, at a byte a parameter
    wide, narrow = memory(1024, ep=8, etp=2), memory(512, ep=8, etp=2)
    assert wide["weights"] - narrow["weights"] == pytest.approx(2 * 128 * expert_gib / (8 * 2))
    assert wide["optimizer"] - narrow["optimizer"] == pytest.approx(12 * 128 * expert_gib / (8 * 2) / 4)
    assert memory(512, shared=1, ep=8, etp=2)["weights"] - narrow["weights"] == pytest.approx(
        2 * expert_gib / 4
    )


@pytest.mark.parametrize("ep", [1, 8, 64])
def test_balanced_expert_activations_do_not_depend_on_ep(ep):
    def activations_gib(ffn):
        job = moe(model__expert_ffn_hidden=ffn, framework__memory__keeps=())
        return run(job, kp2=2, ep=ep).memory_gib["activations"]

    # Gate, up and their product, in two bytes, for top_k·s·b·ffn/tp elements.
    assert activations_gib(1024) - activations_gib(512) == pytest.approx(48 * 6 * 8 * 4096 * 512 / 2 / 2**30)


def test_the_busiest_device_sets_compute_traffic_and_activations():
    loads = np.ones((48, 128))
    loads[:, :16] = 3  # the first of eight devices gets 3 of 10 parts
    even, uneven = run(moe(), ep=8), run(with_loads(moe(), loads), ep=8)
    assert (even.expert_imbalance, uneven.expert_imbalance) == pytest.approx((1, 2.4))
    assert uneven.breakdown_s["expert_comm"] == pytest.approx(2.4 * even.breakdown_s["expert_comm"])
    assert even.breakdown_s["compute"] < uneven.breakdown_s["compute"] < 2.4 * even.breakdown_s["compute"]
    assert uneven.memory_gib["activations"] > 1.3 * even.memory_gib["activations"]
    assert run(with_loads(moe(), loads), ep=8, placement="global").step_time_s == pytest.approx(
        even.step_time_s
    )


def test_each_layer_has_its_own_imbalance():
    loads = np.ones((48, 128))
    loads[24:, :16] = 3
    first, second = run(with_loads(moe(), loads), pp=2, ep=8).detail.stages()
    assert second.time_s["expert_comm"] == pytest.approx(2.4 * first.time_s["expert_comm"])


def test_copies_lower_the_imbalance_and_cost_memory_and_a_sync():
    job = moe(skew=1.5)
    moved, copied = (run(job, ep=64, placement="global", redundant_experts=spare) for spare in (0, 64))
    assert copied.expert_imbalance < 0.5 * moved.expert_imbalance
    assert copied.memory_gib["weights"] - moved.memory_gib["weights"] == pytest.approx(
        48 * 3 * 2048 * 768 * 2 / 2**30
    )
    serial = changed(job, framework__dp_overlap=False)
    syncs_s = [
        run(serial, ep=64, placement="global", redundant_experts=n).breakdown_s["gradient_sync"]
        for n in (0, 64)
    ]
    assert syncs_s[1] > syncs_s[0]


def test_deepep_and_node_limited_routing_save_traffic_unless_the_groups_are_scattered():
    def traffic_s(deepep, placement):
        return run(moe("deepseek_v3", framework__deepep=deepep), ep=64, placement=placement).breakdown_s[
            "expert_comm"
        ]

    assert traffic_s(True, "node_local") < 0.8 * traffic_s(True, "global") < 0.7 * traffic_s(False, "global")


def test_overlap_hides_all_to_all_time():
    plain, overlapped = (run(moe(framework__ep_overlap=on), ep=32).breakdown_s for on in (False, True))
    assert overlapped["compute"] == plain["compute"] and 0 < overlapped["expert_comm"] < plain["expert_comm"]


def test_prediction_layers_load_the_last_stage_and_are_not_counted():
    plain, deeper = (run(moe("deepseek_v3", model__mtp_layers=n), pp=2, ep=32) for n in (0, 1))
    assert deeper.params == plain.params and deeper.step_time_s > plain.step_time_s
    assert deeper.detail.stages()[0].memory_gib == plain.detail.stages()[0].memory_gib
    assert (
        deeper.detail.stages()[1].memory_gib["weights"] > plain.detail.stages()[1].memory_gib["weights"] + 2
    )


def test_the_skew_is_seeded():
    job = moe(skew=0.5)
    assert time_s(job, ep=16) == time_s(job, ep=16) != time_s(changed(job, routing__seed=1), ep=16)


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"ep": 3}, "ep=2 or 4"),
        ({"ep": 64, "pp": 2}, "a stage's 32 devices"),
        ({"ep": 8, "redundant_experts": 8}, "needs placement"),
        ({"ep": 8, "redundant_experts": 12, "placement": "global"}, "redundant_experts=8 or 16"),
        ({"redundant_experts": 4, "placement": "global"}, "two copies on one device"),
    ],
)
def test_counts_that_do_not_divide_name_the_nearest(knobs, words):
    assert words in run(moe(), **knobs).reason


def test_loads_of_another_model_are_refused():
    with pytest.raises(InputError, match="5 layers of 128 experts"):
        run(with_loads(moe(), np.ones((5, 128))))
