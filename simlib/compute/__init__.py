"""How long a kernel takes on one device, from its shape."""

from simlib.compute.attention import attention_flops, attention_time_s
from simlib.compute.gemm import gemm_flops, gemm_time_s
from simlib.compute.stream import stream_time_s
from simlib.spec.hardware import Hardware
from simlib.spec.operations import Attention, Gemm, Kernel

__all__ = ["kernel_flops", "kernel_time_s"]


def kernel_time_s(kernel: Kernel, hardware: Hardware) -> float:
    """Return the device's time for a kernel that runs alone, launch included."""
    if isinstance(kernel, Gemm):
        return gemm_time_s(kernel, hardware)
    if isinstance(kernel, Attention):
        return attention_time_s(kernel, hardware)
    return stream_time_s(kernel, hardware)


def kernel_flops(kernel: Kernel) -> float:
    """Return the useful matrix FLOPs: none for padding, masked scores or memory-bound kernels.

    >>> kernel_flops(Gemm(2, 3, 4))
    48.0
    """
    if isinstance(kernel, Gemm):
        return gemm_flops(kernel)
    if isinstance(kernel, Attention):
        return attention_flops(kernel)
    return 0.0
