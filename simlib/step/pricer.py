"""The time of operations: the compute model times the kernels, and the backend the collectives."""

from functools import lru_cache
from math import log, log2, sqrt
from typing import Any, NamedTuple

from simlib.compute import kernel_time_s
from simlib.network import backend_for
from simlib.network.topology import span
from simlib.spec.compiling import compilable
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec, Job
from simlib.spec.operations import Attention, Exchange, Gemm, Kernel, Operation, Overlap
from simlib.spec.racks import racked_hardware

MAX_REMEMBERED = 2**14


class PassTime(NamedTuple):
    """One pass's time by cause. Traffic counts only as far as kernels do not hide it."""

    compute_s: Any
    tensor_comm_s: Any
    context_comm_s: Any
    embedding_comm_s: Any
    expert_comm_s: Any
    issue_s: Any
    """The host's time to issue the operations. It runs beside the others, which add up to the device's."""


PARTS = len(PassTime._fields)
PART = PassTime(*range(PARTS))
"""Each field's index in a row."""
PART_OF_GROUP = {
    "tensor": PART.tensor_comm_s,
    "context": PART.context_comm_s,
    "embedding": PART.embedding_comm_s,
    "expert": PART.expert_comm_s,
}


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

    def __init__(self, hardware: Hardware, devices: int, framework: Framework, backend: BackendSpec) -> None:
        self.hardware, self.framework, self.costs = hardware, framework, framework.time
        self.backend = backend_for(backend, hardware, devices)
        fusion = self.costs.compiled_pointwise_share if framework.compiled else 1.0
        chip = hardware.training
        # The slowest of n normally spread devices lies about sqrt(2 ln n) standard deviations out.
        slowest = 1 + self.costs.straggler_share * sqrt(2 * log(devices))
        self.gemm_slowdown = self.costs.gemm_slowdown * chip.gemm_slowdown * slowest
        legacy = chip.legacy_attention_slowdown if framework.legacy_attention else 1.0
        self.attention_slowdown = self.costs.attention_slowdown * chip.attention_slowdown * legacy * slowest
        self.stream_slowdown = self.costs.pointwise_slowdown * chip.pointwise_slowdown * fusion
        self.stream_launch_share = fusion
        overlapped = self.costs.overlap_exposed_share
        data_share = overlapped if framework.dp_overlap else 1.0
        self.sync_shares = data_share, data_share if framework.gather_overlap else 1.0
        """How much shows of the gradient sync's overlap, and of the weight gather's."""
        self.zero_share = overlapped if framework.zero_prefetch else data_share
        self.offload_share = overlapped if framework.offload_overlap else 1.0
        # All of a node's devices copy at once, and their optimizers run at once.
        self.host_bytes_per_s = hardware.host_memory_gb_per_s * 1e9 / min(devices, hardware.devices_per_node)
        link_bytes_per_s = hardware.host_gb_per_s * 1e9 / min(devices, hardware.devices_per_host_link)
        self.copy_bytes_per_s = min(link_bytes_per_s, self.host_bytes_per_s) / self.costs.host_copy_slowdown
        self.send_cost = self.costs.handoff_us * 1e-6, overlapped
        """What a pipeline send costs its sender: seconds, and a share of the transfer."""
        # Kinds of kernel are tuples, and two kinds may hold equal numbers.
        self.kernel_s = lru_cache(MAX_REMEMBERED, typed=True)(self._kernel_s)
        self.exchange_s = lru_cache(MAX_REMEMBERED)(self._exchange_s)

    def _kernel_s(self, kernel: Kernel) -> float:
        time_s = kernel_time_s(kernel, self.hardware)
        if isinstance(kernel, Gemm):
            return (
                time_s
                * self.gemm_slowdown
                * (self.hardware.training.fp8_slowdown if kernel.dtype == "fp8" else 1)
            )
        return time_s * (self.attention_slowdown if isinstance(kernel, Attention) else self.stream_slowdown)

    def _exchange_s(self, exchange: Exchange) -> float:
        """In training, a collective waits for its last member, and shares the links with other traffic."""
        collective, group = exchange
        costs = self.costs
        nodes = span(group, self.hardware.devices_per_supernode, self.backend.devices).domains
        overhead = costs.layer_network_overhead if nodes > 1 else costs.layer_comm_overhead
        overhead = overhead if group.name in PART_OF_GROUP else costs.data_comm_overhead
        wait_us = costs.collective_wait_us * (group.size > 1) + costs.network_wait_us * log2(nodes)
        if nodes > 1 and collective.kind in ("all_gather", "reduce_scatter"):
            wait_us += costs.ring_step_us * (group.size - 1)
        return self.backend.time_s(collective, group) * (1 + overhead) + wait_us * 1e-6

    def pass_s(self, operations: tuple[Operation, ...]) -> list[float]:
        """Return the time of operations that run in turn, as the fields of ``PassTime``."""
        parts_s = [0.0] * PARTS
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
        parts_s[PART.compute_s] += repeats * kernels_s
        issue_us = launches * costs.host_kernel_us + len(exchanges) * costs.host_collective_us
        parts_s[PART.issue_s] += repeats * issue_us * 1e-6
        if exchanges or background_s:
            share = costs.pipelined_exposed_share if pipelined else costs.overlap_exposed_share
            traffic_s = max(background_s, (max if abreast else sum)(map(self.exchange_s, exchanges)))
            part = PART_OF_GROUP[exchanges[0].group.name] if exchanges else PART.embedding_comm_s
            parts_s[part] += repeats * exposed_s(traffic_s, kernels_s, share)


_pricer = lru_cache(maxsize=256)(Pricer)


def pricer_of(job: Job) -> Pricer:
    return _pricer(racked_hardware(job), job.devices, job.framework, job.backend)
