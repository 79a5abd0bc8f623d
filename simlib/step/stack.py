"""A job's blocks, lowered and priced, as the arrays that the compiled loops read."""

from functools import lru_cache
from operator import attrgetter, mul
from typing import NamedTuple

import numpy as np

from simlib.spec.arrays import Floats, Ints
from simlib.spec.job import Job
from simlib.spec.operations import Exchange, Group
from simlib.spec.parallelism import KNOBS, STAGE_KNOBS
from simlib.step.price import Pricer, layer_price_s, layer_work_s, pricer_of
from simlib.step.state import StateCost, state_cost
from simlib.workloads import lower
from simlib.workloads.layer import Block, Lowered

# The columns of ``Stack.sizes``, in bytes. KEPT is what full recomputation leaves.
SAVED, SAVED_SELECTIVE, KEPT, SCRATCH = range(4)
# A block is priced in two loads: what is fixed, and what is routed and so grows with the imbalance.
FIXED, ROUTED = range(2)
MAX_STACKS = 16384


class BlockWeights(NamedTuple):
    params: int
    expert_params: int
    update: tuple[Exchange, ...]
    table_bytes: float


class Stack(NamedTuple):
    """Each kind of block is priced once: the first block, each run of the body, and the last block."""

    pricer: Pricer
    lowered: Lowered
    kinds: Ints
    """The kind of each block, in the model's order."""
    prices_s: Floats
    """[kind, load, pass, part]"""
    sizes: Floats
    """[kind, load, column]"""
    weights: tuple[BlockWeights, ...]
    runs: tuple[int, ...]
    """How many blocks there are of each kind."""
    end_weights: tuple[float, float]
    """The first and the last block's time, in mean body blocks, to the nearest quarter."""


_stacks: dict[tuple[object, ...], Stack] = {}
_layer_knobs_of = attrgetter(*(knob for knob in KNOBS if knob not in STAGE_KNOBS))


def stack_of(job: Job, ends_together: bool) -> Stack:
    """Lower and price a job, unless one that differs only in knobs that layers do not read came before."""
    pricer = pricer_of(job)
    key = pricer, job.model, job.train, ends_together, _layer_knobs_of(job.parallelism)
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
        np.array([_block_prices_s(pricer, block) for block in blocks]),
        np.array([block_sizes(pricer, block, lowered.boundary_bytes) for block in blocks], float),
        tuple(map(_block_weights, blocks)),
        runs,
        (round(4 * first_s / block_s) / 4, round(4 * last_s / block_s) / 4),
    )


@lru_cache(maxsize=256)
def _kinds(counts: tuple[int, ...]) -> Ints:
    return np.repeat(np.arange(len(counts)), counts)


@lru_cache(maxsize=32768)
def _block_prices_s(pricer: Pricer, block: Block) -> Floats:
    prices_s = np.zeros((2, *layer_price_s(pricer, block[0]).shape))
    for layer in block:
        prices_s[ROUTED if layer.routed else FIXED] += layer_price_s(pricer, layer)
    return prices_s


def _block_weights(block: Block) -> BlockWeights:
    return BlockWeights(
        sum(layer.params for layer in block),
        sum(layer.expert_params for layer in block),
        tuple(exchange for layer in block for exchange in layer.update),
        sum(layer.table_bytes for layer in block),
    )


@lru_cache(maxsize=32768)
def block_sizes(pricer: Pricer, block: Block, boundary_bytes: float) -> list[list[float]]:
    """Return [load][column]. Scratch is a maximum over the layers, and so is taken at even load."""
    costs, sizes = pricer.framework.memory, [[0.0] * 4, [0.0] * 4]
    for layer in block:
        load = sizes[ROUTED if layer.routed else FIXED]
        load[SAVED] += costs.saved_factor * layer.saved_bytes
        load[SAVED_SELECTIVE] += costs.saved_factor * (layer.saved_bytes - layer.selective_freed_bytes)
        scratch_bytes = layer.scratch_bytes + costs.weight_buffer_bytes * layer.largest_weight
        sizes[FIXED][SCRATCH] = max(sizes[FIXED][SCRATCH], scratch_bytes)
    sizes[FIXED][KEPT] = min(boundary_bytes, sizes[FIXED][SAVED_SELECTIVE])
    return sizes


def state_of(job: Job, stack: Stack) -> Floats:
    """Return [kind, field of StateCost]."""
    return _state(stack.pricer, stack.weights, replica_groups(job, stack), job.parallelism.zero)


def replica_groups(job: Job, stack: Stack) -> tuple[Group, Group]:
    """Return the ranks that hold the same dense weights, and those that hold the same experts.

    Ranks run kp2 fastest, then kp1, then dp, then pp.
    """
    layout, copies = job.parallelism, stack.lowered.copies.size
    return _replicas(job.devices // layout.pp, layout.kp1 * layout.kp2 // copies, layout.ep * layout.etp)


@lru_cache(maxsize=4096)
def _replicas(stage_devices: int, stride: int, expert_stride: int) -> tuple[Group, Group]:
    dense, expert = (Group("data", stage_devices // apart, apart) for apart in (stride, expert_stride))
    return dense, expert


@lru_cache(maxsize=16384)
def _state(
    pricer: Pricer, weights: tuple[BlockWeights, ...], replicas: tuple[Group, Group], zero: int
) -> Floats:
    dense, expert = replicas
    costs = [
        (
            state_cost(pricer, block.params, dense, zero),
            state_cost(pricer, block.expert_params, expert, zero),
            StateCost(
                step_reduce_s=sum(map(pricer.exchange_s, block.update)), weight_bytes=block.table_bytes
            ),
        )
        for block in weights
    ]
    state: Floats = np.array(costs, float).sum(axis=1)
    return state
