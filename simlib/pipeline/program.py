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
"""Stands for an entry that is not sorted yet."""
NO_NEIGHBOUR = -1
FORWARDS, BACKWARDS, WEIGHTS = range(3)
"""The three passes. An input gradient counts as the backward pass, since it is what the neighbour needs."""


class DeadlockError(InputError):
    """Operations that wait for each other in a cycle, which the message names."""


class Program(NamedTuple):
    """A step's operations on all stages, as a list of *entries* in which each follows what it waits for.

    Entry 0 stands for the start of the step. A program holds no times, so it is sorted once for a schedule,
    and any set of times then takes one sweep through it.
    """

    previous: Ints
    """[entry]: the entry that the same stage runs just before."""
    producer: Ints
    """[entry]: the entry whose result it needs, or 0 if it needs none."""
    slot: Ints
    """[entry]: ``stage_chunk * KINDS + kind``. Entries with the same slot take the same time."""
    last: Ints
    """[stage]: each stage's last entry."""


@lru_cache(maxsize=128)
def program_of(schedule: Schedule) -> Program:
    """Merge the stages' orders into one program. Raise ``DeadlockError`` if they wait for each other.

    One micro-batch on two stages gives the start, two forward passes and two backward passes:

    >>> from simlib.pipeline.order import schedule_named
    >>> program = program_of(schedule_named("1f1b", stages=2, chunks=1, microbatches=1))
    >>> program.previous.tolist(), program.producer.tolist(), program.last.tolist()
    ([0, 0, 0, 2, 1], [0, 0, 1, 2, 3], [4, 3])
    """
    orders = [schedule.operations(stage) for stage in range(schedule.stages)]
    operations = np.concatenate(orders, dtype=np.int32)
    stage_starts = np.cumsum([0, *map(len, orders)])
    routes = schedule.routes()
    neighbours = np.full((2, routes.size), NO_NEIGHBOUR)
    neighbours[FORWARDS, routes[:, 1:]] = routes[:, :-1]
    neighbours[BACKWARDS, routes[:, :-1]] = routes[:, 1:]
    entries, last, cursor, done, entry_of = _sort(
        operations, stage_starts=stage_starts, neighbours=neighbours, microbatches=schedule.microbatches
    )
    if (cursor < stage_starts[1:]).any():
        raise DeadlockError(
            _describe_cycle(
                operations,
                stage_starts=stage_starts,
                cursor=cursor,
                neighbours=neighbours,
                done=done,
                entry_of=entry_of,
            )
        )
    return Program(previous=entries[0], producer=entries[1], slot=entries[2], last=last)


@compilable
def _pass_of(kind: int) -> int:
    if kind == WEIGHT_GRAD:
        return WEIGHTS
    return FORWARDS if kind == FORWARD or kind == FUSED_FORWARD else BACKWARDS  # noqa: SIM109


@compilable
def _needs(pass_: int, stage_chunk: int, neighbours: Ints) -> tuple[int, int]:
    """Return the pass and the stage chunk whose result for the same micro-batch this pass needs.

    The model's last virtual stage starts its backward pass from its own forward pass. The forward pass of
    the first needs nothing, and gets NO_NEIGHBOUR.
    """
    if pass_ == WEIGHTS:
        return BACKWARDS, stage_chunk
    if pass_ == BACKWARDS and neighbours[pass_, stage_chunk] == NO_NEIGHBOUR:
        return FORWARDS, stage_chunk
    return pass_, neighbours[pass_, stage_chunk]


@compilable
def _producer(pass_: int, stage_chunk: int, neighbours: Ints, done: Ints, entry_of: Ints) -> int:
    """Return the entry that a stage chunk's next such pass needs: 0 for none, or PENDING."""
    needed_pass, needed_stage_chunk = _needs(pass_, stage_chunk, neighbours)
    if needed_stage_chunk == NO_NEIGHBOUR:
        return 0
    microbatch = done[pass_, stage_chunk]
    return (
        entry_of[needed_pass, needed_stage_chunk, microbatch]
        if microbatch < done[needed_pass, needed_stage_chunk]
        else PENDING
    )


