"""Pricing: a block's operations and tensors become times and sizes, at even expert load.

Each array here has two *loads*. The FIXED load is the same on every device. The ROUTED load is the experts'
work on tokens, which grows with the busiest device's share of them.
"""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from simlib.spec.arrays import Floats
from simlib.spec.operations import Exchange, Stream
from simlib.step.cost import COLUMN, COLUMNS, BlockCost
from simlib.step.pricer import PART, PARTS, Pricer, exposed_s
from simlib.step.workspace import scratch_bytes_of, write_workspaces
from simlib.techniques.block import Block, Buckets, ModelState
from simlib.workloads.layer import Layer, Layers

FIXED, ROUTED = LOADS = range(2)


class Passes(NamedTuple):
    """A value for each of a layer's lists of operations."""

    forward: Any
    input_grad: Any
    weight_grad: Any
    recompute: Any


PASSES = len(Passes._fields)
PASS = Passes(*range(PASSES))
"""Each pass's index in an array."""
_operations_of = attrgetter(*Passes._fields)


Prices = tuple[Floats, Floats]
"""Some blocks' times, as [block, load, PASS, PART], and the rest of their records, as [block, load, COLUMN].

It is a plain tuple since numba takes those fastest.
"""


def prices_of(pricer: Pricer, blocks: list[Block], as_lowered: tuple[Layers, ...], alone: bool) -> Prices:
    """Price blocks, given the layers that each had before any technique changed it.

    ``alone`` says that they make up the only stage.
    """
    layers, states = zip(*[(block.layers, block.states) for block in blocks], strict=True)
    passes_s, activations = layer_prices(pricer, layers, as_lowered)
    records = activations + state_records(pricer, states)
    write_workspaces(records, blocks, pricer.framework.memory, alone)
    return passes_s, records


@lru_cache(maxsize=16384)
def layer_prices(pricer: Pricer, blocks: tuple[Layers, ...], as_lowered: tuple[Layers, ...]) -> Prices:
    """Price the layers of some blocks, without their model state."""
    records = [_activations(pricer, *pair) for pair in zip(blocks, as_lowered, strict=True)]
    return np.array([_passes_s(pricer, layers) for layers in blocks]), np.array(records)


@lru_cache(maxsize=16384)
def state_records(pricer: Pricer, blocks: tuple[tuple[ModelState, ...], ...]) -> Floats:
    """Return [block, load, COLUMN]: what the model state of some blocks adds to their records."""
    return np.array([_model_state(pricer, states) for states in blocks])


@lru_cache(maxsize=32768)
def layer_passes_s(pricer: Pricer, layer: Layer) -> Floats:
    """Return [PASS, PART]."""
    return np.array([pricer.pass_s(operations) for operations in _operations_of(layer)])


class Needs(NamedTuple):
    """What one layer needs for one micro-batch, at even load."""

    work_s: float
    """The device's time in all passes, before ``ep_overlap`` hides any of it."""
    saved_bytes: float
    scratch_bytes: float
    compute_s: float
    all_to_all_s: float
    """This and ``compute_s`` are parts of ``work_s``."""


@lru_cache(maxsize=32768)
def needs_of(pricer: Pricer, layer: Layer) -> Needs:
    parts_s, memory = layer_passes_s(pricer, layer).sum(axis=0).tolist(), pricer.framework.memory
    return Needs(
        sum(parts_s[: PART.issue_s]),
        layer.saved_bytes * memory.activation_correction,
        scratch_bytes_of(layer) * memory.workspace_correction,
        parts_s[PART.compute_s],
        parts_s[PART.expert_comm_s],
    )


@lru_cache(maxsize=32768)
def _passes_s(pricer: Pricer, layers: Layers) -> Floats:
    """Return [load, PASS, PART]."""
    passes_s = np.zeros((len(LOADS), PASSES, PARTS))
    for layer in layers:
        passes_s[ROUTED if layer.routed else FIXED] += layer_passes_s(pricer, layer)
    return passes_s


