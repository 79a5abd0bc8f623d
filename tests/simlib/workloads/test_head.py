import pytest

from simlib.compute import kernel_flops
from simlib.spec.operations import Gemm
from simlib.workloads import lower
from tests.jobs import assert_floors_hold, changed, job_of, random_layouts, run
from tests.simlib.workloads.test_transformer import flat

WHOLE = job_of(framework="megatron")
CHUNKED = changed(WHOLE, framework__chunked_loss=True)


def head(job):
    (layer,) = lower(job, True).last
    return layer


def gemms(operations):
    return [op for op in flat(operations) if isinstance(op, Gemm)]


def test_a_chunked_loss_holds_one_chunk_of_logits_and_saves_none():
    whole, chunked = head(WHOLE), head(CHUNKED)
    assert gemms(chunked.forward) == 32 * [Gemm(256, 128256, 4096)]
    assert gemms(chunked.weight_grad) == 32 * [Gemm(4096, 128256, 256)]
    logits_bytes = 4 * 8192 * 128256  # the softmax, in fp32
    assert whole.saved_bytes - chunked.saved_bytes == logits_bytes
    assert chunked.scratch_bytes == pytest.approx((logits_bytes + whole.loss_bytes) / 32)
    assert chunked.parameters == whole.parameters


@pytest.mark.parametrize("overlap", [False, True])
def test_each_pass_does_the_same_products_in_chunks(overlap):
    base = job_of(framework__tp_overlap=overlap)
    for layout in random_layouts(base, 20):
        job = base.with_layout(layout)
        layers = head(job), head(changed(job, framework__chunked_loss=True))
        for name in ("forward", "input_grad", "weight_grad"):
            whole, chunked = (sum(map(kernel_flops, gemms(getattr(layer, name)))) for layer in layers)
            assert chunked == pytest.approx(whole), layout


def test_chunks_trade_a_little_time_for_memory_and_leave_the_counted_work_alone():
    whole, chunked = run(WHOLE, zero=1), run(CHUNKED, zero=1)
    # The logits' 6 bytes go, but for one chunk. The head's weight gradient takes the place of about one.
    assert chunked.peak_memory_gib < whole.peak_memory_gib - 4.5 * 8192 * 128256 / 2**30
    assert whole.step_time_s < chunked.step_time_s < 1.05 * whole.step_time_s
    assert chunked.mfu * chunked.step_time_s == pytest.approx(whole.mfu * whole.step_time_s)
    assert_floors_hold(CHUNKED, 10)
