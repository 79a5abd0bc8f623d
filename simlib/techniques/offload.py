"""Offload: the host keeps the optimizer (arXiv 2101.06840), weights (arXiv 2104.07857) or activations."""

from dataclasses import replace
from functools import lru_cache

from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.job import Job
from simlib.spec.offload import parts_of
from simlib.techniques.block import Block, ModelState, OnHost
from simlib.workloads.layer import Layer

MASTER_BYTES = DTYPE_BYTES["fp32"]


def apply(block: Block, job: Job) -> Block:
    """The head's activations stay on the device, since its backward pass follows at once."""
    layout = job.parallelism
    if layout.offload == "none":
        return block
    parts = parts_of(layout.offload)
    layers = tuple(map(_layer, block.layers)) if "activations" in parts and block.in_body else block.layers
    return block._replace(
        layers=layers, states=tuple(_state(each, parts, layout.zero >= 2) for each in block.states)
    )


@lru_cache(maxsize=16384)
def _layer(layer: Layer) -> Layer:
    return replace(layer, saved=(), offloaded=layer.saved) if layer.saved else layer


@lru_cache(maxsize=32768)
def _state(state: ModelState, parts: frozenset[str], reduces_each_pass: bool) -> ModelState:
    """Move parts of a state to the host, and note the copies that this takes.

    An optimizer on the host needs an fp32 gradient there. From ZeRO 2 on, each block's gradient goes there
    after every backward pass, and none stays on the device; otherwise all go once a step. The updated weights
    come back, unless they live on the host too, and are then fetched for every pass.
    """
    weight_bytes, host = DTYPE_BYTES[state.parameters.dtype], OnHost()
    if "optimizer_state" in parts:
        host = OnHost(state.optimizer_bytes, step_copy_bytes=2 * state.optimizer_bytes)
        state = replace(state, optimizer_bytes=0.0)
    elif "optimizer" in parts and state.parameters.trained:
        host = OnHost(
            state.optimizer_bytes + state.owned_params * MASTER_BYTES, update_bytes=state.update_bytes
        )
        if reduces_each_pass:
            host = host._replace(store_bytes=state.gradient_bytes)
            whole_bytes = state.gradient_bytes * state.shards.size
            state = replace(state, gradient_bytes=0.0, gathered_bytes=max(state.gathered_bytes, whole_bytes))
        else:
            host = host._replace(step_copy_bytes=state.gradient_bytes / state.shards.size)
        state = replace(state, optimizer_bytes=0.0)
    if ("optimizer" in parts) != ("weights" in parts):
        host = host._replace(step_copy_bytes=host.step_copy_bytes + state.owned_params * weight_bytes)
    if "weights" in parts:
        host = host._replace(held_bytes=host.held_bytes + state.weight_bytes, fetch_bytes=state.weight_bytes)
        in_use_bytes = (
            0.0 if state.backward_gather else 2 * state.weight_bytes
        )  # this block's, and the next one's
        state = replace(state, weight_bytes=0.0, gathered_bytes=state.gathered_bytes + in_use_bytes)
    return replace(state, on_host=host)