def _activations(pricer: Pricer, layers: Layers, as_lowered: Layers) -> Floats:
    """Return [load, COLUMN]. What a technique does not keep comes back while the backward pass runs."""
    record, dropped_bytes, scratch_bytes = np.zeros((len(LOADS), COLUMNS)), [0.0, 0.0], 0.0
    for layer in as_lowered:
        dropped_bytes[ROUTED if layer.routed else FIXED] += needs_of(pricer, layer).saved_bytes
    for layer in layers:
        load, needs = ROUTED if layer.routed else FIXED, needs_of(pricer, layer)
        record[load, COLUMN.saved_bytes] += needs.saved_bytes
        dropped_bytes[load] -= needs.saved_bytes
        scratch_bytes = max(scratch_bytes, needs.scratch_bytes)
    record[FIXED, COLUMN.workspace_bytes] = max(0.0, dropped_bytes[FIXED]) + scratch_bytes
    record[ROUTED, COLUMN.workspace_bytes] = max(0.0, dropped_bytes[ROUTED])
    for layer in (layer for layer in layers if layer.offloaded):
        size_bytes = float(sum(tensor.size_bytes for tensor in layer.offloaded))  # it may pass int64
        copy_s = size_bytes / pricer.copy_bytes_per_s
        record[ROUTED if layer.routed else FIXED] += BlockCost(
            forward_copy_s=copy_s,
            backward_copy_s=copy_s,
            host_saved_bytes=size_bytes,
            workspace_bytes=size_bytes,  # a neighbouring block's, which are on their way
        )
    return record


@lru_cache(maxsize=32768)
def _model_state(pricer: Pricer, states: tuple[ModelState, ...]) -> Floats:
    """Return [load, COLUMN]."""
    record = np.zeros((len(LOADS), COLUMNS))
    for state in states:
        record[FIXED] += np.array(_state_cost(pricer, state), float)
    return record


def _state_cost(pricer: Pricer, state: ModelState) -> BlockCost:
    host, (update_s, offload_s) = state.on_host, _update_s(pricer, state)
    return BlockCost(
        forward_gather_s=_traffic_s(pricer, state.forward_gather),
        backward_gather_s=_traffic_s(pricer, state.backward_gather),
        pass_reduce_s=_traffic_s(pricer, state.pass_reduce),
        forward_copy_s=host.fetch_bytes / pricer.copy_bytes_per_s,
        backward_copy_s=(host.fetch_bytes + host.store_bytes) / pricer.copy_bytes_per_s,
        step_reduce_s=_traffic_s(pricer, state.step_reduce),
        step_gather_s=_traffic_s(pricer, state.step_gather),
        optimizer_s=update_s + offload_s,
        update_offload_s=offload_s,
        owned_params=state.owned_params,
        weight_bytes=state.weight_bytes,
        gradient_bytes=state.gradient_bytes,
        optimizer_bytes=state.optimizer_bytes,
        late_gradient_bytes=state.late_gradient_bytes,
        host_state_bytes=host.held_bytes,
        workspace_bytes=state.gathered_bytes,
    )


def _update_s(pricer: Pricer, state: ModelState) -> tuple[float, float]:
    """Return the update's time on the device, and what offload adds to that. A host is never the faster."""
    stream_s = pricer.kernel_s(Stream(state.update_bytes)) if state.update_bytes else 0.0
    shared_s = sum(map(pricer.kernel_s, state.shared_update)) / state.shards.size
    host_s = state.on_host.update_bytes * pricer.costs.host_update_slowdown / pricer.host_bytes_per_s
    copies_s = exposed_s(
        state.on_host.step_copy_bytes / pricer.copy_bytes_per_s, host_s, pricer.offload_share
    )
    return stream_s + shared_s + _traffic_s(pricer, state.update_traffic), max(
        0.0, host_s - stream_s
    ) + copies_s


def _traffic_s(pricer: Pricer, traffic: Iterable[Buckets | Exchange]) -> float:
    """A block pays for its share of the framework's buckets."""
    time_s = 0.0
    for each in traffic:
        if isinstance(each, Buckets):
            bucket_params = pricer.framework.bucket_params_of(each.group.size)
            time_s += each.params / bucket_params * pricer.exchange_s(each.bucket(bucket_params))
        else:
            time_s += pricer.exchange_s(each)
    return time_s
