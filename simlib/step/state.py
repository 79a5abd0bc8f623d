"""What a block's parameters cost under each ZeRO stage (arXiv 1910.02054): memory, traffic and the update."""

from functools import lru_cache
from typing import NamedTuple

from simlib.spec.operations import Collective, CollectiveKind, Exchange, Group, Stream
from simlib.step.price import Pricer

WEIGHT_BYTES = 2


class StateCost(NamedTuple):
    """All of these add up over blocks."""

    pass_gather_s: float = 0.0
    """Gathering the weights, before every pass."""
    pass_reduce_s: float = 0.0
    """Reducing the gradients, after every backward pass."""
    step_reduce_s: float = 0.0
    step_gather_s: float = 0.0
    optimizer_s: float = 0.0
    weight_bytes: float = 0.0
    gradient_bytes: float = 0.0
    optimizer_bytes: float = 0.0
    unsharded_bytes: float = 0.0
    """Whole copies of sharded state while the block runs."""


@lru_cache(maxsize=16384)
def state_cost(pricer: Pricer, params: int, replicas: Group, zero: int) -> StateCost:
    """Price ``params`` parameters of a device, which the ranks of ``replicas`` all hold.

    Traffic that comes once a step travels in the framework's buckets; other traffic, a block at a time.
    """
    if not params:
        return StateCost()
    framework, ranks = pricer.framework, replicas.size
    zero = zero if ranks > 1 else 0

    def traffic_s(kind: CollectiveKind, element_bytes: int, at_once: int) -> float:
        return (
            params
            / at_once
            * pricer.exchange_s(Exchange(Collective(kind, at_once * element_bytes), replicas))
        )

    def held(stage: int) -> float:
        return params / ranks if zero >= stage else params

    bucket, reduce_bytes = framework.bucket_params, framework.reduce_bytes
    return StateCost(
        pass_gather_s=traffic_s("all_gather", WEIGHT_BYTES, params) if zero == 3 else 0.0,
        pass_reduce_s=traffic_s("reduce_scatter", framework.pass_reduce_bytes, params) if zero >= 2 else 0.0,
        step_reduce_s=traffic_s(
            "reduce_scatter" if zero and framework.zero_scatters else "all_reduce", reduce_bytes, bucket
        )
        if zero < 2
        else 0.0,
        step_gather_s=traffic_s("all_gather", WEIGHT_BYTES, bucket) if zero in (1, 2) else 0.0,
        optimizer_s=pricer.kernel_s(Stream(held(1) * framework.time.optimizer_bytes)),
        weight_bytes=held(3) * WEIGHT_BYTES,
        gradient_bytes=held(2) * framework.gradient_bytes,
        optimizer_bytes=held(1) * framework.optimizer_bytes,
        # The running block's gradient; under ZeRO-3 also its weights, and the next block's.
        unsharded_bytes=params * ((zero >= 2) * framework.pass_reduce_bytes + (zero == 3) * 2 * WEIGHT_BYTES),
    )
