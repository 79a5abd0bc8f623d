"""A job's blocks, lowered and priced, as the arrays that the compiled loops read."""

from functools import lru_cache
from operator import attrgetter, mul
from typing import NamedTuple

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.job import Job
from simlib.spec.operations import Group
from simlib.step.price import Pricer, layer_price_s, layer_work_s, pricer_for
from simlib.step.state import state_cost
from simlib.workloads import WORKLOADS
from simlib.workloads.layer import Block, Lowered

# The columns of ``Stack.sizes``, in bytes. KEPT is what full recomputation leaves.
SAVED, SAVED_SELECTIVE, KEPT, SCRATCH = range(4)
MAX_STACKS = 16384


class Stack(NamedTuple):
    """Each kind of block is priced once: the first block, each run of the body, and the last block."""

    pricer: Pricer
    lowered: Lowered
    kinds: Ints
    """The kind of each block, in the model's order."""
    prices_s: Floats
    """[kind, pass, part]"""
    sizes: Floats
    """[kind, column]"""
    params: tuple[int, ...]
    runs: tuple[int, ...]
    """How many blocks there are of each kind."""
    end_weights: tuple[float, float]
    """The first and the last block's time, in mean body blocks, to the nearest quarter."""


_stacks: dict[tuple[object, ...], Stack] = {}
_knobs_of = {kind: attrgetter(*workload.KNOBS) for kind, workload in WORKLOADS.items()}


def pricer_of(job: Job) -> Pricer:
    return pricer_for(job.hardware, job.devices, job.framework, job.backend)


def lower(job: Job, ends_together: bool) -> Lowered:
    return WORKLOADS[job.model.kind].lower(job, ends_together)


def stack_of(job: Job, ends_together: bool) -> Stack:
    """Lower and price a job, unless one that differs only in knobs that layers do not read came before."""
    pricer = pricer_of(job)
    key = pricer, job.model, job.train, ends_together, _knobs_of[job.model.kind](job.parallelism)
    stack = _stacks.get(key)
    if stack is None:
        if len(_stacks) == MAX_STACKS:
            _stacks.clear()
        stack = _stacks[key] = _price(pricer, lower(job, ends_together))
    return stack


def _price(pricer: Pricer, lowered: Lowered) -> Stack:
    blocks, runs = zip(*lowered.runs, strict=True)
    first_s, *body_s, last_s = (sum(layer_work_s(pricer, layer) for layer in block) for block in blocks)
    block_s = sum(map(mul, body_s, runs[1:])) / sum(runs[1:-1])
    return Stack(
        pricer,
        lowered,
        _kinds(runs),
        np.array([sum(layer_price_s(pricer, layer) for layer in block) for block in blocks]),
        np.array([block_sizes(pricer, block, lowered.boundary_bytes) for block in blocks]),
        tuple(sum(layer.params for layer in block) for block in blocks),
        runs,
        (round(4 * first_s / block_s) / 4, round(4 * last_s / block_s) / 4),
    )


@lru_cache(maxsize=256)
def _kinds(counts: tuple[int, ...]) -> Ints:
    return np.repeat(np.arange(len(counts)), counts)


@lru_cache(maxsize=32768)
def block_sizes(pricer: Pricer, block: Block, boundary_bytes: float) -> tuple[float, ...]:
    costs = pricer.framework.memory
    saved_bytes = sum(layer.saved_bytes for layer in block)
    freed_bytes = sum(layer.selective_freed_bytes for layer in block)
    return (
        costs.saved_factor * saved_bytes,
        costs.saved_factor * (saved_bytes - freed_bytes),
        min(boundary_bytes, costs.saved_factor * saved_bytes),
        max(layer.scratch_bytes + costs.weight_buffer_bytes * layer.largest_weight for layer in block),
    )


def state_of(job: Job, stack: Stack) -> Floats:
    """Return [kind, field of StateCost]. Ranks run kp2 fastest, then kp1, then dp, then pp."""
    layout = job.parallelism
    return _state(
        stack.pricer, stack.params, stack.lowered.copies.size, layout.kp1 * layout.kp2, job.dp, layout.zero
    )


@lru_cache(maxsize=16384)
def _state(
    pricer: Pricer, params: tuple[int, ...], copies: int, replica_size: int, dp: int, zero: int
) -> Floats:
    replicas = Group("data", copies * dp, replica_size // copies)
    return np.array([state_cost(pricer, count, replicas, zero) for count in params])
