"""One step in full: its bubbles by cause, and every operation with the memory that it leaves."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from simlib.pipeline.order import (
    BACKWARD,
    FORWARD,
    FUSED_BACKWARD,
    FUSED_FORWARD,
    INPUT_GRAD,
    KINDS,
    LETTERS,
    WAIT,
    WEIGHT_GRAD,
)
from simlib.pipeline.timeline import (
    FORWARD_TIME,
    INPUT_GRAD_TIME,
    LINK_TIME,
    WEIGHT_GRAD_TIME,
    Pipeline,
    slot_times,
)
from simlib.spec.arrays import Floats
from simlib.spec.step_record import Event, StepRecord

MOST_EVENTS = 2**15
MEMORY_CHANGE = {FORWARD: 1, FUSED_FORWARD: 1, BACKWARD: -1, FUSED_BACKWARD: -1, WEIGHT_GRAD: -1}


def record_step(
    pipeline: Pipeline, times: Floats, recompute: Floats, saved: Floats, static: Floats
) -> StepRecord:
    """Run one step, and return its end time, bubbles, memory and events for a report.

    Args:
        pipeline: The schedule and its size.
        times: [TIME_ROWS, virtual stage], as ``Pipeline`` describes it.
        recompute: [virtual stage], the part of the input gradient's time that recomputes the forward pass.
        saved: [virtual stage], the memory that one micro-batch keeps for its backward pass.
        static: [stage], the memory held all through the step, in the unit of ``saved``.
    """
    end_time = float(pipeline.finish_times(times).max())
    shown = _short_enough(pipeline)
    return StepRecord(
        end_time=end_time,
        bubbles=_bubbles(pipeline, times, recompute, end_time),
        peak_memory=(static + pipeline.peak_activations(saved)).tolist(),
        static_memory=static.tolist(),
        microbatches=pipeline.schedule.microbatches,
        shown_microbatches=shown.schedule.microbatches,
        events=lambda: _events(shown, times, saved, static),
    )


def _bubbles(pipeline: Pipeline, times: Floats, recompute: Floats, end_time: float) -> dict[str, float]:
    """Return the stages' lost time over their useful work, as SAPP-PPB does, so a bubble can exceed 1.

    ``ideal`` is what the schedule loses on equal virtual stages, ``communication`` what free links would
    save, and ``recomputation`` the work that is repeated. ``imbalance`` is the rest of ``real``.
    """
    free_links = times.copy()
    free_links[LINK_TIME] = 0.0
    useful = free_links.copy()
    useful[INPUT_GRAD_TIME] -= recompute
    work = pipeline.schedule.microbatches * float(useful[FORWARD_TIME : WEIGHT_GRAD_TIME + 1].sum())
    equal = np.repeat(useful.mean(axis=1, keepdims=True), pipeline.virtual_stages, axis=1)

    def bubble(end: float) -> float:
        return pipeline.stages * end / work - 1 if work else 0.0

    real = bubble(end_time)
    causes = {
        "ideal": bubble(float(pipeline.finish_times(equal).max())),
        "communication": real - bubble(float(pipeline.finish_times(free_links).max())),
        "recomputation": pipeline.schedule.microbatches * float(recompute.sum()) / work if work else 0.0,
    }
    return {"real": real, **causes, "imbalance": real - sum(causes.values())}


def _short_enough(pipeline: Pipeline) -> Pipeline:
    """Return the pipeline with fewer rounds of its steady state, if it has too many events to show."""
    schedule, period = pipeline.schedule, 2 * pipeline.stages
    most = (
        max(1, MOST_EVENTS // (3 * pipeline.virtual_stages * period)) * period
        + schedule.microbatches % period
    )
    return (
        pipeline
        if schedule.microbatches <= most
        else Pipeline(replace(schedule, microbatches=most), pipeline.blocking)
    )


def _events(pipeline: Pipeline, times: Floats, saved: Floats, static: Floats) -> list[Event]:
    """Return every pass with its micro-batch, its start and end, and its stage's memory after it."""
    program, virtual_stage_of = pipeline.program, pipeline.virtual_stage_of
    ends = pipeline.end_times(times)
    starts = ends - slot_times(virtual_stage_of, times)[program.slot, 1]
    memory, events = static.tolist(), []
    counters: dict[tuple[int, bool], Iterator[int]] = defaultdict(count)
    pending: dict[int, deque[int]] = defaultdict(deque)
    for slot, start, end in zip(
        program.slot[1:].tolist(), starts[1:].tolist(), ends[1:].tolist(), strict=True
    ):
        stage_chunk, kind = divmod(slot, KINDS)
        if kind >= WAIT:
            continue
        chunk, stage = divmod(stage_chunk, pipeline.stages)
        if kind == WEIGHT_GRAD:
            microbatch = pending[stage_chunk].popleft()
        else:
            microbatch = next(counters[stage_chunk, kind in (FORWARD, FUSED_FORWARD)])
        if kind == INPUT_GRAD:
            pending[stage_chunk].append(microbatch)
        memory[stage] += MEMORY_CHANGE.get(kind, 0) * float(saved[virtual_stage_of[stage_chunk]])
        events.append(Event(stage, LETTERS[kind], chunk, microbatch, start, end, memory[stage]))
    return events
