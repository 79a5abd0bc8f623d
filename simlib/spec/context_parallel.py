"""How the kp1 ranks share a sequence: Ulysses within groups of adjacent ranks, and a ring across the groups.

A plain ring has groups of one rank, and plain Ulysses has one group of all kp1.
"""

from math import gcd
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from simlib.spec.job import Job
    from simlib.spec.transformer import Transformer


def ulysses_degree(job: "Job") -> int:
    """Return the ranks in each Ulysses group, under any ``cp_algo``. The ring has kp1 over that many steps.

    Where ``hybrid`` is given no degree, it takes the largest groups that tile a node (or a supernode) and
    divide the heads. If the framework cannot copy keys and values, they divide the kv heads as well.
    """
    layout = job.parallelism
    if layout.cp_algo != "hybrid":
        return layout.kp1 if layout.cp_algo == "ulysses" else 1
    if layout.ulysses_degree:
        return layout.ulysses_degree
    model = cast("Transformer", job.model)  # no other model takes a cp_algo
    heads = model.heads if job.framework.launch.ulysses_copies_kv else model.query_groups
    node = min(job.devices, job.hardware.devices_per_supernode)
    return gcd(layout.kp1, max(1, node // layout.kp2), max(1, heads // layout.kp2))
