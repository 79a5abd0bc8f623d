"""A profiled step, divided into the parts of ``simlib.step.device_time``."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from simlib.formats.measured.profile import Kernel, Profile
from simlib.spec.job import Job
from simlib.step.device_time import PARTS

_TRAFFIC = ("reduce", "all_to_all", "send")
_PART_OF_NAME = {
    "data": r"data|fsdp|(?<![a-z])dp(?![a-z])",
    "expert": r"expert|(?<![a-z])et?p(?![a-z])",
    "context": r"context|(?<![a-z])cp(?![a-z])",
    "tensor": r"tensor|(?<![a-z])tp(?![a-z])",
    "pipeline": r"pipeline|embedding|(?<![a-z])pp(?![a-z])",
}
"""Megatron's process groups and the dimensions of PyTorch's device meshes. The first that matches counts."""


def profiled_s(profile: Profile, job: Job) -> dict[str, float]:
    """Return one step's seconds in each part.

    Each moment counts once, for the first of the parts that is running then. So traffic counts only while no
    kernel runs beside it, as in the prediction.
    """
    kernels, traffic_parts = profile.kernels, _traffic_parts(profile.kernels, job)
    parts = np.array([PARTS.index(traffic_parts.get((each.work, each.group), each.work)) for each in kernels])
    spans_us = np.array([each[:2] for each in kernels]) - profile.start_us
    covered_us = [_covered_us(spans_us[parts <= index]) for index in range(len(PARTS) - 1)]
    parts_us = np.diff([0.0, *covered_us, profile.end_us - profile.start_us]).clip(0)
    return dict(zip(PARTS, (parts_us / 1e6 / (profile.steps or 1)).tolist(), strict=True))


def _covered_us(spans_us: np.ndarray) -> float:
    """Return the length of the union of [span, start or end]."""
    starts_us, ends_us = spans_us[spans_us[:, 0].argsort()].T
    reached_us = np.maximum.accumulate(np.concatenate([[0.0], ends_us]))[:-1]
    return float((ends_us - np.maximum(starts_us, reached_us)).clip(0).sum())


def _traffic_parts(kernels: Sequence[Kernel], job: Job) -> dict[tuple[str, str], str]:
    """Return the part of each (kind of traffic, process group).

    A group's name settles it. Otherwise the layout says which parts have that kind of traffic. If two do, the
    group that calls most often is taken for the one that runs in every layer.
    """
    layout = job.parallelism
    is_ring = layout.kp1 > 1 and layout.cp_algo != "ulysses"
    likely = {
        "reduce": ["tensor"] * (layout.kp2 > 1) + ["data"],
        "all_to_all": ["expert"] * (layout.ep > 1) + ["context"] * (layout.kp1 > 1) or ["data"],
        "send": ["context"] * is_ring + ["pipeline"] * (layout.pp > 1)
        or ["expert" if layout.ep > 1 else "data"],
    }
    parts: dict[tuple[str, str], str] = {}
    taken = set()
    for (work, group), _ in Counter(each[2:] for each in kernels if each.work in _TRAFFIC).most_common():
        named = (part for part, pattern in _PART_OF_NAME.items() if re.search(pattern, group.lower()))
        parts[work, group] = next(named, likely[work][-1 if work in taken else 0])
        taken.add(work)
    return parts
