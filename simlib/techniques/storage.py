"""Where a stack stores the model state otherwise than Megatron does. This changes bytes, and no time."""

from dataclasses import replace
from functools import lru_cache

from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.job import Job
from simlib.spec.replicas import strides_of
from simlib.techniques.block import Block, ModelState

FP32_BYTES, HALF_BYTES = DTYPE_BYTES["fp32"], DTYPE_BYTES["bf16"]


def apply(block: Block, job: Job) -> Block:
    """Return the block with its trained state stored as ``framework.memory`` says."""
    memory, layout, states = job.framework.memory, job.parallelism, block.states
    has_master = job.train.optimizer != "adam_bf16"
    if memory.fp32_gradients and has_master:
        states = tuple(_with_fp32_gradients(each, job.framework.gradient_bytes) for each in states)
    if memory.fp32_shards and has_master and layout.zero == 3:
        states = tuple(map(_with_fp32_shards, states))
    if job.keeps_fp8_weights:
        states = tuple(map(_without_wide_weights, states))
    if memory.bf16_optimizer and layout.zero == 0 and job.train.dtype != "fp16":
        states = tuple(_under_bf16_optimizer(each, strides_of(job).dense_replicas) for each in states)
    if memory.lazy_gradients and layout.pp == job.microbatches == 1:
        states = tuple(map(_with_late_gradients, states))
    return block if states is block.states else block._replace(states=states)


@lru_cache(maxsize=32768)
def _with_fp32_gradients(state: ModelState, gradient_bytes: int) -> ModelState:
    return replace(state, gradient_bytes=state.gradient_bytes * FP32_BYTES / gradient_bytes)


@lru_cache(maxsize=32768)
def _with_fp32_shards(state: ModelState) -> ModelState:
    """The master weights take the place of the 16-bit ones, if both are on the device."""
    master_bytes = state.owned_params * FP32_BYTES
    if not state.weight_bytes or state.optimizer_bytes < master_bytes:
        return state
    return replace(
        state,
        weight_bytes=state.weight_bytes + master_bytes - state.owned_params * HALF_BYTES,
        optimizer_bytes=state.optimizer_bytes - master_bytes,
    )


@lru_cache(maxsize=32768)
def _without_wide_weights(state: ModelState) -> ModelState:
    """The two 8-bit copies of a matrix are together as large as the 16-bit weight that they replace."""
    is_wide = state.parameters.trained and state.parameters.copy_bytes
    return replace(state, weight_bytes=state.weight_bytes - state.parameters.copy_bytes) if is_wide else state


@lru_cache(maxsize=32768)
def _under_bf16_optimizer(state: ModelState, replicas: int) -> ModelState:
    """DeepSpeed's ``BF16_Optimizer`` adds each 16-bit gradient to an fp32 sum, and keeps both.

    Experts have fewer replicas than dense weights, and are taken to stay whole.
    """
    return replace(
        state,
        gradient_bytes=state.gradient_bytes + state.owned_params * FP32_BYTES,
        optimizer_bytes=state.optimizer_bytes / (replicas if state.parameters.replicas == "dense" else 1),
    )


@lru_cache(maxsize=32768)
def _with_late_gradients(state: ModelState) -> ModelState:
    return replace(state, gradient_bytes=0.0, late_gradient_bytes=state.gradient_bytes)
