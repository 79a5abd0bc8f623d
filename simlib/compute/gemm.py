"""Matrix products, cut into tiles that run in waves."""

from math import ceil, inf

from simlib.compute.stream import roofline_s, stream_time_s
from simlib.spec.errors import InputError
from simlib.spec.fields import DTYPE_BYTES
from simlib.spec.hardware import Hardware
from simlib.spec.operations import Gemm, Stream

WIDE_BYTES = DTYPE_BYTES["bf16"]
# Rows, columns, and how much more the tile loads for a FLOP than the first one does.
TILES = tuple(
    (rows, columns, (1 / rows + 1 / columns) / (1 / 128 + 1 / 256) - 1)
    for rows, columns in ((128, 256), (256, 128), (128, 128), (64, 128), (128, 64), (32, 64))
)


def gemm_flops(gemm: Gemm) -> float:
    return 2.0 * gemm.batch * gemm.m * gemm.n * gemm.k


def gemm_time_s(gemm: Gemm, hardware: Hardware, isolated: bool) -> float:
    """Return the launch plus the roofline of the tiles' work and one pass over each matrix.

    An fp8 product writes 16 bits, and first quantises its left operand in a kernel of its own.
    """
    m, n, k, dtype, batch = gemm
    constants = hardware.gemm
    flops_per_s = hardware.peak_tflops * 1e12 * constants.efficiency
    setup_s = constants.launch_us * 1e-6
    if dtype == "fp8":
        if hardware.fp8_peak_ratio is None:
            raise InputError(f"{hardware.name} has no fp8: use bf16, or set hardware.fp8_peak_ratio")
        flops_per_s *= hardware.fp8_peak_ratio * constants.fp8_efficiency
        setup_s += stream_time_s(Stream(constants.quantise_passes * WIDE_BYTES * batch * m * k), hardware)
    moved_bytes = batch * (DTYPE_BYTES[dtype] * (m + n) * k + WIDE_BYTES * m * n)
    math_s = _occupied_flops(gemm, hardware) / flops_per_s
    if isolated:
        gain = constants.burst_gain / (1 + (math_s * 1e6 / constants.burst_us) ** 2)
        math_s /= min(1 + gain, 1 / constants.efficiency)
    return setup_s + roofline_s(math_s, moved_bytes, hardware)


def _occupied_flops(gemm: Gemm, hardware: Hardware) -> float:
    """Return the FLOPs that the device could have done while this product holds it.

    Edge tiles are padded and the last wave leaves units idle (NVIDIA's "Matrix Multiplication
    Background" guide). A split along k fills those units, at the cost of adding up partial sums
    (Stream-K, Osama et al., 2023). The library picks the fastest tile and split.
    """
    m, n, k, _, batch = gemm
    constants, units = hardware.gemm, hardware.compute_units
    depth = k + constants.tile_overhead_k
    best = inf
    for rows, columns, extra_loads in TILES:
        waves = batch * ceil(m / rows) * ceil(n / columns) / units
        idle_depth = constants.partial_wave_cost * (ceil(waves) - waves) * depth
        steps = waves * depth + min(idle_depth, constants.split_k_overhead_k)
        best = min(best, steps * rows * columns * (1 + constants.small_tile_penalty * extra_loads))
    return 2 * units * best
