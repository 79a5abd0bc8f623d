"""How a job lies on racks, or supernodes: in equal segments of whole nodes, as with Slurm's ``--segment``."""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from simlib.spec.hardware import Hardware

if TYPE_CHECKING:
    from simlib.spec.job import Job


class Racks(NamedTuple):
    segment_nodes: int
    """The nodes that the scheduler must keep together in one rack."""
    idle_devices: int
    """The devices of a rack that no whole segment fits into."""
    hardware: Hardware
    """The cluster as the job sees it: its racks have only the nodes that it uses."""


def spans_racks(job: "Job") -> bool:
    return job.hardware.nodes_per_supernode > 1 and job.devices > job.hardware.devices_per_supernode


def racks_of(job: "Job") -> Racks | None:
    """Return how a job is laid on racks; None if one holds it, or if there are none."""
    if not spans_racks(job):
        return None
    p = job.parallelism
    sizes = p.kp2, p.kp2 * p.kp1, p.ep * p.etp, job.devices // p.pp, job.devices
    return racks_for(job.hardware, sizes)


def racked_hardware(job: "Job") -> Hardware:
    """Return the hardware on which a job's ranks are consecutive."""
    racks = racks_of(job)
    return racks.hardware if racks else job.hardware


@lru_cache(maxsize=4096)
def racks_for(hardware: Hardware, sizes: tuple[int, ...]) -> Racks:
    """Return the largest segment that suits runs of consecutive ranks of each of these sizes.

    A run either lies within one segment or is made of whole segments. So on racks of 72, runs of 64 get a
    rack each and leave 8 devices idle. Where no segment suits them all, any node may go anywhere.
    """
    per_node, per_rack = hardware.devices_per_node, hardware.nodes_per_supernode

    def suits(nodes: int) -> bool:
        segment = nodes * per_node
        return all(segment % size == 0 or size % segment == 0 for size in sizes)

    segment_nodes = max(filter(suits, range(1, per_rack + 1)), default=1)
    idle_nodes = per_rack % segment_nodes
    return Racks(
        segment_nodes, idle_nodes * per_node, replace(hardware, nodes_per_supernode=per_rack - idle_nodes)
    )
