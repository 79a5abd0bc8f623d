"""What a trainer's log measured: its steady step time, its peak memory, and whether it ran out of that.

The lines are those of Megatron's and MindSpeed's ``training_log`` and ``report_memory``, torchtitan's
``MetricsProcessor``, DeepSpeed's ``ThroughputTimer``, the Hugging Face Trainer, and our own train.py.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Literal

WARM_UP_STEPS = 2
LEAST_BAR_S = 20
"""A progress bar counts whole seconds, so over a shorter time its own rate is the better figure."""

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?(?:[eE][+-]?\d\d?)?)"
_STAMP = r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3})"
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[A-Za-z]")
_MEGATRON = re.compile(
    rf"iteration +(\d{{1,12}})/ *\d+ \|.{{0,200}}?elapsed time per iteration \((m?s)\): *{_NUMBER}"
)
_OURS = re.compile(rf"\bstep (\d{{1,12}}): {_NUMBER} s\b")
_TORCHTITAN = re.compile(rf"{_STAMP} - \w+ - INFO - step: *(\d{{1,12}}) +loss:")
_DEEPSPEED = re.compile(rf"{_STAMP}\].{{0,200}}?/global_step=(\d{{1,12}}), RunningAvgSamplesPerSec")
_BAR = re.compile(
    rf"(?<![:\d ]) {{0,2}}\d{{1,3}}%\|[^|\n]{{0,300}}\| *(\d{{1,12}})/(\d{{1,12}}) "
    rf"\[([\d:]{{1,12}})<[\d:?]{{1,12}}, *{_NUMBER}(s/it|it/s)"
)
"""The Trainer's bar has no title, unlike those that load weights or data."""
_PEAKS: tuple[tuple[Literal["allocated", "reserved"], re.Pattern[str], float], ...] = (
    ("allocated", re.compile(rf"\| max allocated: *{_NUMBER}"), 2**-10),
    ("allocated", re.compile(rf"MaxMemAllocated={_NUMBER}GB"), 1),
    ("reserved", re.compile(rf" memory: *{_NUMBER}GiB\("), 1),
    ("reserved", re.compile(rf", peak memory {_NUMBER} GiB"), 1),
)
"""Each kind of peak, with its line and the GiB in that line's unit."""
_TRAINER_MEMORY = re.compile(
    r"\b(before_init_mem_gpu|init_mem_gpu_alloc_delta|train_mem_gpu_(?:alloc|peaked)_delta)"
    rf"""["']? *[=:] *["']?(-?){_NUMBER}(MB)?"""
)
_OUT_OF_MEMORY = re.compile(r"(?:CUDA|NPU|HIP|XPU)(?: error:)? out of memory|\bOutOfMemoryError\b")


@dataclass(frozen=True, kw_only=True)
class Measured:
    """The figures of one real run. Each is None if the log does not give it."""

    step_time_s: float | None = None
    """The median over the steps after the warm-up."""
    peak_memory_gib: float | None = None
    memory_kind: Literal["allocated", "reserved"] | None = None
    out_of_memory: bool = False


def measured_in(text: str) -> Measured:
    """Return what a log says. Text that is no log gives nothing.

    >>> measured_in("step 1: 9.0 s\\nstep 2: 3.0 s\\nstep 3: 2.0 s").step_time_s
    2.0
    """
    text = _COLOUR.sub("", text).replace("\xa0", " ")  # as pasted from a web page
    megatron = ((step, float(time) / 1e3 ** (unit == "ms")) for step, unit, time in _MEGATRON.findall(text))
    time_s = (
        _steady_s(megatron)
        or _steady_s((step, float(time_s)) for step, time_s in _OURS.findall(text))
        or _steady_s(_from_stamps(_TORCHTITAN.findall(text)))
        or _steady_s(_from_stamps(_DEEPSPEED.findall(text)))
        or _from_bar_s(text)
    )
    peaks = [(kind, gib * max(map(float, line.findall(text)), default=0)) for kind, line, gib in _PEAKS]
    kind, peak_gib = next(
        (each for each in [*peaks, ("allocated", _trainer_gib(text))] if each[1] > 0), (None, None)
    )
    return Measured(
        step_time_s=time_s,
        peak_memory_gib=peak_gib,
        memory_kind=kind,
        out_of_memory=bool(_OUT_OF_MEMORY.search(text)),
    )


def _steady_s(reports: Iterable[tuple[str, float]]) -> float | None:
    """Return the median of (step, mean seconds since the report before), less the reports of the warm-up.

    Several ranks may report one step, and a resumed run begins at any step.
    """
    times_s: dict[int, float] = {}
    for step, time_s in reports:
        times_s.setdefault(int(step), time_s)
    steps = list(times_s)
    is_every_step = len(steps) > 1 and steps[1] == steps[0] + 1
    steady_s = [times_s[step] for step in steps[WARM_UP_STEPS if is_every_step else 1 :]]
    return median(steady_s) if steady_s and median(steady_s) > 0 else None


def _from_stamps(reports: Iterable[tuple[str, str]]) -> list[tuple[str, float]]:
    """Turn (time of day, step) into (step, mean seconds since the report before). The first has none."""
    stamps: dict[int, datetime] = {}
    for stamp, step in reports:
        with suppress(ValueError):  # no such date
            stamps.setdefault(int(step), datetime.fromisoformat(stamp))
    return [(str(step), 0.0) for step in list(stamps)[:1]] + [
        (str(step), (stamps[step] - stamps[before]).total_seconds() / (step - before))
        for before, step in pairwise(stamps)
    ]


def _from_bar_s(text: str) -> float | None:
    """Return the mean step of the bar that ran longest, since an evaluation has a bar too."""
    bars: dict[str, dict[int, tuple[int, float]]] = {}
    for step, total, clock, rate, unit in _BAR.findall(text):
        if int(step) >= WARM_UP_STEPS and float(rate) > 0:
            elapsed_s = sum(
                int(part or 0) * 60**power for power, part in enumerate(reversed(clock.split(":")))
            )
            step_s = float(rate) if unit == "s/it" else 1 / float(rate)
            bars.setdefault(total, {}).setdefault(int(step), (elapsed_s, step_s))
    bar = max(bars.values(), key=lambda each: each[max(each)][0], default={})
    if len(bar) < 2:
        return None
    (first_s, _), (last_s, step_s) = bar[min(bar)], bar[max(bar)]
    return (last_s - first_s) / (max(bar) - min(bar)) if last_s - first_s >= LEAST_BAR_S else step_s


def _trainer_gib(text: str) -> float:
    """Return the peak from the Trainer's memory metrics, each of which is a step up from the one before."""
    found = _TRAINER_MEMORY.findall(text)
    sizes_bytes = {name: float(sign + size) * 2 ** (20 * bool(unit)) for name, sign, size, unit in found}
    return float(sum(sizes_bytes.values()) / 2**30) if "train_mem_gpu_peaked_delta" in sizes_bytes else 0.0
