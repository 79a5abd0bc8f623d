import random
from itertools import product

import pytest

from simlib.pipeline.stages import balanced_counts, even_counts
from tests.jobs import job_of, run


def test_even_stages_differ_by_one_layer_at_most():
    for layers, virtual_stages in product(range(8, 40), range(1, 9)):
        counts = even_counts(layers, virtual_stages)
        assert sum(counts) == layers and max(counts) - min(counts) <= 1 and counts[-1] == min(counts)


@pytest.mark.parametrize("path", [(0, 1, 2), (0, 1, 0, 1), (0, 1, 1, 0)])
def test_no_split_has_a_lighter_busiest_stage(path):
    def busiest(counts):
        loads = [sum(n for n, stage in zip(counts, path, strict=True) if stage == s) for s in range(3)]
        loads[path[0]] += first
        loads[path[-1]] += last
        return max(loads)

    rng = random.Random(0)
    for _ in range(20):
        layers, first, last = rng.randint(2, 8), rng.uniform(0, 1), rng.uniform(0, 4)
        splits = [
            c for c in product(range(layers + 1), repeat=len(path)) if sum(c) == layers and all(c[1:-1])
        ]
        counts = balanced_counts(layers, path, first, last)
        assert counts in splits and busiest(counts) == pytest.approx(min(map(busiest, splits)))


def test_a_heavy_head_gets_fewer_layers_and_the_step_gains():
    job = job_of(devices=8, batch=128)
    even, balanced = (run(job, pp=8, stages=stages) for stages in ("even", "balanced"))
    assert balanced.parallelism.stages[-1] < 4 and balanced.step_time_s < 0.95 * even.step_time_s
    assert run(job, pp=8, stages=balanced.parallelism.stages) == balanced


def test_405b_gives_the_ends_their_own_cells():
    result = run(job_of("llama3_405b", devices=128, batch=16), kp2=8, pp=16, vpp=8, stages="balanced")
    assert result.parallelism.stages == (0, *[1] * 126, 0)
