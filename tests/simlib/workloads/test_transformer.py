import pytest

from simlib import Parallelism
from simlib.compute import kernel_flops
from simlib.spec.operations import Exchange, Overlap
from simlib.workloads import lower
from tests.jobs import job_of, random_layouts


def block(job, **knobs):
    (layers,) = lower(job.with_layout(Parallelism.filled(**knobs)), True).body
    return layers


def flat(operations):
    for operation in operations:
        if isinstance(operation, Overlap):
            yield from (operation.kernels + operation.exchanges) * operation.repeats
        else:
            yield operation


def traffic(operations):
    """List (kind, group size, stride, elements)."""
    exchanges = (op for op in flat(operations) if isinstance(op, Exchange))
    return [(c.kind, group.size, group.stride, c.size_bytes / 2) for c, group in exchanges]


@pytest.mark.parametrize("sequence_parallel", [False, True])
def test_saved_activations_match_korthikanti(sequence_parallel):
    s, h, a, t = 2048, 12288, 96, 8  # arXiv 2205.05198, equations 2 and 4
    layers = block(
        job_of("gpt3_175b", framework="megatron_legacy"), kp2=t, sequence_parallel=sequence_parallel
    )
    per_element = (34 / t if sequence_parallel else 10 + 24 / t) + 5 * a * s / (h * t)
    assert sum(layer.saved_bytes for layer in layers) == s * h * per_element


def test_megatron_all_reduces_once_in_each_pass_of_a_layer():
    for layer in block(job_of(), kp2=4, sequence_parallel=False):
        assert traffic(layer.forward) == traffic(layer.input_grad) == [("all_reduce", 4, 1, 8192 * 4096)]


def test_the_cr_split_follows_mindspeeds_2d_steps():
    tokens, k, n, x, y = 8192, 4096, 14336, 4, 2
    _, mlp = block(job_of(), split="CR", kp1=y, kp2=x)
    assert [step for step in traffic(mlp.forward) if step[0] != "all_reduce"] == [
        ("all_gather", x, 1, tokens * k / y),
        ("reduce_scatter", y, x, tokens * 2 * n / x),
        ("all_gather", y, x, tokens * n / x),
        ("reduce_scatter", x, 1, tokens * k / y),
    ]
    assert mlp.params == 3 * k * n / (x * y) + k


def test_context_parallelism_moves_keys_round_a_ring_or_heads_by_all_to_all():
    ring, _ = block(job_of(), kp1=4)
    ulysses, _ = block(job_of(), kp1=4, cp_algo="ulysses")
    assert traffic(ring.forward) == [("send_recv", 4, 1, 2048 * 2 * 1024)] * 3
    assert traffic(ulysses.forward) == [("all_to_all", 4, 1, 2048 * 6144), ("all_to_all", 4, 1, 2048 * 4096)]


def test_every_split_does_the_same_work_in_all():
    def flops(**knobs):
        kernels = (
            op
            for layer in block(job, **knobs)
            for op in flat(layer.forward + layer.input_grad + layer.weight_grad)
        )
        return sum(kernel_flops(op) for op in kernels if not isinstance(op, Exchange))

    job = job_of("llama2_7b", devices=32)
    for layout in random_layouts(job, 60):
        share = layout.micro_batch / (layout.kp1 * layout.kp2)
        assert flops(**vars(layout)) == pytest.approx(flops() * share, rel=1e-3), layout
