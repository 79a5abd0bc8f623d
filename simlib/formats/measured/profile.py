"""One device's kernels in a profile: the JSON of PyTorch's profiler, or Ascend's kernel_details.csv."""

import re
from functools import lru_cache
from math import isfinite
from pathlib import Path
from typing import Any, Literal, NamedTuple

from simlib.formats.files import read_head
from simlib.formats.limits import TRACE_BYTES
from simlib.formats.table import read_table
from simlib.formats.traces import kineto
from simlib.spec.errors import InputError

READ_COLUMNS = 16
"""Of kernel_details.csv. Some thirty counters follow them."""

Work = Literal["gemm", "attention", "other", "copy", "reduce", "all_to_all", "send"]
"""The last three are traffic. ``reduce`` stands for all-reduces, all-gathers and the like."""

_ASCEND_COLUMNS = ("name", "start_time_us", "duration_us")
_TRAFFIC = re.compile(r"^nccl|^hcom_|^hccl|deep_ep::(?!layout)|userbuffers", re.IGNORECASE)
_WORK_OF_NAME: dict[Work, re.Pattern[str]] = {
    "attention": re.compile(r"flash|fmha|sdpa|attn|attention", re.IGNORECASE),
    "gemm": re.compile(r"gemm|nvjet|xmma|cutlass|cublas|matmul|^Cijk_", re.IGNORECASE),
    "copy": re.compile(r"^Memcpy (HtoD|DtoH)"),
}


class Kernel(NamedTuple):
    start_us: float
    end_us: float
    work: Work
    group: str = ""
    """For traffic, what the profile calls its process group."""


class Profile(NamedTuple):
    kernels: list[Kernel]
    steps: int | None
    """None if the profile marks no steps."""
    start_us: float
    end_us: float
    rank: int | None = None


def read_profile(path: Path) -> Profile:
    """Read either kind of file, told apart by its first character."""
    is_json = read_head(path, 4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
    kernels, steps, marks_us, rank = _from_kineto(path) if is_json else _from_ascend(path)
    if not any(kernel.end_us > kernel.start_us for kernel in kernels):
        raise InputError(
            f"{path} holds no kernel of a device: profile with the device's activity switched on"
        )
    times_us = [
        *marks_us,
        min(kernel.start_us for kernel in kernels),
        max(kernel.end_us for kernel in kernels),
    ]
    return Profile(kernels, steps or None, min(times_us), max(times_us), rank)


def _from_kineto(path: Path) -> tuple[list[Kernel], int, list[float], int | None]:
    def is_wanted(event: dict[str, Any]) -> bool:
        is_step = str(event.get("name")).startswith("ProfilerStep#")
        return is_step or str(event.get("cat")).lower() in ("kernel", "gpu_memcpy", "gpu_memset")

    info, events = kineto.read_events(path, is_wanted)
    kernels, steps, marks_us = [], set(), []
    for event in events:
        if event.name.startswith("ProfilerStep#"):
            steps.add(event.name)
            marks_us += [event.start_us, event.end_us]
            continue
        names = (event.args.get(f"Process Group {key}", "") for key in ("Description", "Name"))
        group = "expert" if "deep_ep" in event.name else "tensor" if "userbuffers" in event.name else None
        work = _work(event.name, str(event.args.get("Collective name", "")))
        kernels.append(Kernel(event.start_us, event.end_us, work, group or " ".join(map(str, names)).strip()))
    rank = info.get("rank")
    return kernels, len(steps), marks_us, rank if type(rank) is int and rank >= 0 else None


def _from_ascend(path: Path) -> tuple[list[Kernel], int, list[float], None]:
    """A collective is named as in hcom_allReduce__503_96_1, whose first number is its group."""
    table = read_table(path, TRACE_BYTES, most_columns=READ_COLUMNS)
    header = table.first_row(lambda row: set(_ASCEND_COLUMNS) <= set(row.names))
    if header is None:
        raise InputError(
            f"{path} is no profile: give the JSON of PyTorch's profiler, or a kernel_details.csv with the "
            "columns Name, Start Time(us) and Duration(us)"
        )
    kernels, steps = [], set()
    for line, cells in table.records_below(header):
        start_us, duration_us = (table.number(cells[name], line, name) for name in _ASCEND_COLUMNS[1:])
        if not (isfinite(start_us + duration_us) and duration_us >= 0):
            raise InputError(f"{path}, line {line}: give a start and a duration in microseconds")
        step, name, kind = cells.get("step_id", ""), cells["name"], cells.get("type", "")
        if not name or not (step.isdigit() or step in ("", "N/A")):
            raise InputError(f"{path}, line {line} has no kernel's name and step: remove it if it is a total")
        steps.add(step)
        if kind.lower().startswith("hcom_") and not name.lower().startswith("hcom_"):
            continue  # a vector core's part of a collective, which has a row of its own too
        group = "".join(re.findall(r"^hcom_[a-z]+_+(\d+)", name, re.IGNORECASE))
        kernels.append(Kernel(start_us, start_us + duration_us, _work(f"{name} {kind}", ""), group))
    return kernels, len(steps - {"", "N/A"}), [], None


@lru_cache(maxsize=4096)
def _work(kernel: str, collective: str) -> Work:
    """NCCL runs an all-to-all as sends, so the collective's own name counts first."""
    if not _TRAFFIC.search(kernel):
        return next((work for work, pattern in _WORK_OF_NAME.items() if pattern.search(kernel)), "other")
    name = (collective or kernel).lower().replace("_", "")
    if "alltoall" in name:
        return "all_to_all"
    return "send" if re.search("send|recv|receive|^coalesced", name) else "reduce"
