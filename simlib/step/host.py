"""What offload needs of the hosts' memory."""

import numpy as np

from simlib.pipeline.timeline import Pipeline
from simlib.spec.arrays import Floats
from simlib.spec.fields import GIB
from simlib.spec.job import Job
from simlib.step.cost import COLUMN


def host_memory_gib(job: Job, pipeline: Pipeline, virtual_stages: Floats, stages: Floats) -> float:
    """Return what the fullest node's devices keep on their host together, each at its own peak."""
    saved_bytes = pipeline.peak_activations(virtual_stages[:, COLUMN.host_saved_bytes].copy())
    device_bytes = stages[:, COLUMN.host_state_bytes] + saved_bytes
    stage_devices, per_node = job.devices // len(stages), job.hardware.devices_per_node
    if stage_devices % per_node == 0:  # no node holds two stages
        return float(device_bytes.max()) * per_node / GIB
    stage_bytes = device_bytes * stage_devices
    stage_starts, before_bytes = np.arange(len(stages) + 1) * stage_devices, np.cumsum([0.0, *stage_bytes])
    node_starts = np.arange(0, job.devices + per_node, per_node)
    return float(np.diff(np.interp(node_starts, stage_starts, before_bytes)).max()) / GIB


def host_overflow(job: Job, node_gib: float) -> str | None:
    """Say how a host runs out of memory with so much offloaded to it; None if it does not."""
    if node_gib:
        host_gib = job.hardware.host_memory_gib
        if node_gib > (limit_gib := host_gib * (1 - job.framework.memory.host_reserve_share)):
            return (
                f"offload needs {node_gib:.1f} GiB of a node's host memory, "
                f"and {limit_gib:.1f} of hardware.host_memory_gib={host_gib:g} can be used"
            )
    return None
