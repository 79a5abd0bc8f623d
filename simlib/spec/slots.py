"""The slots that a layer's experts are placed in, and the counts that a placement needs."""

from math import gcd
from typing import TYPE_CHECKING, NamedTuple

from simlib.spec.counts import divisors, either_side
from simlib.spec.racks import racks_for, spans_racks

if TYPE_CHECKING:
    from simlib.spec.job import Job


class Slots(NamedTuple):
    """Experts plus ``redundant`` slots a layer, shared equally by the devices.

    With several nodes, each holds as many whole groups of consecutive experts, and all their copies.
    """

    devices: int
    redundant: int = 0
    nodes: int = 1
    groups: int = 1

    def per_device(self, experts: int) -> int:
        return (experts + self.redundant) // self.devices

    def of_node(self) -> "Slots":
        return Slots(self.devices // self.nodes, self.redundant // self.nodes)


def slots_fault(experts: int, slots: Slots, policy: str = "default") -> str | None:
    """Say why the policy cannot fill these slots, with the nearest counts that it can. None if it can.

    >>> slots_fault(4, Slots(devices=2, redundant=1)).split(": ")[1]
    'use redundant=0 or 2, or devices=5'
    """
    for key, least in (("devices", 1), ("redundant", 0), ("nodes", 1), ("groups", 1)):
        if getattr(slots, key) < least:
            return f"{key}={getattr(slots, key)} must be at least {least}"
    if slots.nodes > 1 and (fault := _nodes_fault(experts, slots)):
        return fault
    devices, redundant, nodes, _ = slots
    if policy == "contiguous":
        if redundant:
            return f"the contiguous layout has no copies, so redundant={redundant} must be 0"
        if experts % devices:
            nearest = either_side(devices, _divisors(experts, nodes))
            return f"devices={devices} does not divide {experts} experts into blocks: use devices={nearest}"
        return None
    return _copies_fault(experts, slots, apart=policy != "eplb")


def _nodes_fault(experts: int, slots: Slots) -> str | None:
    devices, _, nodes, groups = slots
    if experts % groups:
        nearest = either_side(groups, _divisors(experts, nodes) or _divisors(experts))
        return f"groups={groups} does not divide {experts} experts: use groups={nearest}"
    for key, count in (("devices", devices), ("groups", groups)):
        if count % nodes:
            nearest = either_side(nodes, _divisors(gcd(devices, groups)))
            return f"nodes={nodes} does not divide {key}={count}: use nodes={nearest}, or place globally"
    return None


def _copies_fault(experts: int, slots: Slots, apart: bool) -> str | None:
    devices, redundant, nodes, _ = slots
    total = experts + redundant
    most = devices * experts // nodes - experts if apart else redundant + devices
    if redundant > most:
        return (
            f"redundant={redundant} forces two copies of an expert onto one device, which has only "
            f"{experts // nodes} to choose from: use redundant={most} or fewer"
        )
    if total % devices == 0:
        return None
    below = redundant - total % devices
    mend = f"redundant={either_side(redundant, (r for r in (below, below + devices) if r >= 0))}"
    counts = [count for count in _divisors(total, nodes) if not apart or total // count <= experts // nodes]
    if counts:
        mend += f", or devices={either_side(devices, counts)}"
    return (
        f"devices={devices} does not divide the {total} slots of {experts} experts and {redundant} "
        f"redundant: use {mend}"
    )


def _divisors(number: int, multiple_of: int = 1) -> list[int]:
    return [divisor for divisor in divisors(number) if divisor % multiple_of == 0]


def expert_nodes(job: "Job") -> int:
    """Return the nodes, or supernodes, over which one expert-parallel group lies in equal parts."""
    hardware, layout = job.hardware, job.parallelism
    if spans_racks(job):
        hardware = racks_for(hardware, (layout.ep * layout.etp, job.devices // layout.pp)).hardware
    in_node = max(1, hardware.devices_per_supernode // layout.etp)
    return 1 if layout.ep <= in_node else layout.ep // gcd(layout.ep, in_node)


def placement_domains(job: "Job") -> tuple[int, int]:
    """Return into how many parts a placement cuts the devices, and how many groups of experts they share."""
    model = job.model
    groups = model.expert_groups if model.expert_groups > 1 else model.experts
    stays_local = job.parallelism.placement == "node_local" or (
        job.parallelism.placement == "eplb" and model.expert_groups > 1
    )
    # A trainer's router knows a group only as a block of consecutive slots, so there each stays apart.
    is_pinned = model.expert_groups > 1 and not job.framework.launch.expert_copies
    parts = gcd(job.parallelism.ep if is_pinned else expert_nodes(job), groups) if stays_local else 1
    return (parts, groups) if parts > 1 else (1, 1)
