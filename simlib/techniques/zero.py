"""Data parallelism and ZeRO (arXiv 1910.02054): how the replicas of a parameter share its state.

Stage 0 shards nothing. Stage 1 shards the optimizer, 2 also the gradients, and 3 also the weights.
"""

from functools import lru_cache
from typing import NamedTuple

from simlib.spec.fields import DTYPE_BYTES, Dtype
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.operations import Collective, CollectiveKind, Exchange, Group, Stream
from simlib.techniques.block import Block, Buckets, ModelState
from simlib.workloads.layer import Layers, ParameterGroup


def apply(block: Block, job: Job) -> Block:
    """Give each group of the block's parameters its state under ``parallelism.zero``."""
    layout = job.parallelism
    sharding = Sharding(
        layout.zero,
        job.devices // layout.pp,
        layout.kp2 * (layout.kp1 if layout.split == "CR" else 1),
        layout.ep * layout.etp,
    )
    states = _states(_merged(block.layers), sharding, job.framework, job.train.dtype)
    return Block(block.layers, block.input_bytes, block.in_body, states)


class Sharding(NamedTuple):
    """All that the state reads of a layout. Ranks run kp2 fastest, then kp1, then dp, then pp."""

    zero: int
    stage_devices: int
    dense_stride: int
    """How far apart the ranks lie that hold the same dense weights."""
    expert_stride: int

    def replicas_of(self, group: ParameterGroup) -> Group:
        """Return the ranks that hold the same values of a group of parameters."""
        strides = {"dense": self.dense_stride, "expert": self.expert_stride, "none": self.stage_devices}
        return Group("data", self.stage_devices // strides[group.replicas], strides[group.replicas])


@lru_cache(maxsize=32768)
def _states(
    groups: tuple[ParameterGroup, ...], sharding: Sharding, framework: Framework, dtype: Dtype
) -> tuple[ModelState, ...]:
    return tuple(
        _state(group, sharding.replicas_of(group), sharding.zero, framework, dtype) for group in groups
    )


@lru_cache(maxsize=32768)
def _merged(layers: Layers) -> tuple[ParameterGroup, ...]:
    """Join the groups that are stored alike: a framework keeps each such set in one flat buffer."""
    merged: dict[tuple[str, str, bool], ParameterGroup] = {}
    for group in (group for layer in layers for group in layer.parameters if group.params):
        key = group.replicas, group.dtype, group.trained
        count, sync = (merged[key].params, merged[key].sync) if key in merged else (0, ())
        merged[key] = ParameterGroup(count + group.params, 0, *key, sync + group.sync)
    return tuple(merged.values())


@lru_cache(maxsize=16384)
def _state(
    group: ParameterGroup, replicas: Group, zero: int, framework: Framework, dtype: Dtype
) -> ModelState:
    """Traffic that comes once a step travels in the framework's buckets; other traffic, a block at a time."""
    params, weight_bytes = group.params, DTYPE_BYTES[group.dtype]
    zero = zero if replicas.size > 1 else 0

    def held(stage: int) -> float:
        return params / replicas.size if zero >= stage else params

    def whole(kind: CollectiveKind, element_bytes: float) -> tuple[Exchange]:
        return (Exchange(Collective(kind, params * element_bytes), replicas),)

    if not group.trained:
        return ModelState(group, weight_bytes=params * weight_bytes)
    reduction: CollectiveKind = "reduce_scatter" if zero and framework.zero_scatters else "all_reduce"
    step_reduce = (Buckets(reduction, params, framework.reduce_bytes, replicas),) if zero < 2 else ()
    shares_weights = framework.reuse_fp32_param and dtype != "fp16"
    return ModelState(
        group,
        owned_params=held(1),
        weight_bytes=held(3) * weight_bytes,
        gradient_bytes=held(2) * framework.gradient_bytes,
        optimizer_bytes=held(1) * max(1, framework.optimizer_bytes - shares_weights * weight_bytes),
        # The running block's gradient; under ZeRO-3 also its weights, and the next block's.
        gathered_bytes=params * ((zero >= 2) * framework.pass_reduce_bytes + (zero == 3) * 2 * weight_bytes),
        pass_gather=whole("all_gather", weight_bytes) if zero == 3 else (),
        pass_reduce=whole("reduce_scatter", framework.pass_reduce_bytes) if zero >= 2 else (),
        step_reduce=step_reduce + group.sync,
        update=(Stream(held(1) * framework.time.optimizer_bytes),),
        step_gather=(Buckets("all_gather", params, weight_bytes, replicas),) if zero in (1, 2) else (),
    )
