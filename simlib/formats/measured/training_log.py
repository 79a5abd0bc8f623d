"""What a trainer's log measured: its steady step time, its peak memory, and whether it ran out of that."""

import re
from dataclasses import dataclass
from statistics import median
from typing import Literal

WARM_UP_STEPS = 2


@dataclass(frozen=True, kw_only=True)
class Measured:
    step_time_s: float | None = None
    """The median over the steps after the warm-up; None if the log has none."""
    peak_memory_gib: float | None = None
    memory_kind: Literal["allocated", "reserved"] | None = None
    out_of_memory: bool = False


def measured_in(text: str) -> Measured:
    """Return what a log says. Text that is no log gives nothing."""
    times_ms = re.findall(r"elapsed time per iteration \(ms\): *(\d+(?:\.\d+)?)", text)[WARM_UP_STEPS:]
    peaks_mib = re.findall(r"max allocated: *(\d+(?:\.\d+)?)", text)
    return Measured(
        step_time_s=median(map(float, times_ms)) / 1e3 if times_ms else None,
        peak_memory_gib=max(map(float, peaks_mib)) / 1024 if peaks_mib else None,
        memory_kind="allocated" if peaks_mib else None,
        out_of_memory="out of memory" in text,
    )
