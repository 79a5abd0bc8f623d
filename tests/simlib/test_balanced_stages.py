import pytest

import simlib
import sweep
from tests.brute_force import EXHAUSTIVE
from tests.jobs import changed, job_of, random_layouts

PIPELINED = (("pp", (2, 4, 8)), ("stages", ("even",)))


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "llama3_8b"},
        {"model": "gpt3_175b", "framework": "megatron_legacy", "model__layers": 24},
        {"model": "deepseek_v3", "model__layers": 13, "model__mtp_layers": 1},
        {"model": "qwen3_next", "model__layers": 16},
    ],
    ids=lambda changes: changes["model"],
)
def test_balanced_stages_are_never_slower_than_even_ones(changes):
    job = job_of(**changes, choices=PIPELINED)
    for layout in random_layouts(job, 60):
        even, levelled, balanced = (
            simlib.simulate(job.with_layout(layout.but(stages=rule)))
            for rule in ("even", "levelled", "balanced")
        )
        assert balanced.step_time_s == min(even.step_time_s, levelled.step_time_s), layout
        assert simlib.simulate(job.with_layout(balanced.parallelism)).step_time_s == balanced.step_time_s


def test_a_search_for_balanced_stages_covers_both_splits():
    job = job_of(devices=4, batch=16, model__layers=8, choices=(("pp", (4,)),))
    balanced = changed(job, choices=(*job.choices, ("stages", ("balanced",))))
    assert sweep.search(balanced, EXHAUSTIVE).best == sweep.search(job, EXHAUSTIVE).best
