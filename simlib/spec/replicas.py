"""Which ranks hold the same parameters, and the groups in which they may shard them."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from simlib.spec.counts import divisors

if TYPE_CHECKING:
    from simlib.spec.job import Job


class Strides(NamedTuple):
    """How far apart the replicas lie among a stage's ranks. Those run kp2 fastest, then kp1, then dp."""

    stage_devices: int
    dense: int
    expert: int

    @property
    def dense_replicas(self) -> int:
        return self.stage_devices // self.dense


def strides_of(job: "Job") -> Strides:
    layout = job.parallelism
    dense = layout.kp2 * (layout.kp1 if layout.split == "CR" else 1)
    return Strides(job.devices // layout.pp, dense, layout.ep * layout.etp)


@lru_cache(maxsize=4096)
def valid_shard_groups(strides: Strides) -> tuple[int, ...]:
    """Return the sizes that divide the replicas, and whose devices hold every expert."""
    return tuple(
        size for size in divisors(strides.dense_replicas) if size * strides.dense % strides.expert == 0
    )


@lru_cache(maxsize=4096)
def node_shard_groups(strides: Strides, devices_per_node: int) -> tuple[int, ...]:
    """Return the valid sizes that fill one node, two, four and so on, short of all the replicas."""
    filled = {devices_per_node << doublings for doublings in range(strides.stage_devices.bit_length())}
    return tuple(
        size for size in valid_shard_groups(strides)[:-1] if size > 1 and size * strides.dense in filled
    )
