import numpy as np
import pytest

from simlib.pipeline.timeline import pipeline_named


def uniform(virtual_stages, forward=1.0, input_grad=1.0, weight_grad=1.0, link=0.0):
    return np.outer([forward, input_grad, weight_grad, link], np.ones(virtual_stages))


@pytest.mark.parametrize(
    ("stages", "chunks", "microbatches"), [(1, 1, 5), (8, 1, 1), (4, 1, 9), (4, 3, 8), (8, 2, 2**22)]
)
def test_equal_stages_leave_the_textbook_bubble(stages, chunks, microbatches):
    pipeline = pipeline_named("interleaved" if chunks > 1 else "1f1b", stages, chunks, microbatches)
    end = pipeline.finish_times(uniform(stages * chunks)).max()
    assert end / (3 * chunks * microbatches) - 1 == pytest.approx((stages - 1) / (microbatches * chunks))


def test_1f1b_holds_one_microbatch_fewer_on_each_later_stage():
    assert pipeline_named("1f1b", 4, 1, 1000).peak_activations(np.ones(4)).tolist() == [4, 3, 2, 1]
    assert pipeline_named("1f1b", 4, 1, 2).peak_activations(np.ones(4)).tolist() == [2, 2, 2, 1]
