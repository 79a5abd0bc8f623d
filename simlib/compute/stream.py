"""Memory traffic: kernels that it bounds, and the roofline that it puts on the others."""

from math import hypot, sqrt

from simlib.spec.hardware import Hardware
from simlib.spec.operations import Stream


def traffic_time_s(moved_bytes: float, hardware: Hardware) -> float:
    return moved_bytes / (hardware.hbm_gb_per_s * 1e9 * hardware.stream.efficiency)


def stream_time_s(stream: Stream, hardware: Hardware) -> float:
    """Return the launches plus the bytes at the memory's reachable rate."""
    return stream.launches * hardware.stream.launch_us * 1e-6 + traffic_time_s(stream.moved_bytes, hardware)


def roofline_s(math_s: float, moved_bytes: float, hardware: Hardware) -> float:
    """Return the longer of arithmetic and traffic (Williams et al., 2009), with the corner rounded.

    The two never hide each other fully where they are alike, which their 4-norm stands for.
    """
    traffic_s = traffic_time_s(moved_bytes, hardware)
    return sqrt(hypot(math_s * math_s, traffic_s * traffic_s))
