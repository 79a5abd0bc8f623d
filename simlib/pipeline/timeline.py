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

# The rows of a ``times`` array, whose columns are the cells by position. Any one unit of time will do.
# LINK is from a cell to the next, and must be 0 where ``Pipeline.linked`` is false.
FORWARD_TIME, INPUT_GRAD_TIME, WEIGHT_GRAD_TIME, LINK_TIME = range(4)
TIME_ROWS = 4

EXACT_OPERATIONS = 2**17
EXACT_ROUNDS = 16
MAX_BLOCKING_OPERATIONS = 300_000


class Pipeline:
    """A schedule, ready to be run on any cell times."""

    def __init__(self, schedule: Schedule, blocking: bool = False) -> None:
        self.schedule = schedule
        self.blocking = blocking
        """Whether a send holds both its stages. Otherwise it only delays the receiver."""
        self.stages = schedule.stages
        self.routes = schedule.routes()
        copies, self.virtual_stages = self.routes.shape
        self.microbatches_per_chunk = schedule.microbatches // copies
        """The micro-batches that pass through each seat."""
        self.virtual_stage_of = np.empty(self.routes.size, np.int64)
        """The position of the cell in each seat."""
        self.virtual_stage_of[self.routes] = np.arange(self.virtual_stages)
        self.stage_of: tuple[int, ...] = tuple((self.routes[0] % self.stages).tolist())
        """The stage of each position, in the first copy of the model."""

    @property
    def virtual_stages_by_stage(self) -> Ints:
        """[stage, chunk]: the positions that each stage holds."""
        return self.virtual_stage_of.reshape(-1, self.stages).T

    @property
    def linked(self) -> Floats:
        """1 for each cell whose output goes to another stage, and otherwise 0."""
        return np.append(np.diff(self.stage_of) != 0, False).astype(float)

    @property
    def program(self) -> Program:
        return self._program(self.schedule)[0]

    @property
    def warning(self) -> str | None:
        """Why sends overlap although they were to block."""
        return self._program(self._simulated()[-1])[1] if self.blocking else None

    def _program(self, schedule: Schedule) -> tuple[Program, str | None]:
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
        return in_flight_of(self.schedule)

    def peak_activations(self, saved: Floats) -> Floats:
        """Return each stage's peak, given what a micro-batch leaves in each cell."""
        return peak_activations(*self.in_flight, self.virtual_stage_of, saved)

    def end_times(self, times: Floats) -> Floats:
        """Return when each entry of the whole step's program ends."""
        program = self.program
        return end_times(program.previous, program.producer, program.slot, self.virtual_stage_of, times)

    def finish_times(self, times: Floats) -> Floats:
        """Return when each stage ends its last operation."""
        *shorter, longest = self._simulated()
        finish = self._run(longest, times)
        if shorter:
            gain = finish.max() - self._run(shorter[0], times).max()
            busiest = (
                busy_times(times, self.virtual_stage_of, self.stages, self.microbatches_per_chunk).max()
                / self.schedule.microbatches
            )
            pace = max(busiest, gain / (longest.microbatches - shorter[0].microbatches))
            finish += (self.schedule.microbatches - longest.microbatches) * pace
        return finish

    def _simulated(self) -> list[Schedule]:
        """A step is run in full up to EXACT_OPERATIONS operations, or EXACT_ROUNDS micro-batches a stage.

        A longer one has settled into a steady pace, which two shorter runs measure.
        """
        microbatches, period = self.schedule.microbatches, 2 * self.stages
        if microbatches <= max(EXACT_ROUNDS * self.stages, EXACT_OPERATIONS // (2 * self.virtual_stages)):
            return [self.schedule]
        return [
            replace(self.schedule, microbatches=rounds * period + microbatches % period) for rounds in (3, 7)
        ]

    def _run(self, schedule: Schedule, times: Floats) -> Floats:
        program = self._program(schedule)[0]
        return end_times(program.previous, program.producer, program.slot, self.virtual_stage_of, times)[
            program.last
        ]


@lru_cache(maxsize=16384)
def pipeline_named(
    schedule: str, stages: int, chunks: int, microbatches: int, blocking: bool = False
) -> Pipeline:
    return Pipeline(schedule_named(schedule, stages, chunks, microbatches), blocking)


@compiled
def slot_times(position: Ints, times: Floats) -> Floats:
    """Return [slot, (lag, duration)]: how long an operation's input travels, and how long it runs."""
    slots = np.zeros((len(position) * KINDS, 2))
    for seat in range(len(position)):
        cell, first = position[seat], seat * KINDS
        backward = times[INPUT_GRAD_TIME, cell] + times[WEIGHT_GRAD_TIME, cell]
        for kind in (FORWARD, FUSED_FORWARD):
            slots[first + kind, 0] = times[LINK_TIME, cell - 1] if cell else 0.0
            slots[first + kind, 1] = times[FORWARD_TIME, cell]
        for kind in (BACKWARD, INPUT_GRAD, WAIT):
            slots[first + kind, 0] = times[LINK_TIME, cell] if cell + 1 < times.shape[1] else 0.0
        slots[first + TRANSFER, 1] = times[LINK_TIME, cell]
        slots[first + BACKWARD, 1] = slots[first + FUSED_BACKWARD, 1] = backward
        slots[first + INPUT_GRAD, 1] = times[INPUT_GRAD_TIME, cell]
        slots[first + WEIGHT_GRAD, 1] = times[WEIGHT_GRAD_TIME, cell]
    return slots


@compiled
def end_times(previous: Ints, producer: Ints, slot: Ints, position: Ints, times: Floats) -> Floats:
    """Return when each entry of a program ends: it starts once its stage is free and its input is there."""
    slots = slot_times(position, times)
    end = np.empty(len(slot))
    end[0] = 0.0
    for entry in range(1, len(slot)):
        lag, duration = slots[slot[entry], 0], slots[slot[entry], 1]
        end[entry] = max(end[previous[entry]], end[producer[entry]] + lag) + duration
    return end


@compiled
def busy_times(times: Floats, position: Ints, stages: int, runs: int) -> Floats:
    """Return the least time that each stage works in a step."""
    busy = np.zeros(stages)
    for seat in range(len(position)):
        cell = position[seat]
        work = times[FORWARD_TIME, cell] + times[INPUT_GRAD_TIME, cell] + times[WEIGHT_GRAD_TIME, cell]
        busy[seat % stages] += runs * work
    return busy
