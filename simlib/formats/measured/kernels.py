"""A row of a table of measured GEMMs, attention kernels or collectives, as the call that it describes.

Only inputs are read here: never a row's source or its time.
"""

from dataclasses import dataclass, replace
from typing import get_args

from simlib.compute import kernel_time_s
from simlib.formats.measured.cells import Cells, row_hardware
from simlib.network import backend_for
from simlib.spec.fields import Dtype
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec, Job
from simlib.spec.operations import Attention, Collective, CollectiveKind, Gemm, Group, Kernel, Stream

GEMM_REQUIRED = ("m", "n", "k")
GEMM_INPUTS = (*GEMM_REQUIRED, "hardware", "dtype")
ATTENTION_REQUIRED = ("batch", "seq_len", "heads", "head_dim")
ATTENTION_INPUTS = (*ATTENTION_REQUIRED, "hardware", "dtype", "kv_heads", "causal", "pass")
STREAM_REQUIRED = ("moved_bytes",)
STREAM_INPUTS = (*STREAM_REQUIRED, "hardware", "dtype")
COLLECTIVE_REQUIRED = ("op", "devices", "bytes")
COLLECTIVE_INPUTS = (
    *COLLECTIVE_REQUIRED,
    *("hardware", "nodes", "devices_per_node", "inter_node_gbit_per_device"),
)
_BACKWARD_BY_PASS = {"fwd": (False,), "bwd": (True,), "fwd_bwd": (False, True)}


@dataclass(frozen=True)
class KernelCall:
    """Kernels that a microbenchmark timed together: one, or attention's forward and backward."""

    kernels: tuple[Kernel, ...]

    def time_us(self, hardware: Hardware) -> float:
        return sum(kernel_time_s(kernel, hardware, isolated=True) for kernel in self.kernels) * 1e6

    def __str__(self) -> str:
        first = self.kernels[0]
        if isinstance(first, Gemm):
            return f"{first.m}×{first.n}×{first.k} {first.dtype}"
        if isinstance(first, Stream):
            return f"{first.moved_bytes / 2**20:.4g} MiB moved"
        passes = "fwd_bwd" if len(self.kernels) > 1 else "bwd" if first.backward else "fwd"
        return f"{first.batch}×{first.seq_len}, {first.heads}/{first.kv_heads}×{first.qk_dim} {passes}"


@dataclass(frozen=True)
class CollectiveCall:
    """A collective on one group, whose devices are spread evenly over its nodes."""

    collective: Collective
    devices: int
    nodes: int = 1
    backend: BackendSpec = BackendSpec()  # noqa: RUF009 (it is frozen)

    def time_us(self, hardware: Hardware) -> float:
        in_node, stride = self.devices // self.nodes, 1
        if self.nodes > 1 and hardware.devices_per_node % in_node == 0:
            stride = hardware.devices_per_node // in_node
        elif self.nodes > 1 or in_node > hardware.devices_per_node:  # no stride gives this spread
            hardware = replace(hardware, devices_per_node=in_node)
        backend = backend_for(self.backend, hardware, self.nodes * hardware.devices_per_node)
        return backend.time_s(self.collective, Group("measured", self.devices, stride, range(1))) * 1e6

    def __str__(self) -> str:
        kind, size_bytes = self.collective
        return f"{kind} of {size_bytes / 2**20:.4g} MiB on {self.nodes}×{self.devices // self.nodes}"


Call = KernelCall | CollectiveCall


def gemm_call(cells: Cells, base: Job) -> tuple[KernelCall, Hardware]:
    m, n, k = map(cells.needed_count, GEMM_REQUIRED)
    return KernelCall((Gemm(m, n, k, _dtype(cells, base.hardware)),)), base.hardware


def attention_call(cells: Cells, base: Job) -> tuple[KernelCall, Hardware]:
    batch, seq_len, heads, head_dim = map(cells.needed_count, ATTENTION_REQUIRED)
    kv_heads = cells.count("kv_heads") or heads
    if heads % kv_heads:
        raise cells.refuse(f"kv_heads={kv_heads} must divide heads={heads}")
    if _dtype(cells, base.hardware) == "fp8":
        raise cells.refuse("dtype=fp8: attention is modelled in 16 bits only")
    forward = Attention(
        batch, seq_len, heads, kv_heads, head_dim, head_dim, cells.switch("causal") is not False
    )
    passes = cells.choice("pass", _BACKWARD_BY_PASS) or _BACKWARD_BY_PASS["fwd"]
    return KernelCall(tuple(forward._replace(backward=backward) for backward in passes)), base.hardware


def stream_call(cells: Cells, base: Job) -> tuple[KernelCall, Hardware]:
    return KernelCall((Stream(cells.needed_count("moved_bytes")),)), base.hardware


def collective_call(cells: Cells, base: Job) -> tuple[CollectiveCall, Hardware]:
    kind = cells.word("op", CollectiveKind)
    if kind is None:
        raise cells.refuse(f"op is empty: give one of {', '.join(get_args(CollectiveKind))}")
    hardware, devices = row_hardware(cells, base.hardware), cells.needed_count("devices")
    nodes = cells.count("nodes") or -(-devices // hardware.devices_per_node)
    if devices < 2:
        raise cells.refuse("devices=1 has nothing to send: a collective needs two or more")
    if devices % nodes:
        raise cells.refuse(f"devices={devices} cannot be spread evenly over nodes={nodes}")
    collective = Collective(kind, cells.needed_count("bytes"))
    return CollectiveCall(collective, devices, nodes, base.backend), hardware


def _dtype(cells: Cells, hardware: Hardware) -> Dtype:
    dtype: Dtype = cells.word("dtype", Dtype) or "bf16"
    if not hardware.supports(dtype):
        raise cells.refuse(f"dtype={dtype}: {hardware.name} lacks it")
    return dtype
