"""Pricing: the compute model times a layer's kernels, and the backend its collectives."""

from functools import lru_cache
from math import log2

import numpy as np

from simlib.compute import kernel_time_s
from simlib.network import backend_for
from simlib.network.topology import span
from simlib.spec.arrays import Floats
from simlib.spec.compiling import compilable
from simlib.spec.fields import DTYPE_BYTES, Dtype
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec, Job
from simlib.spec.operations import Attention, Exchange, Gemm, Kernel, Operation, Overlap
from simlib.workloads.layer import Layer

# A layer's price is [pass, part], in seconds. ISSUE is the host's time, which runs beside the others.
FORWARD, INPUT_GRAD, WEIGHT_GRAD, SELECTIVE = range(4)
KERNELS, TENSOR, CONTEXT, EMBEDDING, EXPERT, ISSUE = range(6)
PART_OF_GROUP = {"tensor": TENSOR, "context": CONTEXT, "embedding": EMBEDDING, "expert": EXPERT}


@compilable
def exposed_s(traffic_s: float, cover_s: float, exposed_share: float) -> float:
    """Return the time that traffic adds to the work which it runs beside.

    The two compete for the device, so together they take the longer one's time and a share of the
    shorter one's: never less than the maximum, nor more than the sum.

    >>> exposed_s(3.0, 2.0, 0.25)
    1.5
    """
    return traffic_s - (1 - exposed_share) * min(traffic_s, cover_s)


class Pricer:
    """Times operations on one cluster, under one framework."""

    def __init__(
        self, dtype: Dtype, hardware: Hardware, devices: int, framework: Framework, backend: BackendSpec
    ) -> None:
        self.hardware, self.framework, self.costs = hardware, framework, framework.time
        shares_weights = framework.reuse_fp32_param and dtype != "fp16"
        self.optimizer_bytes = max(1, framework.optimizer_bytes - shares_weights * DTYPE_BYTES["bf16"])
        self.backend = backend_for(backend, hardware, devices)
        fusion = self.costs.compiled_pointwise_share if framework.compiled else 1.0
        chip = hardware.training
        self.gemm_slowdown = self.costs.gemm_slowdown * chip.gemm_slowdown
        legacy = chip.legacy_attention_slowdown if framework.legacy_attention else 1.0
        self.attention_slowdown = self.costs.attention_slowdown * chip.attention_slowdown * legacy
        self.stream_slowdown = self.costs.pointwise_slowdown * chip.pointwise_slowdown * fusion
        self.stream_launch_share = fusion
        self.data_share = self.costs.overlap_exposed_share if framework.dp_overlap else 1.0
        self.zero_share = self.costs.overlap_exposed_share if framework.zero_prefetch else self.data_share
        self.gather_share = self.data_share if framework.gather_overlap else 1.0
        self.expert_share = self.costs.overlap_exposed_share if framework.ep_overlap else 1.0

    def kernel_s(self, kernel: Kernel) -> float:
        time_s = kernel_time_s(kernel, self.hardware)
        if isinstance(kernel, Gemm):
            return (
                time_s
                * self.gemm_slowdown
                * (self.hardware.training.fp8_slowdown if kernel.dtype == "fp8" else 1)
            )
        return time_s * (self.attention_slowdown if isinstance(kernel, Attention) else self.stream_slowdown)

    def exchange_s(self, exchange: Exchange) -> float:
        """In training, a collective waits for its last member, and shares the links with other traffic."""
        collective, group = exchange
        costs = self.costs
        nodes = span(group, self.hardware.devices_per_supernode, self.backend.devices).domains
        overhead = costs.layer_network_overhead if nodes > 1 else costs.layer_comm_overhead
        overhead = overhead if group.name in PART_OF_GROUP else costs.data_comm_overhead
        wait_us = costs.collective_wait_us * (group.size > 1) + costs.network_wait_us * log2(nodes)
        return self.backend.time_s(collective, group) * (1 + overhead) + wait_us * 1e-6

    def pass_s(self, operations: tuple[Operation, ...]) -> list[float]:
        """Return the time of operations that run in turn, by part."""
        parts_s = [0.0] * (ISSUE + 1)
        for operation in operations:
            if isinstance(operation, Overlap):
                self._add(parts_s, *operation)
            elif isinstance(operation, Exchange):
                self._add(parts_s, (), (operation,))
            else:
                self._add(parts_s, (operation,), ())
        return parts_s

    def _add(
        self,
        parts_s: list[float],
        kernels: tuple[Kernel, ...],
        exchanges: tuple[Exchange, ...],
        pipelined: bool = False,
        repeats: int = 1,
        abreast: bool = False,
        background_s: float = 0.0,
    ) -> None:
        costs = self.costs
        kernels_s = launches = 0.0
        for kernel in kernels:
            kernels_s += self.kernel_s(kernel)
            launches += (
                1 if isinstance(kernel, Gemm | Attention) else kernel.launches * self.stream_launch_share
            )
        parts_s[KERNELS] += repeats * kernels_s
        issue_us = launches * costs.host_kernel_us + len(exchanges) * costs.host_collective_us
        parts_s[ISSUE] += repeats * issue_us * 1e-6
        if exchanges or background_s:
            share = costs.pipelined_exposed_share if pipelined else costs.overlap_exposed_share
            traffic_s = max(background_s, (max if abreast else sum)(map(self.exchange_s, exchanges)))
            part = PART_OF_GROUP[exchanges[0].group.name] if exchanges else EMBEDDING
            parts_s[part] += repeats * exposed_s(traffic_s, kernels_s, share)


_pricer = lru_cache(maxsize=256)(Pricer)


def pricer_of(job: Job) -> Pricer:
    return _pricer(job.train.dtype, job.hardware, job.devices, job.framework, job.backend)


@lru_cache(maxsize=32768)
def layer_price_s(pricer: Pricer, layer: Layer) -> Floats:
    passes = (layer.forward, layer.input_grad, layer.weight_grad, layer.selective)
    return np.array([pricer.pass_s(operations) for operations in passes])


@lru_cache(maxsize=32768)
def layer_work_s(pricer: Pricer, layer: Layer) -> float:
    """Return the device time of a layer's three passes, at even load and with the most overlap allowed."""
    parts_s = [sum(part) for part in zip(*layer_price_s(pricer, layer).tolist()[:SELECTIVE], strict=True)]
    return float(sum(parts_s[:EXPERT]) + pricer.expert_share * parts_s[EXPERT])
