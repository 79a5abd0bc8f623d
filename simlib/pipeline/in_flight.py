"""How many micro-batches each chunk holds at the moments when a stage's memory can peak.

That depends on the order alone, not on any time, so a stage's peak is the largest of a few dot products.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simlib.pipeline.order import FORWARD, FUSED_FORWARD, INPUT_GRAD, KINDS, Schedule
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled


class InFlight(NamedTuple):
    """The moments at which some stage's activations can peak, whatever each virtual stage saves."""

    stage: Ints
    """[moment]: the stage whose memory can peak then."""
    counts: Floats
    """[moment, chunk]: the micro-batches in flight on each of that stage's chunks."""


def in_flight_of(schedule: Schedule) -> InFlight:
    """Return the moments at which a schedule's stages can peak, with the micro-batches then in flight.

    The steady state repeats, so only a few rounds of micro-batches are examined. Under 1F1B each stage has
    one such moment, and holds one micro-batch fewer than the stage before it:

    >>> from simlib.pipeline.order import schedule_named
    >>> in_flight_of(schedule_named("1f1b", stages=3, chunks=1, microbatches=8)).counts.tolist()
    [[3.0], [2.0], [1.0]]
    """
    period = 2 * schedule.stages
    examined = min(schedule.microbatches, 2 * period + schedule.microbatches % period)
    in_flight = _in_flight_of_whole_step(replace(schedule, microbatches=examined))
    if schedule.holds_every_microbatch:
        return InFlight(in_flight.stage, in_flight.counts * (schedule.microbatches / examined))
    return in_flight


@lru_cache(maxsize=8192)
def _in_flight_of_whole_step(schedule: Schedule) -> InFlight:
    orders = [schedule.operations(stage) for stage in range(schedule.stages)]
    stage_starts = np.cumsum([0, *map(len, orders)])
    keys = _chunk_keys(schedule.routes().size // schedule.stages)
    return InFlight(*_peak_moments(np.concatenate(orders, dtype=np.int32), stage_starts, keys))


@lru_cache
def _chunk_keys(chunks: int) -> Ints:
    return np.random.default_rng(0).integers(2**62, size=chunks)


@compiled
def _peak_moments(operations: Ints, stage_starts: Ints, keys: Ints) -> tuple[Ints, Floats]:
    """Return the two arrays of ``InFlight``.

    ``operations`` holds all stages' orders end to end, and ``stage_starts`` [stage + 1] says where each
    begins. Memory can peak only between a forward pass and the next pass that frees activations. Such a
    moment is dropped if its counts repeat earlier ones or lie midway between its neighbours', since it then
    cannot be the only peak. Both cases are spotted on a linear hash of the counts: their dot product with
    the random 64-bit ``keys`` [chunk].
    """
    stages = []
    moments = [0][:0]  # typed, for numba and mypy
    hashes, indices = np.empty(len(operations), np.int64), np.empty(len(operations), np.int64)
    for stage in range(len(stage_starts) - 1):
        peaks, state, rising = 0, 0, False
        for index in range(stage_starts[stage], stage_starts[stage + 1]):
            kind, key = operations[index] % KINDS, keys[operations[index] // KINDS]
            if kind == FORWARD or kind == FUSED_FORWARD:  # noqa: SIM109
                state, rising = state + key, True
            elif kind != INPUT_GRAD:
                if rising:
                    hashes[peaks], indices[peaks] = state, index
                    peaks += 1
                state, rising = state - key, False
        first = len(moments)
        seen = np.empty(peaks, np.int64)
        for peak in range(peaks):
            wanted = not (0 < peak < peaks - 1 and _midway(hashes[peak - 1], hashes[peak], hashes[peak + 1]))
            for earlier in range(len(moments) - first):
                wanted = wanted and seen[earlier] != hashes[peak]
            if wanted:
                seen[len(moments) - first] = hashes[peak]
                stages.append(stage)
                moments.append(indices[peak])
    return np.array(stages), _counts_before(operations, np.array(moments), len(keys))


@compiled
def _midway(before: int, here: int, after: int) -> bool:
    return here != before and here - before == after - here


@compiled
def _counts_before(operations: Ints, moments: Ints, chunks: int) -> Floats:
    """Return [moment, chunk]: the micro-batches in flight just before these indices of ``operations``.

    Every stage ends its step with nothing in flight, so one running count serves all the stages.
    """
    counts, now, index = np.empty((len(moments), chunks)), np.zeros(chunks), 0
    for moment in range(len(moments)):
        while index < moments[moment]:
            kind = operations[index] % KINDS
            if kind != INPUT_GRAD:
                now[operations[index] // KINDS] += 1 if kind == FORWARD or kind == FUSED_FORWARD else -1  # noqa: SIM109
            index += 1
        for chunk in range(chunks):
            counts[moment, chunk] = now[chunk]
    return counts


@compiled
def peak_activations(stage: Ints, counts: Floats, virtual_stage_of: Ints, saved: Floats) -> Floats:
    """Return [stage]: the most activation memory that each stage holds at once.

    ``stage`` and ``counts`` are the arrays of ``InFlight``, and ``virtual_stage_of`` is indexed by stage
    chunk. ``saved`` [virtual stage] is the memory that one micro-batch keeps for its backward pass.
    """
    stages = len(virtual_stage_of) // counts.shape[1]
    peaks = np.zeros(stages)
    for moment in range(len(stage)):
        held = 0.0
        for chunk in range(counts.shape[1]):
            held += counts[moment, chunk] * saved[virtual_stage_of[chunk * stages + stage[moment]]]
        peaks[stage[moment]] = max(peaks[stage[moment]], held)
    return peaks