@compiled
def _sort(operations: Ints, stage_starts: Ints, neighbours: Ints, microbatches: int) -> tuple[Ints, ...]:
    """Sweep over the stages, giving each its next operation if its input is sorted, until none can go on.

    A fused pair becomes three entries: it waits for the backward's input, runs the forward and runs the
    backward, and only then hands on both results.

    Args:
        operations: All stages' orders, end to end.
        stage_starts: [stage + 1], where each stage's order begins, and then where the last one ends.
        neighbours: [FORWARDS or BACKWARDS, stage chunk], the stage chunk that sends that pass its input.
        microbatches: The most micro-batches that pass through a stage chunk.

    Returns:
        entries: [3, entry], the program's ``previous``, ``producer`` and ``slot``.
        last: [stage], each stage's last entry.
        cursor: [stage], how far into ``operations`` each stage got. It stops short on a deadlock.
        done: [pass, stage chunk], how many micro-batches are sorted.
        entry_of: [pass, stage chunk, micro-batch], the entry after which that result is ready.
    """
    stages, stage_chunks = len(stage_starts) - 1, neighbours.shape[1]
    fused = 0
    for operation in operations:
        fused += operation % KINDS == FUSED_FORWARD
    entries = np.zeros((3, 1 + len(operations) + fused), np.uint32)
    done = np.zeros((3, stage_chunks), np.int64)
    entry_of = np.empty((3, stage_chunks, microbatches), np.int32)
    cursor, last = stage_starts[:-1].copy(), np.zeros(stages, np.int64)
    count, before = 1, 0
    while count > before:
        before = count
        for stage in range(stages):
            if cursor[stage] == stage_starts[stage + 1]:
                continue
            kind = operations[cursor[stage]] % KINDS
            pass_, stage_chunk = _pass_of(kind), operations[cursor[stage]] // KINDS * stages + stage
            producer = _producer(pass_, stage_chunk, neighbours, done, entry_of)
            if producer == PENDING:
                continue
            if kind == FUSED_FORWARD:
                backward_chunk = operations[cursor[stage] + 1] // KINDS * stages + stage
                gradient = _producer(BACKWARDS, backward_chunk, neighbours, done, entry_of)
                if gradient == PENDING:
                    continue
                entries[0, count], entries[1, count] = last[stage], gradient
                entries[0, count + 1], entries[1, count + 1] = count, producer
                entries[2, count], entries[2, count + 1] = (
                    backward_chunk * KINDS + WAIT,
                    stage_chunk * KINDS + kind,
                )
                entry_of[pass_, stage_chunk, done[pass_, stage_chunk]] = count + 2
                done[pass_, stage_chunk] += 1
                cursor[stage] += 1
                last[stage], count = count + 1, count + 2
                pass_, stage_chunk, kind, producer = BACKWARDS, backward_chunk, FUSED_BACKWARD, 0
            entries[0, count], entries[1, count], entries[2, count] = (
                last[stage],
                producer,
                stage_chunk * KINDS + kind,
            )
            entry_of[pass_, stage_chunk, done[pass_, stage_chunk]] = count
            done[pass_, stage_chunk] += 1
            cursor[stage] += 1
            last[stage], count = count, count + 1
    return entries, last, cursor, done, entry_of


def _describe_cycle(
    operations: Ints, *, stage_starts: Ints, cursor: Ints, neighbours: Ints, done: Ints, entry_of: Ints
) -> str:
    """Follow each stuck stage to the stage that it waits for, until one comes round again."""
    stages = len(cursor)
    waits: dict[int, str] = {}
    stage = int(np.argmax(cursor < stage_starts[1:]))
    while stage not in waits and cursor[stage] < stage_starts[stage + 1]:
        for operation in operations[cursor[stage] : cursor[stage] + 2]:  # the second half of a fused pair
            chunk, kind = divmod(int(operation), KINDS)
            pass_, stage_chunk = _pass_of(kind), chunk * stages + stage
            if _producer(pass_, stage_chunk, neighbours, done, entry_of) == PENDING:
                break
        needed_pass, needed_stage_chunk = _needs(pass_, stage_chunk, neighbours)
        needed_chunk, needed_stage = divmod(int(needed_stage_chunk), stages)
        microbatch = done[pass_, stage_chunk]
        waits[stage] = (
            f"{LETTERS[kind]}{chunk}.{microbatch} on stage {stage} waits for "
            f"{LETTERS[needed_pass]}{needed_chunk}.{microbatch} on stage {needed_stage}"
        )
        stage = needed_stage
    cycle = list(waits.values())[list(waits).index(stage) if stage in waits else 0 :]
    return f"the order deadlocks (pass, chunk and micro-batch): {'; '.join(cycle)}"
