"""The timeline: every schedule's step is the longest path through its operations."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from simlib.pipeline.blocking import blocking_program_of
from simlib.pipeline.in_flight import InFlight, in_flight_of, peak_activations
from simlib.pipeline.order import (
    BACKWARD,
    FORWARD,
    FUSED_BACKWARD,
    FUSED_FORWARD,
    INPUT_GRAD,
    KINDS,
    TRANSFER,
    WAIT,
    WEIGHT_GRAD,
    Schedule,
    schedule_named,
)
from simlib.pipeline.program import Program, program_of
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled

# The rows of a ``times`` array, which ``Pipeline`` describes.
FORWARD_TIME, INPUT_GRAD_TIME, WEIGHT_GRAD_TIME, LINK_TIME = range(4)
TIME_ROWS = 4

EXACT_OPERATIONS = 2**17
EXACT_ROUNDS = 16
MAX_BLOCKING_OPERATIONS = 300_000


class Pipeline:
    """A schedule, ready to be timed for any costs of its virtual stages.

    Its methods take ``times`` [TIME_ROWS, virtual stage], in any one unit. The rows are the time of one
    micro-batch's forward pass, of its input gradient with any recomputation, of its weight gradient, and of
    the send to the next virtual stage. The last must be 0 wherever ``linked`` is.

    Here a micro-batch costs each of two stages 3, so four of them and a bubble of one more take 15:

    >>> pipeline = pipeline_named("1f1b", stages=2, chunks=1, microbatches=4)
    >>> times = np.array([[1.0, 1.0], [1.0, 1.0], [1.0, 1.0], [0.0, 0.0]])
    >>> pipeline.finish_times(times).tolist()
    [15.0, 13.0]
    >>> pipeline.peak_activations(saved=np.array([10.0, 10.0])).tolist()
    [20.0, 10.0]
    """

    def __init__(self, schedule: Schedule, blocking: bool = False) -> None:
        self.schedule = schedule
        self.blocking = blocking
        """Whether a send holds both its stages. Otherwise it only delays the receiver."""
        self.stages = schedule.stages
        self.routes = schedule.routes()
        """[copy of the model, virtual stage]: the stage chunk that runs it."""
        copies, self.virtual_stages = self.routes.shape
        self.microbatches_per_chunk = schedule.microbatches // copies
        """The number of micro-batches that pass through each stage chunk."""
        self.virtual_stage_of = np.empty(self.routes.size, np.int64)
        """[stage chunk]: the virtual stage that runs there."""
        self.virtual_stage_of[self.routes] = np.arange(self.virtual_stages)
        self.stage_of: tuple[int, ...] = tuple((self.routes[0] % self.stages).tolist())
        """[virtual stage]: the stage that runs it, in the first copy of the model."""

    @property
    def virtual_stages_by_stage(self) -> Ints:
        """[stage, chunk]: the virtual stages that each stage holds."""
        return self.virtual_stage_of.reshape(-1, self.stages).T

    @property
    def linked(self) -> Floats:
        """[virtual stage]: 1 where the output goes to another stage, and otherwise 0."""
        return np.append(np.diff(self.stage_of) != 0, False).astype(float)

    @property
    def program(self) -> Program:
        """The whole step's operations, sorted so that each follows what it waits for."""
        return self._program(self.schedule)[0]

    @property
    def warning(self) -> str | None:
        """The reason why sends overlap although they were asked to block, or None."""
        return self._program(self._schedules_to_run()[-1])[1] if self.blocking else None

    def _program(self, schedule: Schedule) -> tuple[Program, str | None]:
        """Return a schedule's program, and a warning if it had to overlap sends that were to block."""
        overlapped = program_of(schedule)
        if not self.blocking:
            return overlapped, None
        if schedule.microbatches < schedule.stages:
            cause = "fewer micro-batches than stages"
        elif len(overlapped.slot) > MAX_BLOCKING_OPERATIONS:
            cause = f"over {MAX_BLOCKING_OPERATIONS} operations"
        elif (overlapped.slot % KINDS == WAIT).any():
            cause = "a schedule that fuses passes"
        elif program := blocking_program_of(schedule):
            return program, None
        else:
            cause = "an order in which they deadlock"
        return overlapped, f"blocking sends are not defined for {cause}, so this answer overlaps them"

    @cached_property
    def in_flight(self) -> InFlight:
        """The micro-batches in flight at each moment when a stage's memory can peak."""
        return in_flight_of(self.schedule)

    def peak_activations(self, saved: Floats) -> Floats:
        """Return [stage]: the peak, where each micro-batch in flight keeps ``saved`` [virtual stage]."""
        return peak_activations(*self.in_flight, self.virtual_stage_of, saved)

    def end_times(self, times: Floats) -> Floats:
        """Return [entry]: when each entry of ``program`` ends. This runs the whole step, however long."""
        return self._end_times(self.program, times)

    def finish_times(self, times: Floats) -> Floats:
        """Return [stage]: when each stage ends its last operation.

        A very long step is not run in full. It settles into a steady time per micro-batch, which is measured
        between two shorter runs and added for each remaining micro-batch.
        """
        *shorter, longest = self._schedules_to_run()
        finish = self._run(longest, times)
        if shorter:
            gain = finish.max() - self._run(shorter[0], times).max()
            busy = busy_times(times, self.virtual_stage_of, self.stages, self.microbatches_per_chunk)
            busiest = busy.max() / self.schedule.microbatches
            pace = max(busiest, gain / (longest.microbatches - shorter[0].microbatches))
            finish += (self.schedule.microbatches - longest.microbatches) * pace
        return finish

    def _schedules_to_run(self) -> list[Schedule]:
        """Return the schedule itself, or two shorter ones if it is too long to run in full.

        It is run in full up to EXACT_OPERATIONS operations, or EXACT_ROUNDS micro-batches for each stage.
        """
        microbatches, period = self.schedule.microbatches, 2 * self.stages
        if microbatches <= max(EXACT_ROUNDS * self.stages, EXACT_OPERATIONS // (2 * self.virtual_stages)):
            return [self.schedule]
        return [
            replace(self.schedule, microbatches=rounds * period + microbatches % period) for rounds in (3, 7)
        ]

    def _run(self, schedule: Schedule, times: Floats) -> Floats:
        program = self._program(schedule)[0]
        return self._end_times(program, times)[program.last]

    def _end_times(self, program: Program, times: Floats) -> Floats:
        return end_times(
            previous=program.previous,
            producer=program.producer,
            slot=program.slot,
            virtual_stage_of=self.virtual_stage_of,
            times=times,
        )


@lru_cache(maxsize=16384)
def pipeline_named(
    schedule: str, stages: int, chunks: int, microbatches: int, blocking: bool = False
) -> Pipeline:
    """Return the pipeline of a named schedule. Callers share it, and so must not change its arrays."""
    return Pipeline(schedule_named(schedule, stages, chunks, microbatches), blocking)


@compiled
def slot_times(virtual_stage_of: Ints, times: Floats) -> Floats:
    """Return [slot, (lag, duration)]: how long an operation's input travels, and how long it then runs.

    A slot is ``stage_chunk * KINDS + kind``. ``virtual_stage_of`` and ``times`` are as in ``Pipeline``.
    """
    slots = np.zeros((len(virtual_stage_of) * KINDS, 2))
    for stage_chunk in range(len(virtual_stage_of)):
        virtual_stage, first = virtual_stage_of[stage_chunk], stage_chunk * KINDS
        backward = times[INPUT_GRAD_TIME, virtual_stage] + times[WEIGHT_GRAD_TIME, virtual_stage]
        for kind in (FORWARD, FUSED_FORWARD):
            slots[first + kind, 0] = times[LINK_TIME, virtual_stage - 1] if virtual_stage else 0.0
            slots[first + kind, 1] = times[FORWARD_TIME, virtual_stage]
        for kind in (BACKWARD, INPUT_GRAD, WAIT):
            slots[first + kind, 0] = (
                times[LINK_TIME, virtual_stage] if virtual_stage + 1 < times.shape[1] else 0.0
            )
        slots[first + TRANSFER, 1] = times[LINK_TIME, virtual_stage]
        slots[first + BACKWARD, 1] = slots[first + FUSED_BACKWARD, 1] = backward
        slots[first + INPUT_GRAD, 1] = times[INPUT_GRAD_TIME, virtual_stage]
        slots[first + WEIGHT_GRAD, 1] = times[WEIGHT_GRAD_TIME, virtual_stage]
    return slots


@compiled
def end_times(previous: Ints, producer: Ints, slot: Ints, virtual_stage_of: Ints, times: Floats) -> Floats:
    """Return [entry]: when each entry of a program ends.

    An entry starts once its stage is free and its input has arrived. ``previous``, ``producer`` and ``slot``
    are the arrays of ``Program``, and ``virtual_stage_of`` and ``times`` are as in ``Pipeline``.
    """
    slots = slot_times(virtual_stage_of, times)
    end = np.empty(len(slot))
    end[0] = 0.0
    for entry in range(1, len(slot)):
        lag, duration = slots[slot[entry], 0], slots[slot[entry], 1]
        end[entry] = max(end[previous[entry]], end[producer[entry]] + lag) + duration
    return end


@compiled
def busy_times(times: Floats, virtual_stage_of: Ints, stages: int, microbatches_per_chunk: int) -> Floats:
    """Return [stage]: the time that each stage spends on its passes in a step, without any waiting."""
    busy = np.zeros(stages)
    for stage_chunk in range(len(virtual_stage_of)):
        virtual_stage = virtual_stage_of[stage_chunk]
        work = times[FORWARD_TIME, virtual_stage] + times[INPUT_GRAD_TIME, virtual_stage]
        work += times[WEIGHT_GRAD_TIME, virtual_stage]
        busy[stage_chunk % stages] += microbatches_per_chunk * work
    return busy
