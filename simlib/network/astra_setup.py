"""The system and network that ASTRA-sim is given: the user's, or else ones derived from the hardware.

The node, the supernode and the fabric are one dimension each. A switch has the rate that an all-gather
reaches on it, and runs ``ring``, or ``halvingDoubling`` if its size is a power of two above 8. A mesh is
FullyConnected, and runs ``direct``. Reductions are free, since the fitted rates include them. An all-to-all
on a switch runs ``direct1``, so that a rank keeps to its link's rate; no recorded run covers that.
"""

from math import prod

from simlib.network.astra_phase import IN_TURN
from simlib.network.topology import nic_gb_per_s, tier_sizes
from simlib.spec.astra import AstraNetwork, AstraSystem, Dimension
from simlib.spec.errors import InputError
from simlib.spec.fields import GIB
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec

SPLITS = 4
"""As in ASTRA-sim's examples. Chunks let the dimensions work at once."""
HIDDEN_REDUCTION_GB_PER_S = 1e9
"""Makes reductions free. ASTRA-sim adds them to the transfers, and the links' efficiency covers them."""


def network_of(spec: BackendSpec, hardware: Hardware, devices: int) -> AstraNetwork:
    """Return the network, or refuse one that ASTRA-sim could not run on these devices."""
    network = spec.network or _derived_network(hardware, devices)
    sizes = [dimension.size for dimension in network]
    if prod(sizes) != devices:
        raise InputError(
            f"backend.network has {prod(sizes)} devices in npus_count, not devices={devices}: make them agree"
        )
    if spec.congestion and len(network) > 1:
        cause = f"backend.congestion=true takes one dimension, as in ASTRA-sim, and the network is {sizes}"
        raise InputError(f"{cause}: set it to false, or use backend=ns3")
    if spec.congestion and network and network[0][:2] == ("Ring", 2):
        raise InputError("backend.congestion=true: ASTRA-sim aborts on a Ring of 2; make it FullyConnected")
    return network


def system_of(spec: BackendSpec, network: AstraNetwork) -> AstraSystem:
    if spec.system:
        return spec.system
    names = tuple(map(_algorithm, network))
    return AstraSystem(
        all_reduce=names,
        all_gather=names,
        reduce_scatter=names,
        all_to_all=tuple(_all_to_all(dimension, spec.congestion) for dimension in network),
        splits=SPLITS,
        memory_gb_per_s=HIDDEN_REDUCTION_GB_PER_S,
    )


def _algorithm(dimension: Dimension) -> str:
    """Use every link of a mesh. On a large switch, halving stands for the trees that bound NCCL's latency."""
    if dimension.topology == "FullyConnected":
        return "direct"
    is_large = dimension.size > 8 and dimension.size.bit_count() == 1
    return "halvingDoubling" if dimension.topology == "Switch" and is_large else "ring"


def _all_to_all(dimension: Dimension, congestion: bool) -> str:
    """Without congestion every message has a switch port to itself, so a rank must send one at a time."""
    if dimension.topology == "Ring":
        return "ring"
    return IN_TURN if dimension.topology == "Switch" and not congestion else "direct"


def _derived_network(hardware: Hardware, devices: int) -> AstraNetwork:
    """Return the node, the supernode and the fabric, at the rates that an all-gather reaches on them."""
    links, (in_node, nodes, domains) = hardware.links, tier_sizes(hardware, devices)
    link_gb_per_s = hardware.intra_node_gb_per_s * links.gather_efficiency

    def switch(size: int, gb_per_s: float, step_us: float) -> Dimension:
        return Dimension("Switch", size, gb_per_s * 1e9 / GIB, round(step_us * 1000 / 2, 3))

    node = switch(in_node, link_gb_per_s, links.hop_us)
    if hardware.intra_node_topology == "mesh" and in_node > 1:
        one_link = node.gib_per_s / (hardware.devices_per_node - 1)
        node = Dimension("FullyConnected", in_node, one_link, 2 * node.latency_ns)
    tiers = (
        node,
        switch(nodes, link_gb_per_s, links.network_hop_us),
        switch(domains, nic_gb_per_s(hardware), links.network_hop_us),
    )
    return tuple(tier for tier in tiers if tier.size > 1)
