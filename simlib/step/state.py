"""What a block's parameters cost under each ZeRO stage (arXiv 1910.02054): memory, traffic and the update."""

from functools import lru_cache
from typing import NamedTuple

from simlib.spec.framework import Framework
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


class Traffic(NamedTuple):
    kind: CollectiveKind
    element_bytes: int

    def of(self, params: float, replicas: Group) -> Exchange:
        return Exchange(Collective(self.kind, params * self.element_bytes), replicas)


class StateTraffic(NamedTuple):
    """The collective behind each of ``StateCost``'s times, if there is one."""

    pass_gather: Traffic | None
    pass_reduce: Traffic | None
    step_reduce: Traffic | None
    step_gather: Traffic | None


@lru_cache(maxsize=256)
def state_traffic(framework: Framework, zero: int) -> StateTraffic:
    gather = Traffic("all_gather", WEIGHT_BYTES)
    reduction: CollectiveKind = "reduce_scatter" if zero and framework.zero_scatters else "all_reduce"
    return StateTraffic(
        pass_gather=gather if zero == 3 else None,
        pass_reduce=Traffic("reduce_scatter", framework.pass_reduce_bytes) if zero >= 2 else None,
        step_reduce=Traffic(reduction, framework.reduce_bytes) if zero < 2 else None,
        step_gather=gather if zero in (1, 2) else None,
    )


@lru_cache(maxsize=16384)
def state_cost(pricer: Pricer, params: int, replicas: Group, zero: int) -> StateCost:
    """Price ``params`` parameters of a device, which the ranks of ``replicas`` all hold.

    Traffic that comes once a step travels in the framework's buckets; other traffic, a block at a time.
    """
    if not params:
        return StateCost()
    framework, ranks = pricer.framework, replicas.size
    zero = zero if ranks > 1 else 0

    def traffic_s(traffic: Traffic | None, at_once: int) -> float:
        return params / at_once * pricer.exchange_s(traffic.of(at_once, replicas)) if traffic else 0.0

    def held(stage: int) -> float:
        return params / ranks if zero >= stage else params

    traffic = state_traffic(framework, zero)
    return StateCost(
        pass_gather_s=traffic_s(traffic.pass_gather, params),
        pass_reduce_s=traffic_s(traffic.pass_reduce, params),
        step_reduce_s=traffic_s(traffic.step_reduce, framework.bucket_params),
        step_gather_s=traffic_s(traffic.step_gather, framework.bucket_params),
        optimizer_s=pricer.kernel_s(Stream(held(1) * pricer.costs.optimizer_bytes)),
        weight_bytes=held(3) * WEIGHT_BYTES,
        gradient_bytes=held(2) * framework.gradient_bytes,
        optimizer_bytes=held(1) * pricer.optimizer_bytes,
        # The running block's gradient; under ZeRO-3 also its weights, and the next block's.
        unsharded_bytes=params * ((zero >= 2) * framework.pass_reduce_bytes + (zero == 3) * 2 * WEIGHT_BYTES),
    )
