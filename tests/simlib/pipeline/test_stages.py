import random
from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from simlib.balance.job_layers import layers_of
from simlib.pipeline.stages import balanced_counts, even_counts, levelled_counts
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


@pytest.mark.parametrize("seed", range(4))
def test_unlike_layers_are_levelled_nearly_as_well_as_they_can_be(seed):
    rng, excess = random.Random(seed), []
    for _ in range(25):
        stage_of = rng.choice([(0, 1), (0, 1, 2), (0, 1, 2, 3), (0, 1, 0, 1), (0, 1, 1, 0)])
        layers = [rng.choice((0.25, 0.75, 2.0)) for _ in range(rng.randint(4, 12))]
        weights = [0.25, *layers, rng.choice((0.5, 2.5))]

        def busiest(counts, weights=weights, stage_of=stage_of):
            owners = [stage_of[0], *np.repeat(stage_of, counts), stage_of[-1]]
            return np.bincount(owners, weights).max()

        splits = combinations_with_replacement(range(len(layers) + 1), len(stage_of) - 1)
        valid = [counts for cuts in splits if all((counts := np.diff([0, *cuts, len(layers)]))[1:-1])]
        ours = levelled_counts(weights, stage_of)
        assert sum(ours) == len(layers) and min(ours) >= 0 and all(ours[1:-1])
        assert busiest(ours) <= busiest(balanced_counts(len(layers), stage_of, weights[0], weights[-1]))
        excess.append(busiest(ours) / min(map(busiest, valid)) - 1)
    assert np.mean(excess) < 0.03


def test_balanced_stages_give_long_attention_fewer_layers():
    mixers = ("attention",) * 8 + ("sliding_attention",) * 24
    job = job_of(devices=4, train__seq_len=65536, model__mixers=mixers, model__sliding_window=128)
    even, balanced = (run(job, pp=4, stages=rule) for rule in ("even", "balanced"))
    assert balanced.parallelism.stages[0] < 6 and balanced.step_time_s < 0.7 * even.step_time_s
    assert [group.count for group in layers_of(job).layers.body] == [8, 24]
