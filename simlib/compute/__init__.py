"""How long a kernel takes on one device, from its shape."""

from simlib.compute.attention import attention_flops, attention_time_s
from simlib.compute.gemm import gemm_flops, gemm_time_s
from simlib.compute.stream import stream_time_s
from simlib.spec.hardware import Hardware
from simlib.spec.operations import Attention, Gemm, Kernel

__all__ = ["kernel_flops", "kernel_time_s"]


def kernel_time_s(kernel: Kernel, hardware: Hardware, *, isolated: bool = False) -> float:
    """Return the device's time for a kernel, launch included, at the clock that training sustains.

    To compare with a microbenchmark pass ``isolated``: there a short GEMM ends before the power
    limit lowers the clock, a gain that the back-to-back kernels of a training step never see.
    """
    if isinstance(kernel, Gemm):
        return gemm_time_s(kernel, hardware, isolated)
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
