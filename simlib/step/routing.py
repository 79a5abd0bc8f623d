"""Uneven expert load: how much more than the mean each layer's busiest device gets."""

from functools import lru_cache

import numpy as np

from simlib.experts import Slots, contiguous_device_loads, device_loads, imbalance, place
from simlib.spec.arrays import Floats
from simlib.spec.job import Job, Routing
from simlib.spec.result import Placed
from simlib.spec.slots import placement_domains
from simlib.spec.transformer import Transformer

POLICIES = {"contiguous": "contiguous", "eplb": "eplb", "node_local": "default", "global": "default"}


def placed_experts(job: Job) -> Placed:
    assert isinstance(job.model, Transformer)
    return _placed(job.model, job.routing, *_policy(job))


def block_imbalance(job: Job) -> Floats:
    """Return the factor on each block's routed work. Prediction layers, in the last block, take the mean."""
    model = job.model
    return _by_block(model, job.routing, *_policy(job)) if model.experts else _even(model.layers)


def _policy(job: Job) -> tuple[str, Slots]:
    layout = job.parallelism
    return POLICIES[layout.placement], Slots(layout.ep, layout.redundant_experts, *placement_domains(job))


@lru_cache(maxsize=64)
def _even(layers: int) -> Floats:
    return np.ones(layers + 2)


@lru_cache(maxsize=1024)
def _by_block(model: Transformer, routing: Routing, policy: str, slots: Slots) -> Floats:
    by_layer, by_block = _placed(model, routing, policy, slots).imbalance, np.ones(model.layers + 2)
    by_block[np.add(model.moe_positions, 1)], by_block[-1] = by_layer, by_layer.mean()
    return by_block


@lru_cache(maxsize=128)
def _placed(model: Transformer, routing: Routing, policy: str, slots: Slots) -> Placed:
    loads = _loads(routing, model)
    contiguous = contiguous_device_loads(loads, slots.devices)
    placement = place(loads[np.newaxis], slots, policy, seed=routing.seed, quick=True)
    placed = device_loads(loads, placement, slots.devices)
    return Placed(placement, contiguous, placed, np.fmax(imbalance(placed), 1.0), routing.loads is not None)


@lru_cache(maxsize=16)
def _loads(routing: Routing, model: Transformer) -> Floats:
    """Return [layer, expert]: the recorded loads, or else seeded lognormal weights."""
    if routing.loads is not None:
        loads = np.array(routing.loads, float)
        return loads[list(model.moe_positions)] if len(loads) == model.layers else loads
    draws = np.random.default_rng(routing.seed).standard_normal((model.moe_layers, model.experts))
    return np.exp(routing.skew * draws)
