import random
from dataclasses import replace

import pytest

from simlib import Parallelism
from simlib.compute import kernel_flops
from simlib.spec.operations import Attention
from sweep.study.space import Space
from tests.jobs import assert_floors_hold, changed, job_of, run, time_s
from tests.simlib.workloads.test_transformer import block, flat, traffic

LONG = job_of(devices=32, batch=4, train__seq_len=131072, hardware__inter_node_gbit_per_device=50.0)
PACKED = changed(LONG, train__document_len=4096)
ALGORITHMS = [{"cp_algo": "ring"}, {"cp_algo": "ulysses"}, {"cp_algo": "hybrid", "ulysses_degree": 4}]


def attention_flops(job, **knobs):
    attention, _ = block(job, **knobs)
    return sum(kernel_flops(op) for op in flat(attention.forward) if isinstance(op, Attention))


def test_a_packed_kernel_does_the_work_of_its_documents_one_by_one():
    rng = random.Random(0)
    for _ in range(50):
        length, count = rng.randint(1, 5000), rng.randint(1, 30)
        apart = Attention(count, length, 8, 2, 64, 64, window=rng.choice([None, rng.randint(1, 8000)]))
        packed = apart._replace(batch=1, seq_len=count * length, document_len=length)
        assert kernel_flops(packed) == pytest.approx(kernel_flops(apart))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("window", [None, 1024, 16384])
def test_packing_spares_work_and_no_traffic(algorithm, window):
    whole, packed = (changed(job, model__sliding_window=window) for job in (LONG, PACKED))
    short = changed(whole, train__seq_len=4096)
    assert attention_flops(packed, kp1=16, **algorithm) == pytest.approx(32 * attention_flops(short) / 16)
    layers = [block(job, kp1=16, **algorithm)[0] for job in (whole, packed)]
    assert traffic(layers[0].forward) == traffic(layers[1].forward)


def test_short_documents_expose_a_rings_sends():
    whole, packed = (run(job, kp1=8) for job in (LONG, PACKED))
    assert packed.step_time_s < whole.step_time_s and packed.memory_gib == whole.memory_gib
    whole, packed = (run(job, kp1=16).breakdown_s["context_comm"] for job in (LONG, PACKED))
    assert packed > whole


def test_mfu_counts_only_the_scores_within_documents():
    packed, short = run(PACKED, kp1=8), run(changed(LONG, train__seq_len=4096), kp1=8)
    assert packed.mfu / packed.tokens_per_s == pytest.approx(short.mfu / short.tokens_per_s)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_unfused_attention_and_long_documents_gain_nothing(algorithm):
    whole, packed = (changed(job, framework__flash_attention=False) for job in (LONG, PACKED))
    assert time_s(packed, kp1=8, **algorithm) == time_s(whole, kp1=8, **algorithm)
    plain = run(LONG, kp1=8, **algorithm)
    for length in (131072, 10**6):
        result = run(changed(LONG, train__document_len=length), kp1=8, **algorithm)
        assert (result.step_time_s, result.mfu) == (plain.step_time_s, plain.mfu)


@pytest.mark.parametrize(("degree", "end"), [(1, "ring"), (16, "ulysses")])
def test_ring_and_ulysses_are_the_ends_of_hybrid(degree, end):
    hybrid, plain = run(LONG, kp1=16, cp_algo="hybrid", ulysses_degree=degree), run(LONG, kp1=16, cp_algo=end)
    assert (hybrid.breakdown_s, hybrid.memory_gib) == (plain.breakdown_s, plain.memory_gib)


def test_hybrid_exchanges_heads_between_neighbours_and_keys_across_groups():
    attention, _ = block(LONG, kp1=16, kp2=2, cp_algo="hybrid", ulysses_degree=4)
    assert traffic(attention.forward)[1:-1] == [
        ("all_to_all", 4, 2, 8192 * 3072),
        *[("send_recv", 4, 8, 32768 * 2 * 128)] * 3,
        ("all_to_all", 4, 2, 8192 * 2048),
    ]
    assert time_s(LONG, kp1=32, cp_algo="hybrid") < time_s(LONG, kp1=32)


def test_the_default_degree_fills_a_node_as_far_as_the_heads_allow():
    def degree(job, **knobs):
        result = run(job, cp_algo="hybrid", **knobs)
        assert result.status != "invalid" and not result.unlaunchable
        return result.parallelism.ulysses_degree

    assert (degree(LONG, kp1=32), degree(LONG, kp1=8, kp2=4), degree(LONG, kp1=2, kp2=16)) == (8, 2, 1)
    assert degree(changed(LONG, hardware__devices_per_node=4), kp1=32) == 4
    assert degree(changed(LONG, model__heads=28, model__kv_heads=4, model__head_dim=128), kp1=32) == 4
    assert degree(job_of(framework="megatron", model__kv_heads=2), kp1=16) == 2
    assert run(LONG, kp1=32).parallelism.ulysses_degree is None


def test_a_wrong_degree_is_refused_with_its_mend():
    assert "needs cp_algo=hybrid" in run(LONG, kp1=8, ulysses_degree=2).reason
    reason = run(LONG, kp1=8, cp_algo="hybrid", ulysses_degree=3).reason
    assert "does not divide kp1=8" in reason and "ulysses_degree=2 or 4" in reason
    few_heads = changed(LONG, model__heads=8)
    reason = run(few_heads, kp1=32, cp_algo="hybrid", ulysses_degree=16).reason
    assert "the 8 heads" in reason and "ulysses_degree=8" in reason
    megatron = run(job_of(framework="megatron", devices=32), kp1=32, cp_algo="hybrid", ulysses_degree=16)
    assert "ulysses_degree·kp2 to divide the 8 kv_heads" in megatron.unlaunchable


def test_a_search_offers_hybrid_only_where_it_differs_from_both_ends():
    def offered(kp1, kp2=1, **lists):
        variants = Space(replace(LONG, choices=tuple(lists.items()))).variants(Parallelism(kp1=kp1, kp2=kp2))
        return {(each["cp_algo"], each["ulysses_degree"]) for each in variants}

    ends = {("ring", None), ("ulysses", None)}
    assert offered(8) == offered(4, kp2=8) == ends
    assert offered(16) == ends | {("hybrid", None)}
    assert offered(8, cp_algo=("hybrid",)) == {("hybrid", None)}
    assert offered(8, ulysses_degree=(2, 4)) == {("hybrid", 2), ("hybrid", 4)}
    assert offered(8, cp_algo=("ring", "hybrid"), ulysses_degree=(2,)) == {("ring", None), ("hybrid", 2)}


def test_the_floors_hold_for_packed_hybrid_layouts():
    assert_floors_hold(replace(PACKED, choices=(("cp_algo", ("hybrid",)),)), 20)
