"""Capacity questions: the smallest cluster for a job, and the longest sequence for a cluster.

A larger cluster need not be better, since a layout's degrees must divide the batch and the model. So every
whole number of nodes is tried in turn, from the least that could possibly do.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil, inf

from simlib import InputError, Job, Parallelism
from simlib.floor import mean_floor, usable_gib, work_floor
from simlib.spec.job import BackendSpec
from simlib.spec.rules import check_job
from sweep.study.space import Space
from sweep.study.tuner import Tuner

SPARE_NODES = 64
FIRST_SEQ_LEN = 1024
MOST_SEQ_LEN = 2**24
SEQ_LEN_STEPS = 16
"""Between two powers of two."""
FLOOR_MARGIN = 0.95
"""A small GEMM can fill the device's last wave better than a large one does."""


def has_layout(job: Job, headroom_gib: float | None, below_s: float = inf) -> bool | None:
    """Say whether some layout fits, with a step below a time. Return None if no layout is even valid."""
    try:
        check_job(job)
        space = Space(replace(job, backend=BackendSpec()))
        shapes = space.shapes
    except InputError:
        return None
    return any(Tuner(space, headroom_gib).best_of_each(shapes, below_s))


def least_nodes(job: Job, step_s: float = inf) -> int:
    """Return a number of nodes below which a job cannot fit, or cannot take a step in this time.

    The time is that of one device doing the whole batch at once, with no traffic. The memory is the model's
    state with no copies, where nothing may be offloaded.
    """
    if job.model.kind != "transformer":
        return 1
    alone = replace(job, devices=1, backend=BackendSpec(), parallelism=Parallelism(recompute="full"))
    whole_batch = alone.with_layout(Parallelism(micro_batch=job.train.global_batch))
    devices = FLOOR_MARGIN * work_floor(whole_batch).step_time_s / step_s
    if job.given.get("offload") == ("none",) or job.framework.launch.offloads == ():
        devices = max(
            devices, mean_floor(alone).peak_memory_gib / usable_gib(job) / 2
        )  # ZeRO may drop copies
    return max(1, ceil(devices / job.hardware.devices_per_node))


def cluster_sizes(jobs: Sequence[Job], steps_s: Sequence[float], most_devices: int | None) -> range:
    """Return the device counts to try for any of some jobs, each with the longest step that it may take."""
    per_node, nodes = jobs[0].hardware.devices_per_node, min(map(least_nodes, jobs, steps_s))
    return range(nodes * per_node, (most_devices or (4 * nodes + SPARE_NODES) * per_node) + 1, per_node)


def longest_sequence(fits: Callable[[int], bool]) -> tuple[int, int] | None:
    """Return the longest sequence that fits, to a sixteenth, and the next length; None if none fits."""
    low = next(filter(fits, _halvings(FIRST_SEQ_LEN)), None)
    if low is None:
        return None
    while low < MOST_SEQ_LEN and fits(2 * low):
        low *= 2
    step = low
    for _ in range(SEQ_LEN_STEPS.bit_length() - 1):
        step //= 2
        low += step * fits(low + step)
    return low, low + step


def _halvings(length: int) -> Iterator[int]:
    while length >= SEQ_LEN_STEPS:
        yield length
        length //= 2
