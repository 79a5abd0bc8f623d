"""Data parallelism and ZeRO (arXiv 1910.02054): how the replicas of a parameter share its state.

Stage 0 shards nothing. Stage 1 shards the optimizer, 2 also the gradients, and 3 also the weights. Under
hybrid sharding only groups of neighbouring replicas do that, and the groups all-reduce once a step.
"""

from dataclasses import replace
from functools import lru_cache

from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import Collective, CollectiveKind, Exchange, Group
from simlib.spec.replicas import Strides, strides_of
from simlib.techniques.block import Block, Buckets, ModelState
from simlib.workloads.layer import Layers, ParameterGroup


def apply(block: Block, job: Job) -> Block:
    """Give each group of the block's parameters its state under ``parallelism.zero`` and ``shard_group``."""
    layout, groups = job.parallelism, _merged(block.layers)
    # A bf16 weight can be half of its master weight only while that stays on the device.
    shares_weights = (
        job.framework.reuse_fp32_param and job.train.dtype != "fp16" and "optimizer" not in layout.offload
    )
    states = _states(groups, strides_of(job), layout.zero, layout.shard_group, job.framework, shares_weights)
    return Block(block.layers, block.input_bytes, block.in_body, states)


@lru_cache(maxsize=32768)
def _merged(layers: Layers) -> tuple[ParameterGroup, ...]:
    """Join the groups that are stored alike: a framework keeps each such set in one flat buffer."""
    merged: dict[tuple[str, str, bool], ParameterGroup] = {}
    for group in (group for layer in layers for group in layer.parameters if group.params):
        key = group.replicas, group.dtype, group.trained
        so_far = merged.get(key) or ParameterGroup(0)
        merged[key] = ParameterGroup(
            so_far.params + group.params,
            0,
            *key,
            so_far.sync + group.sync,
            so_far.copy_bytes + group.copy_bytes,
        )
    return tuple(merged.values())


@lru_cache(maxsize=32768)
def _states(
    groups: tuple[ParameterGroup, ...],
    strides: Strides,
    zero: int,
    shard_group: int | None,
    framework: Framework,
    shares_weights: bool,
) -> tuple[ModelState, ...]:
    copies, states = strides.dense_replicas // shard_group if shard_group else 1, []
    for group in groups:
        stride = strides.stage_devices if group.replicas == "none" else getattr(strides, group.replicas)
        replicas = Group("data", strides.stage_devices // stride, stride)
        shards = Group("data", max(1, replicas.size // copies) if zero else 1, stride)
        states.append(
            _state(group, replicas, shards, zero if shards.size > 1 else 0, framework, shares_weights)
        )
    return tuple(states)


@lru_cache(maxsize=16384)
def _state(
    group: ParameterGroup,
    replicas: Group,
    shards: Group,
    zero: int,
    framework: Framework,
    shares_weights: bool,
) -> ModelState:
    """Traffic that comes once a step travels in the framework's buckets; other traffic, a block at a time."""
    params, weight_bytes = group.params, DTYPE_BYTES[group.dtype]
    sent_bytes = min(weight_bytes, DTYPE_BYTES["bf16"])

    regathers = zero == 3 or (zero == 2 and framework.reshard_after_backward)

    def held(stage: int) -> float:
        return params / shards.size if zero >= stage else params

    def whole(kind: CollectiveKind, element_bytes: float) -> tuple[Exchange]:
        return (Exchange(Collective(kind, params * element_bytes), shards),)

    # Under ZeRO 3 the running block and the next have whole weights, and the GEMMs' copies are made afresh.
    weights = ModelState(
        group,
        shards,
        weight_bytes=held(3) * weight_bytes + (zero < 3) * group.copy_bytes,
        gathered_bytes=(zero == 3) * (2 * params * sent_bytes + group.copy_bytes),
        forward_gather=whole("all_gather", sent_bytes) if regathers else (),
        backward_gather=whole("all_gather", sent_bytes) if zero == 3 else (),
    )
    if not group.trained:
        return weights
    return replace(
        weights,
        owned_params=held(1),
        gradient_bytes=held(2) * framework.gradient_bytes,
        optimizer_bytes=held(1) * max(1, framework.optimizer_bytes - shares_weights * weight_bytes),
        gathered_bytes=weights.gathered_bytes + (zero >= 2) * params * framework.pass_reduce_bytes,
        pass_reduce=whole("reduce_scatter", framework.pass_reduce_bytes) if zero >= 2 else (),
        step_reduce=_step_reduce(params, replicas, shards, zero, framework) + group.sync,
        update_bytes=held(1) * framework.time.optimizer_bytes,
        step_gather=(Buckets("all_gather", params, weight_bytes, shards),) if zero and not regathers else (),
    )


def _step_reduce(
    params: float, replicas: Group, shards: Group, zero: int, framework: Framework
) -> tuple[Buckets, ...]:
    """Return the gradient sync that is left for the end of the step."""
    if zero == 0 or (zero == 1 and not framework.zero_scatters):
        return (Buckets("all_reduce", params, framework.reduce_bytes, replicas),)
    element_bytes = framework.reduce_bytes if zero == 1 else framework.pass_reduce_bytes
    copies = Group("data", replicas.size // shards.size, shards.stride * shards.size)
    within = Buckets("reduce_scatter", params, element_bytes, shards)
    across = Buckets("all_reduce", params / shards.size, element_bytes, copies)
    return (within,) * (zero == 1) + (across,) * (copies.size > 1)
