"""What every schedule must do."""

from collections import defaultdict
from itertools import pairwise, product

import numpy as np
import pytest

from simlib.pipeline import timeline
from simlib.pipeline.bound import earliest_finish_times
from simlib.pipeline.order import schedule_named
from simlib.pipeline.program import DeadlockError, program_of
from simlib.pipeline.record import record_step
from simlib.pipeline.timeline import LINK_TIME, TIME_ROWS, pipeline_named
from simlib.spec.rules import schedule_fault
from simlib.spec.schedules import SCHEDULES

every_schedule = pytest.mark.parametrize("name", SCHEDULES)


def sizes(name, stages=(1, 2, 3, 4, 6), microbatches=(1, 2, 3, 4, 6, 8, 9, 12, 14, 31, 36, 50)):
    for p, v, m in product(stages, (1, 2, 3), microbatches):
        if not schedule_fault(name, p, v, m) and not (SCHEDULES[name].whole_rounds and m % p):
            yield p, v, m


def random_step(pipeline, seed=0):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0.1, 3, (TIME_ROWS, pipeline.virtual_stages))
    times[LINK_TIME] *= pipeline.linked
    saved = rng.uniform(0, 5, pipeline.virtual_stages)
    return times, record_step(pipeline, times, 0 * saved, saved, np.zeros(pipeline.stages))


@every_schedule
@pytest.mark.parametrize("blocking", [False, True])
def test_each_pass_runs_once_after_its_input_on_a_free_stage(name, blocking):
    for seed, (p, v, m) in enumerate(sizes(name)):
        pipeline = pipeline_named(name, p, v, m, blocking)
        times, record = random_step(pipeline, seed)
        by_stage_chunk, by_stage = defaultdict(list), defaultdict(list)
        for event in record.events():
            by_stage_chunk[event.chunk * p + event.stage, event.microbatch].append(event)
            by_stage[event.stage].append(event)
        assert len(by_stage_chunk) == pipeline.virtual_stages * m
        assert all("".join(e.letter for e in events) in ("FB", "FIW") for events in by_stage_chunk.values())
        for route, microbatch in product(pipeline.routes, range(pipeline.microbatches_per_chunk)):
            for link, (one, other) in zip(times[LINK_TIME], pairwise(route), strict=False):
                earlier, later = by_stage_chunk[one, microbatch], by_stage_chunk[other, microbatch]
                assert later[0].start >= earlier[0].end + link - 1e-9
                assert earlier[1].start >= later[1].end + link - 1e-9
        for stage, events in by_stage.items():
            assert all(one.end <= other.start + 1e-9 for one, other in pairwise(events))
            assert record.peak_memory[stage] == pytest.approx(max(event.memory for event in events))
        assert record.end_time == max(event.end for event in record.events())
        assert (earliest_finish_times(pipeline, times) <= pipeline.finish_times(times) + 1e-9).all()


@every_schedule
def test_a_long_step_is_extrapolated_closely(name, monkeypatch):
    for seed, size in enumerate(sizes(name, stages=(2, 4), microbatches=(600, 1002))):
        pipeline = pipeline_named(name, *size)
        times, exact = random_step(pipeline, seed)
        with monkeypatch.context() as patch:
            patch.setattr(timeline, "EXACT_OPERATIONS", 0)
            assert pipeline.finish_times(times).max() == pytest.approx(exact.end_time, rel=0.02)


@every_schedule
def test_the_bubbles_add_up_and_equal_stages_have_no_imbalance(name):
    for size in sizes(name, stages=(4,), microbatches=(8, 12)):
        pipeline = pipeline_named(name, *size)
        bubbles = random_step(pipeline)[1].bubbles
        assert sum(bubbles.values()) == pytest.approx(2 * bubbles["real"]) and bubbles["communication"] > 0
        ones = np.ones(pipeline.virtual_stages)
        even = record_step(pipeline, np.outer([1.0, 1, 1, 0], ones), 0 * ones, ones, np.zeros(4)).bubbles
        assert even["real"] == pytest.approx(even["ideal"]) and even["ideal"] > 0


def test_a_deadlock_across_stages_names_its_cycle():
    class TooEager(schedule_named("1f1b", 2, 1, 2).__class__):
        def warm_up(self, stage):
            return stage  # the last stage wants two forwards before the first will run its second

    cycle = "B0.0 on stage 0 waits for B0.0 on stage 1; F0.1 on stage 1 waits for F0.1 on stage 0"
    with pytest.raises(DeadlockError, match=cycle):
        program_of(TooEager(2, 1, 2))
