"""Blocking sends, as SAPP-PPB simulates them: a transfer waits for both stages, and then holds both.

Each transfer becomes one more entry of the program, so the same timeline runs it.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simlib.pipeline.order import BACKWARD, FORWARD, INPUT_GRAD, KINDS, TRANSFER, Schedule
from simlib.pipeline.program import Program


class Transfer(NamedTuple):
    """One micro-batch's activations or gradients on their way from one stage to another."""

    sender: int
    receiver: int
    slot: int
    """``stage_chunk * KINDS + TRANSFER``, for the earlier of the two virtual stages that it joins."""
    microbatch: int


Gaps = list[list[Transfer]]
"""A stage's transfers. Gap i holds those just before operation i, and one more gap follows the last."""


@lru_cache(maxsize=16)
def blocking_program_of(schedule: Schedule) -> Program | None:
    """Return a schedule's program with an entry for each blocking transfer, or None if those deadlock."""
    return _sort([order[::-1] for order in blocking_orders(schedule)])


def blocking_orders(schedule: Schedule) -> list[list[Transfer | int]]:
    """Return what each stage does, first to last: its transfers, and the slots of its operations.

    A slot is ``stage_chunk * KINDS + kind``, as in ``Program``. Each transfer appears twice, in its sender's
    list and in its receiver's.
    """
    orders = [schedule.operations(stage).tolist() for stage in range(schedule.stages)]
    gaps = [_place_transfers(schedule, stage, order) for stage, order in enumerate(orders)]
    _agree_on_order(schedule, gaps)
    queues: list[list[Transfer | int]] = []
    for stage, order in enumerate(orders):
        slots = [(code // KINDS * schedule.stages + stage) * KINDS + code % KINDS for code in order]
        steps = [step for gap, slot in zip(gaps[stage], slots, strict=False) for step in (*gap, slot)]
        queues.append([*steps, *gaps[stage][-1]])
    return queues


def _place_transfers(schedule: Schedule, stage: int, order: list[int]) -> Gaps:
    """Put a receive just before its operation, and a send just after or, if put off, first in a later gap."""
    stages, route = schedule.stages, schedule.routes()[0].tolist()
    virtual_stage_of = {stage_chunk: virtual_stage for virtual_stage, stage_chunk in enumerate(route)}
    gaps: Gaps = [[] for _ in range(len(order) + 1)]
    done: Counter[int] = Counter()
    for index, code in enumerate(order):
        chunk, kind = divmod(code, KINDS)
        if kind not in (FORWARD, BACKWARD, INPUT_GRAD):
            continue
        virtual_stage, step = virtual_stage_of[chunk * stages + stage], 1 if kind == FORWARD else -1
        microbatch = done[virtual_stage * step + (step > 0)]
        done[virtual_stage * step + (step > 0)] += 1
        for source, target in ((virtual_stage - step, virtual_stage), (virtual_stage, virtual_stage + step)):
            if (
                not 0 <= min(source, target) < len(route) - 1
                or route[source] % stages == route[target] % stages
            ):
                continue
            slot = route[min(source, target)] * KINDS + TRANSFER
            transfer = Transfer(route[source] % stages, route[target] % stages, slot, microbatch)
            if target == virtual_stage:
                gaps[index].append(transfer)
            elif delay := schedule.send_delay(stage, index, kind, microbatch):
                gaps[min(index + 1 + delay, len(order))].insert(0, transfer)
            else:
                gaps[index + 1].append(transfer)
    return gaps


def _agree_on_order(schedule: Schedule, gaps: list[Gaps]) -> None:
    """Reorder the transfers within each gap, so that no two stages each wait for the other to receive.

    Odd stages receive before they send, and two stages take the transfers between them in the same order.
    """
    places = [{transfer: index for index, gap in enumerate(own) for transfer in gap} for own in gaps]

    def place_on(peer: int, transfer: Transfer) -> tuple[int, int]:
        return places[peer][transfer], gaps[peer][places[peer][transfer]].index(transfer)

    for stage, own in enumerate(gaps):
        turn = len(own) // 2  # the gap between the passes, on a stage that runs every forward first
        all_warm_up = not (schedule.operations(stage)[:turn] % KINDS).any()
        for index, gap in enumerate(own):
            sends = [transfer.sender == stage for transfer in gap]
            peer, *others = {transfer.sender + transfer.receiver - stage for transfer in gap} or {stage}
            if len(gap) == 2 and not (stage % 2 and all_warm_up and index == turn and sends == [True, False]):
                if stage % 2 and sends == [True, False]:
                    gap.reverse()
                if not others and place_on(peer, gap[0]) > place_on(peer, gap[1]):
                    gap.reverse()
            elif sends == [True, True, False] and not others:
                gap[:2] = gap[1::-1]


def _sort(queues: list[list[Transfer | int]]) -> Program | None:
    """Merge the stages' queues, whose next steps are at their ends, or return None on a deadlock.

    A transfer runs once it is the next step of both its sender and its receiver.
    """
    entries, last, count = [(0, 0, 0)], [0] * len(queues), 0
    while len(entries) > count:
        count = len(entries)
        for stage, queue in enumerate(queues):
            if not queue:
                continue
            step = queue[-1]
            if isinstance(step, int):
                entries.append((last[stage], 0, step))
                last[stage] = len(entries) - 1
                queue.pop()
            elif step.sender == stage and queues[step.receiver][-1] == step:
                entries.append((last[stage], last[step.receiver], step.slot))
                last[stage] = last[step.receiver] = len(entries) - 1
                queue.pop()
                queues[step.receiver].pop()
    if any(queues):
        return None
    previous, producer, slot = np.array(entries, np.uint32).T.copy()
    return Program(previous, producer, slot, np.array(last))
