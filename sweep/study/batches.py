"""How a global batch limits the layouts of a cluster, and which batches would suit it better."""

from contextlib import suppress
from dataclasses import replace
from math import gcd

from simlib import InputError, Job
from sweep.study.space import Space


def with_batch(job: Job, global_batch: int) -> Job:
    return replace(job, train=replace(job.train, global_batch=global_batch))


def batch_obstacle(job: Job) -> str | None:
    """For a job with no valid layout, name the nearest batches that have one, if the batch is at fault."""
    micro_batch, batch = min(job.given.get("micro_batch", (1,))), job.train.global_batch
    with suppress(InputError):
        shapes = Space(with_batch(job, job.devices * micro_batch)).shapes
        steps = {micro_batch * job.with_layout(shape).dp for shape in shapes}
        if all(batch % step for step in steps):
            nearest = _around(batch, steps, " and ")
            return (
                f"train.global_batch={batch} cannot be divided among the data-parallel ranks of any layout "
                f"on {job.devices} devices: the nearest batches that work are {nearest}"
            )
    return None


def batch_hint(job: Job) -> str | None:
    """Suggest a list of batches where the number of nodes has an odd factor that the batch lacks."""
    nodes, batch = job.devices // job.hardware.devices_per_node, job.train.global_batch
    odd = nodes // gcd(nodes, batch << 32) if nodes else 1
    if odd == 1 or "micro_batch" not in job.model.knobs:
        return None
    others = _around(batch, {nodes * gcd(job.hardware.devices_per_node, 4)}, ",")
    return (
        f"The batch is no multiple of {odd}, which rules out most layouts on {nodes} nodes. "
        f"Try 'train.global_batch=[{batch},{others}]'."
    )


def _around(batch: int, steps: set[int], separator: str) -> str:
    """Return the nearest multiples of any step, below and above a batch."""
    below, above = (
        max(batch // step * step for step in steps),
        min((batch // step + 1) * step for step in steps),
    )
    return separator.join(str(each) for each in (below, above) if each)
