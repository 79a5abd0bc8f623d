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
    """One row for each moment worth checking."""

    stage: Ints
    counts: Floats
    """[row, chunk]: micro-batches between their forward and the end of their backward."""


def in_flight_of(schedule: Schedule) -> InFlight:
    """Return the moments of a schedule. Its steady state repeats, so a few rounds show them all."""
    period = 2 * schedule.stages
    shown = min(schedule.microbatches, 2 * period + schedule.microbatches % period)
    live = _live_in_full(replace(schedule, microbatches=shown))
    if schedule.holds_every_microbatch:
        return InFlight(live.stage, live.counts * (schedule.microbatches / shown))
    return live


@lru_cache(maxsize=8192)
def _live_in_full(schedule: Schedule) -> InFlight:
    orders = [schedule.operations(stage) for stage in range(schedule.stages)]
    bounds = np.cumsum([0, *map(len, orders)])
    keys = _chunk_keys(schedule.routes().size // schedule.stages)
    return InFlight(*_corners(np.concatenate(orders, dtype=np.int32), bounds, keys))


@lru_cache
def _chunk_keys(chunks: int) -> Ints:
    return np.random.default_rng(0).integers(2**62, size=chunks)


@compiled
def _corners(operations: Ints, bounds: Ints, keys: Ints) -> tuple[Ints, Floats]:
    """Return the counts after each last forward of a run, less those that cannot be the only peak.

    Those are repeats, and points midway between their neighbours. Both are spotted on a linear hash
    of the counts, which is their dot product with random 64-bit ``keys``.
    """
    stages = []
    moments = [0][:0]  # typed, for numba and mypy
    hashes, places = np.empty(len(operations), np.int64), np.empty(len(operations), np.int64)
    for stage in range(len(bounds) - 1):
        peaks, state, rising = 0, 0, False
        for place in range(bounds[stage], bounds[stage + 1]):
            kind, key = operations[place] % KINDS, keys[operations[place] // KINDS]
            if kind == FORWARD or kind == FUSED_FORWARD:  # noqa: SIM109
                state, rising = state + key, True
            elif kind != INPUT_GRAD:
                if rising:
                    hashes[peaks], places[peaks] = state, place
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
                moments.append(places[peak])
    return np.array(stages), _counts_before(operations, np.array(moments), len(keys))


@compiled
def _midway(before: int, here: int, after: int) -> bool:
    return here != before and here - before == after - here


@compiled
def _counts_before(operations: Ints, moments: Ints, chunks: int) -> Floats:
    """Every stage ends with nothing live, so one running count serves them all."""
    counts, now, place = np.empty((len(moments), chunks)), np.zeros(chunks), 0
    for row in range(len(moments)):
        while place < moments[row]:
            kind = operations[place] % KINDS
            if kind != INPUT_GRAD:
                now[operations[place] // KINDS] += 1 if kind == FORWARD or kind == FUSED_FORWARD else -1  # noqa: SIM109
            place += 1
        for chunk in range(chunks):
            counts[row, chunk] = now[chunk]
    return counts


@compiled
def peak_activations(stage: Ints, counts: Floats, position: Ints, saved: Floats) -> Floats:
    """Return each stage's peak, where a micro-batch leaves ``saved[position[seat]]`` in a seat."""
    stages = len(position) // counts.shape[1]
    peaks = np.zeros(stages)
    for row in range(len(stage)):
        held = 0.0
        for chunk in range(counts.shape[1]):
            held += counts[row, chunk] * saved[position[chunk * stages + stage[row]]]
        peaks[stage[row]] = max(peaks[stage[row]], held)
    return peaks
