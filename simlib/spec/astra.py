"""What ASTRA-sim's system.json and network.yml say, in ASTRA-sim's own units."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Topology = Literal["Ring", "Switch", "FullyConnected"]


class Dimension(NamedTuple):
    """One tier of a network."""

    topology: Topology
    size: int
    gib_per_s: float
    """Of one link, in one direction."""
    latency_ns: float
    """Of one hop."""


AstraNetwork = tuple[Dimension, ...]
"""The innermost dimension comes first, and varies fastest with the rank."""


@dataclass(frozen=True, kw_only=True)
class AstraSystem:
    """How collectives run. Each kind has one algorithm for each dimension, by ASTRA-sim's name for it."""

    all_reduce: tuple[str, ...]
    all_gather: tuple[str, ...]
    reduce_scatter: tuple[str, ...]
    all_to_all: tuple[str, ...]
    splits: int
    """The chunks into which a collective is cut."""
    active_chunks: int = 1
    """How many chunks a dimension carries at once."""
    endpoint_delay_ns: int = 10
    hierarchical: bool = True
    """``localBWAware``: an all-reduce scatters on the inner dimensions, so that the outer carry less."""
    memory_gb_per_s: float | None = None
    """What a reduction reads and writes at. None makes reductions free."""
    roofline_tflops: float | None = None
    """The peak, if a trace's compute nodes are timed by their operations and bytes."""
    replay_only: bool = False
    """Every node of a trace takes its recorded duration."""
