"""Hybrid sharding, the optimizers, and the copies that fp8 keeps."""

import pytest

from simlib.spec.fields import GIB
from tests.jobs import changed, job_of, run

JOB = job_of(hardware="h100", devices=64, train__seq_len=2048, hardware__inter_node_gbit_per_device=25.0)


@pytest.mark.parametrize("zero", [1, 2, 3])
def test_a_shard_group_holds_what_a_cluster_of_its_size_would(zero):
    assert run(JOB, zero=zero, shard_group=8).memory_gib == run(changed(JOB, devices=8), zero=zero).memory_gib


def test_a_shard_group_keeps_the_passes_traffic_in_a_node_and_syncs_across_nodes_once():
    job = changed(JOB, train__global_batch=512)
    flat, hybrid = run(job, zero=3), run(job, zero=3, shard_group=8)
    alone = run(changed(job, devices=8, train__global_batch=64), zero=3)
    assert hybrid.breakdown_s["zero_comm"] == pytest.approx(alone.breakdown_s["zero_comm"])
    assert hybrid.breakdown_s["gradient_sync"] > 0 == flat.breakdown_s["gradient_sync"]
    assert hybrid.step_time_s < flat.step_time_s


def test_the_largest_group_is_flat_sharding_and_the_smallest_is_none():
    assert run(JOB, zero=3, shard_group=64).step_time_s == run(JOB, zero=3).step_time_s
    assert run(JOB, zero=3, shard_group=1).step_time_s == run(JOB, zero=0).step_time_s


def test_each_copy_of_the_state_holds_every_expert():
    job = job_of("mixtral_8x7b", devices=32, routing__skew=0.0)
    assert (
        run(job, ep=8, zero=3, shard_group=16).memory_gib
        == run(changed(job, devices=16), ep=8, zero=3).memory_gib
    )
    assert "shard_group=8" in run(job, ep=8, zero=3, shard_group=4).reason
    assert "needs zero" in run(job, shard_group=4).reason


@pytest.mark.parametrize(("optimizer", "state_bytes"), [("adam", 12), ("adam_bf16", 4), ("adam_8bit", 6)])
def test_an_optimizers_bytes_for_each_parameter(optimizer, state_bytes):
    result = run(changed(JOB, train__optimizer=optimizer), zero=1)
    assert result.memory_gib["optimizer"] == pytest.approx(state_bytes * result.params / 64 / GIB)


def test_muon_keeps_one_moment_for_the_matrices_and_its_ranks_share_their_orthogonalisation():
    job = changed(JOB, devices=8, train__optimizer="muon")
    whole, sharded, adam = run(job), run(job, zero=1), run(changed(job, train__optimizer="adam"))
    tables = 2 * job.model.vocab * job.model.hidden
    assert whole.memory_gib["optimizer"] == pytest.approx((8 * whole.params + 4 * tables) / GIB, rel=0.001)
    least_flops = 5 * 4 * job.model.hidden * (whole.params - tables)
    assert whole.breakdown_s["optimizer"] > least_flops / 989e12 + adam.breakdown_s["optimizer"]
    assert 1 < 8 * sharded.breakdown_s["optimizer"] / whole.breakdown_s["optimizer"] < 2
    assert "muon" in run(job, offload="optimizer").reason


@pytest.mark.parametrize(("keeps", "hidden_inputs"), [((), 1), (("attention_output",), 3)])
def test_fp8_saves_inputs_in_8_bits_and_keeps_two_more_copies_of_each_matrix(keeps, hidden_inputs):
    job = changed(JOB, framework__memory__keeps=keeps)
    fp8 = changed(job, train__dtype="fp8")
    wide, narrow, model = run(job, zero=1), run(fp8, zero=1), JOB.model
    matrices = wide.params - 2 * model.vocab * model.hidden
    assert narrow.memory_gib["weights"] - wide.memory_gib["weights"] == pytest.approx(
        2 * matrices / GIB, rel=0.001
    )
    # Three inputs shrink by a byte an element. The fourth, attention's output, is also kept in 16 bits,
    # so it costs a byte, unless the stack had a copy of it anyway, which then shrinks too.
    saved_bytes = model.layers * 2048 * (hidden_inputs * model.hidden + model.ffn_hidden)
    assert wide.memory_gib["activations"] - narrow.memory_gib["activations"] == pytest.approx(
        saved_bytes / GIB
    )
    assert run(fp8, zero=3).memory_gib["weights"] == run(JOB, zero=3).memory_gib["weights"]


def test_megatron_keeps_fp8_matrices_without_their_16_bit_copy_if_its_optimizer_is_sharded():
    wide = job_of(hardware="h100", framework="megatron")
    fp8 = changed(wide, train__dtype="fp8")
    assert run(fp8, zero=1).memory_gib["weights"] == pytest.approx(run(wide, zero=1).memory_gib["weights"])
    assert run(fp8).memory_gib["weights"] > 1.8 * run(wide).memory_gib["weights"]
