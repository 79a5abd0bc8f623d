"""An order of operations, sorted once so that each comes after all that it waits for."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simlib.pipeline.order import (
    FORWARD,
    FUSED_BACKWARD,
    FUSED_FORWARD,
    KINDS,
    LETTERS,
    WAIT,
    WEIGHT_GRAD,
    Schedule,
)
from simlib.spec.arrays import Ints
from simlib.spec.compiling import compilable, compiled
from simlib.spec.errors import InputError

PENDING = -1
FORWARDS, BACKWARDS, WEIGHTS = range(3)


class DeadlockError(InputError):
    """Operations that wait for each other in a cycle, which the message names."""


class Program(NamedTuple):
    """A step's operations. Entry 0 stands for the start, and every index points backwards."""

    previous: Ints
    """The entry that the same stage ran before."""
    producer: Ints
    """The entry that makes the input."""
    slot: Ints
    """``seat * KINDS + kind``."""
    last: Ints
    """Each stage's last entry."""


@lru_cache(maxsize=128)
def program_of(schedule: Schedule) -> Program:
    """Sort a schedule's operations, one wave across the stages at a time."""
    orders = [schedule.operations(stage) for stage in range(schedule.stages)]
    operations = np.concatenate(orders, dtype=np.int32)
    bounds = np.cumsum([0, *map(len, orders)])
    routes = schedule.routes()
    neighbours = np.full((2, routes.size), PENDING)
    neighbours[FORWARDS, routes[:, 1:]] = routes[:, :-1]
    neighbours[BACKWARDS, routes[:, :-1]] = routes[:, 1:]
    entries, last, cursor, done, made = _sort(operations, bounds, neighbours, schedule.microbatches)
    if (cursor < bounds[1:]).any():
        raise DeadlockError(_describe_cycle(operations, bounds, cursor, neighbours, done, made))
    return Program(entries[0], entries[1], entries[2], last)


@compilable
def _pass_of(kind: int) -> int:
    if kind == WEIGHT_GRAD:
        return WEIGHTS
    return FORWARDS if kind == FORWARD or kind == FUSED_FORWARD else BACKWARDS  # noqa: SIM109


@compilable
def _needs(way: int, seat: int, neighbours: Ints) -> tuple[int, int]:
    """Return the pass and the seat whose result for the same micro-batch a pass needs."""
    if way == WEIGHTS:
        return BACKWARDS, seat
    if way == BACKWARDS and neighbours[way, seat] == PENDING:
        return FORWARDS, seat
    return way, neighbours[way, seat]


@compilable
def _producer(way: int, seat: int, neighbours: Ints, done: Ints, made: Ints) -> int:
    """Return the entry that a seat's next pass needs: 0 for none, PENDING if it is not yet sorted."""
    needed_way, needed_seat = _needs(way, seat, neighbours)
    if needed_seat == PENDING:
        return 0
    microbatch = done[way, seat]
    return (
        made[needed_way, needed_seat, microbatch] if microbatch < done[needed_way, needed_seat] else PENDING
    )


@compiled
def _sort(operations: Ints, bounds: Ints, neighbours: Ints, microbatches: int) -> tuple[Ints, ...]:
    """Advance every stage by one operation a wave, until none can.

    A fused pair becomes three entries: it waits for the backward's input, runs the forward and runs the
    backward, and only then hands on both results.
    """
    stages, seats = len(bounds) - 1, neighbours.shape[1]
    fused = 0
    for operation in operations:
        fused += operation % KINDS == FUSED_FORWARD
    entries = np.zeros((3, 1 + len(operations) + fused), np.uint32)
    done = np.zeros((3, seats), np.int64)
    made = np.empty((3, seats, microbatches), np.int32)
    cursor, last = bounds[:-1].copy(), np.zeros(stages, np.int64)
    count, before = 1, 0
    while count > before:
        before = count
        for stage in range(stages):
            if cursor[stage] == bounds[stage + 1]:
                continue
            kind = operations[cursor[stage]] % KINDS
            way, seat = _pass_of(kind), operations[cursor[stage]] // KINDS * stages + stage
            producer = _producer(way, seat, neighbours, done, made)
            if producer == PENDING:
                continue
            if kind == FUSED_FORWARD:
                other = operations[cursor[stage] + 1] // KINDS * stages + stage
                gradient = _producer(BACKWARDS, other, neighbours, done, made)
                if gradient == PENDING:
                    continue
                entries[0, count], entries[1, count] = last[stage], gradient
                entries[0, count + 1], entries[1, count + 1] = count, producer
                entries[2, count], entries[2, count + 1] = other * KINDS + WAIT, seat * KINDS + kind
                made[way, seat, done[way, seat]] = count + 2
                done[way, seat] += 1
                cursor[stage] += 1
                last[stage], count = count + 1, count + 2
                way, seat, kind, producer = BACKWARDS, other, FUSED_BACKWARD, 0
            entries[0, count], entries[1, count], entries[2, count] = (
                last[stage],
                producer,
                seat * KINDS + kind,
            )
            made[way, seat, done[way, seat]] = count
            done[way, seat] += 1
            cursor[stage] += 1
            last[stage], count = count, count + 1
    return entries, last, cursor, done, made


def _describe_cycle(
    operations: Ints, bounds: Ints, cursor: Ints, neighbours: Ints, done: Ints, made: Ints
) -> str:
    """Follow each stuck stage to the stage that it waits for, until one comes round again."""
    stages = len(cursor)
    waits: dict[int, str] = {}
    stage = int(np.argmax(cursor < bounds[1:]))
    while stage not in waits and cursor[stage] < bounds[stage + 1]:
        for operation in operations[cursor[stage] : cursor[stage] + 2]:  # the second half of a fused pair
            chunk, kind = divmod(int(operation), KINDS)
            way, seat = _pass_of(kind), chunk * stages + stage
            if _producer(way, seat, neighbours, done, made) == PENDING:
                break
        needed_way, needed_seat = _needs(way, seat, neighbours)
        needed_chunk, needed_stage = divmod(int(needed_seat), stages)
        microbatch = done[way, seat]
        waits[stage] = (
            f"{LETTERS[kind]}{chunk}.{microbatch} on stage {stage} waits for "
            f"{LETTERS[needed_way]}{needed_chunk}.{microbatch} on stage {needed_stage}"
        )
        stage = needed_stage
    cycle = list(waits.values())[list(waits).index(stage) if stage in waits else 0 :]
    return f"the order deadlocks (pass, chunk and micro-batch): {'; '.join(cycle)}"
