"""Uneven expert load: how much more than the mean each layer's busiest device gets.

An *imbalance* has two columns. TIME is the mean over micro-batches, since each waits for its own busiest
device. MEMORY is that of a bad micro-batch.
"""

from functools import lru_cache
from math import hypot
from typing import NamedTuple

import numpy as np

from simlib.experts import Slots, place
from simlib.experts.fluctuation import Lasting, lasting_loads, micro_batches, variation
from simlib.experts.score import shares
from simlib.spec.arrays import Floats, Ints
from simlib.spec.job import Job
from simlib.spec.result import Placed
from simlib.spec.routing import MAX_SIGMA, Routing
from simlib.spec.slots import placement_domains
from simlib.spec.transformer import Transformer
from simlib.workloads.split import Split

TIME, MEMORY = range(2)
BAD_DEVIATIONS = 2.0
"""A bad micro-batch lies this many standard deviations above the mean. About one in twenty is worse."""
POLICIES = {"contiguous": "contiguous", "eplb": "eplb", "node_local": "default", "global": "default"}


class _Placing(NamedTuple):
    """All that the lasting loads of the devices depend on."""

    model: Transformer
    routing: Routing
    policy: str
    slots: Slots


def block_imbalance(job: Job) -> Floats:
    """Return [block, (TIME, MEMORY)]. Prediction layers, in the last block, take the mean over the layers."""
    model, routing = job.model, job.routing
    if not model.experts or (not routing.padded and (routing.is_even or job.parallelism.ep == 1)):
        return _even(model.layers)
    return _by_block(_placing(job), _tokens_together(job))


def placed_experts(job: Job) -> Placed:
    """Return a layout's placement, and the devices' mean loads in a micro-batch with and without it."""
    placing, tokens = _placing(job), _tokens_together(job)
    in_order = placing._replace(policy="contiguous", slots=Slots(_contiguous_devices(placing)))
    before, after = (np.sort(_micro_batches(each, tokens)).mean(axis=0) for each in (in_order, placing))
    imbalance = block_imbalance(job)[np.add(placing.model.moe_positions, 1), TIME]
    placement = _placement(placing, _windows(placing.model, placing.routing))
    return Placed(placement, before, after, imbalance, job.routing.loads is not None)


def _contiguous_devices(placing: _Placing) -> int:
    """Without spare slots, the experts may divide only among fewer devices."""
    return next(count for count in range(placing.slots.devices, 0, -1) if placing.model.experts % count == 0)


def _placing(job: Job) -> _Placing:
    layout, model = job.parallelism, job.model
    assert isinstance(model, Transformer)
    slots = Slots(layout.ep, layout.redundant_experts, *placement_domains(job))
    return _Placing(model, job.routing, POLICIES[layout.placement], slots)


def _tokens_together(job: Job) -> int:
    """Return the tokens of one micro-batch that an expert-parallel group routes among its devices."""
    return Split.of(job).residual_tokens * job.parallelism.ep * job.parallelism.etp


@lru_cache(maxsize=64)
def _even(layers: int) -> Floats:
    return np.ones((layers + 2, 2))


@lru_cache(maxsize=4096)
def _by_block(placing: _Placing, tokens: int) -> Floats:
    model, routing = placing.model, placing.routing
    busiest = _micro_batches(placing, tokens).max(axis=2)
    by_layer = np.stack(
        [busiest.mean(axis=0), busiest.mean(axis=0) + BAD_DEVIATIONS * busiest.std(axis=0)], axis=1
    )
    if (
        routing.loads is None
    ):  # which layers are the worse ones is not known, so no stage split may count on it
        by_layer[:] = by_layer.mean(axis=0)
    # A token goes to an expert only once, so a device gets at most all tokens for each of its slots.
    most = placing.slots.devices * min(1.0, placing.slots.per_device(model.experts) / model.top_k)
    capacity = routing.capacity_factor or most
    by_layer = np.maximum(
        1.0, np.full_like(by_layer, capacity) if routing.padded else by_layer.clip(max=min(most, capacity))
    )
    by_block = np.ones((model.layers + 2, 2))
    by_block[np.add(model.moe_positions, 1)], by_block[-1] = by_layer, by_layer.mean(axis=0)
    return by_block


def _micro_batches(placing: _Placing, tokens: int) -> Floats:
    """Return [micro-batch, layer, device]. With one window to go by, the lasting load also drifts."""
    model, routing = placing.model, placing.routing
    if routing.is_even:
        return np.ones((1, model.moe_layers, placing.slots.devices))
    sigma = routing.changing_sigma(model.balancing, model.experts, model.top_k, tokens)
    if placing.policy != "contiguous" and not routing.later_loads:
        sigma = min(MAX_SIGMA, hypot(sigma, routing.spread.drift * variation(_windows(model, routing))))
    return micro_batches(_lasting(placing), sigma, routing.seed)


@lru_cache(maxsize=256)
def _lasting(placing: _Placing) -> Lasting:
    """Of several windows, each half is scored under the placement that the other half gives."""
    windows = _windows(placing.model, placing.routing)
    half = len(windows) // 2
    if half:
        for_early, for_late = _placement(placing, windows[half:]), _placement(placing, windows[:half])
        placements = [for_early] * half + [for_late] * (len(windows) - half)
    else:
        placements = [_placement(placing, windows)]
    return lasting_loads(windows, placements, placing.slots.devices, placing.routing.spread.variance_power)


def _placement(placing: _Placing, windows: Floats) -> Ints:
    """Each device's slots are in ascending order, which keeps a router's groups of experts together."""
    placement = place(windows, placing.slots, placing.policy, seed=placing.routing.seed, quick=True)
    return np.sort(placement.reshape(len(placement), placing.slots.devices, -1)).reshape(len(placement), -1)


@lru_cache(maxsize=16)
def _windows(model: Transformer, routing: Routing) -> Floats:
    """Return [window, MoE layer, expert] as shares: the recorded loads, or else seeded lognormal weights."""
    if routing.loads is not None:
        windows = (np.array(each, float) for each in (routing.loads, *routing.later_loads))
        rows = list(model.moe_positions)
        return shares(np.array([each[rows] if len(each) == model.layers else each for each in windows]))
    sigma = 0.0 if routing.is_even else routing.lasting_sigma(model.balancing, model.experts, model.top_k)
    draws = np.random.default_rng(routing.seed).standard_normal((1, model.moe_layers, model.experts))
    return shares(np.exp(sigma * draws))
