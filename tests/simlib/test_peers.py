"""Answers that other simulators got wrong, and what their users reported."""

import math

import pytest

from tests.jobs import job_of, run, time_s


def gpt3(devices, batch, **changes):
    return job_of("gpt3_175b", framework="megatron_legacy", devices=devices, batch=batch, **changes)


def test_one_microbatch_gains_nothing_from_a_pipeline():
    alone, piped = (run(gpt3(8 * pp, 1), kp2=8, pp=pp) for pp in (1, 8))
    passes_s = [result.step_time_s - result.breakdown_s["optimizer"] for result in (alone, piped)]
    assert passes_s[1] == pytest.approx(passes_s[0], rel=0.1)


def test_49_stages_of_96_layers_keep_the_pace_of_48_and_97_are_refused():
    by_48, by_49 = (time_s(gpt3(8 * pp, 512), kp2=8, pp=pp) for pp in (48, 49))
    assert by_49 > 0.8 * by_48  # the head's stage is lighter, and the others still hold two layers
    assert max(run(gpt3(8 * 49, 512), kp2=8, pp=49).parallelism.stages) == 2
    assert "96 layers" in run(gpt3(8 * 97, 512), kp2=8, pp=97).reason


def test_tensor_parallelism_must_divide_the_heads():
    result = run(gpt3(56, 56), kp2=7)
    assert (result.status, result.step_time_s) == ("invalid", None)
    assert "96 attention heads" in result.reason and "kp2=4 or 8" in result.reason


def test_no_weights_are_gathered_without_sharding():
    job = job_of(devices=64, framework__dp_overlap=False)
    plain, sharded = run(job, zero=0), run(job, zero=3)
    assert plain.breakdown_s["zero_comm"] == 0 < sharded.breakdown_s["zero_comm"]
    assert plain.memory_gib["weights"] == pytest.approx(64 * sharded.memory_gib["weights"])


def test_selective_recomputation_beats_full_as_measured_on_22b():
    # arXiv 2205.05198, table 5: 1.42 s and 1.10 s.
    shape = {"model__layers": 48, "model__hidden": 6144, "model__ffn_hidden": 24576, "model__heads": 64}
    job = gpt3(8, 4, **shape)
    full_s = time_s(job, kp2=8, micro_batch=4, recompute="full", sequence_parallel=False)
    selective_s = time_s(job, kp2=8, micro_batch=4, recompute="selective")
    assert (full_s, selective_s) == pytest.approx((1.42, 1.10), rel=0.1)


def test_any_mlp_width_without_grouped_queries():
    narrow, wide = (run(job_of("llama2_7b", model__ffn_hidden=width), kp2=2) for width in (1024, 65536))
    assert 0 < narrow.step_time_s < wide.step_time_s
    assert wide.params - narrow.params == 32 * 3 * 4096 * (65536 - 1024)


def test_a_batch_that_dp_does_not_divide_is_refused_with_the_reason():
    reason = run(gpt3(1472, 32), kp2=8, pp=8).reason
    assert "23·1" in reason and "global_batch=32" in reason and "46" in reason


@pytest.mark.parametrize("batch", [2**20, 2**30])
def test_millions_of_microbatches(batch):
    knobs = {"kp2": 8, "pp": 4, "vpp": 2}
    assert time_s(gpt3(32, batch), **knobs) == pytest.approx(
        time_s(gpt3(32, 4096), **knobs) * batch / 4096, rel=0.01
    )


def test_an_operation_of_many_seconds():
    job = gpt3(2, 1, hardware__intra_node_gb_per_s=0.001)
    assert 96 * 2.15 < time_s(job, kp2=2) < math.inf


def test_an_uneven_stage_sets_the_pace():
    job = job_of(devices=4, batch=256, model__vocab=128)
    assert time_s(job, pp=4, stages=(6, 12, 7, 7)) == pytest.approx(1.5 * time_s(job, pp=4), rel=0.02)


def test_tensor_parallelism_across_nodes_is_deterministic_and_uses_the_slower_link():
    job = gpt3(24, 8)
    assert run(job, kp2=24) == run(job, kp2=24)
    one_node = gpt3(24, 8, hardware__devices_per_node=24)
    assert run(job, kp2=24).breakdown_s["tensor_comm"] > run(one_node, kp2=24).breakdown_s["tensor_comm"]


def test_a_node_without_nvlink_slows_tensor_parallelism():
    pcie = job_of(hardware__intra_node_topology="pcie", hardware__intra_node_gb_per_s=25.0)
    assert time_s(pcie, kp2=8) > 1.5 * time_s(job_of(), kp2=8)


@pytest.mark.parametrize("gbit", [1.0, 20.0, 400.0])
def test_overlapped_time_lies_between_the_maximum_and_the_sum(gbit):
    def parts(overlap):
        job = job_of(
            devices=32,
            batch=32,
            framework="megatron",
            framework__dp_overlap=overlap,
            hardware__inter_node_gbit_per_device=gbit,
        )
        return run(job, zero=3).breakdown_s

    serial, overlapped = parts(False), parts(True)
    together_s = overlapped["compute"] + overlapped["zero_comm"]
    assert max(serial["compute"], serial["zero_comm"]) <= together_s < serial["compute"] + serial["zero_comm"]


@pytest.mark.parametrize("devices", [1, 2, 4])
def test_less_than_a_node(devices):
    job = job_of(devices=devices)
    assert 0 < time_s(job, kp2=devices) < math.inf and 0 < time_s(job, zero=3) < math.inf


def test_the_fullest_stage_decides_the_memory():
    result = run(job_of(devices=4, batch=1, model__layers=8), pp=4, stages=(1, 2, 2, 3))
    totals = [sum(stage.memory_gib.values()) for stage in result.detail.stages()]
    assert result.peak_memory_gib == pytest.approx(totals[3]) == pytest.approx(max(totals))


def test_a_stage_holds_only_its_own_layers():
    def middle_weights_gib(pp):
        return run(job_of(devices=16), pp=pp).detail.stages()[1].memory_gib["weights"]

    assert middle_weights_gib(4) == pytest.approx(4 * middle_weights_gib(16))
