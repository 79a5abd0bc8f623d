"""A cluster's devices and links: datasheet facts, and the constants fitted to measured kernels."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.fields import MAX_QUANTITY, MIN_RATE, Count, Divisor, Dtype, HashOnce, Positive

Rate = Divisor
Efficiency = Annotated[float, Ge(MIN_RATE), Le(1)]
DomainSize = Annotated[int, Ge(1), Le(1024)]


@dataclass(frozen=True, kw_only=True)
class GemmConstants:
    launch_us: Positive
    efficiency: Efficiency
    """Share of the peak that full waves of the largest tile sustain."""
    tile_overhead_k: Positive
    """A tile's prologue and epilogue, as steps along k."""
    small_tile_penalty: Positive
    """Extra time for a FLOP in a tile that loads twice as much for it as the largest tile."""
    partial_wave_cost: Efficiency
    """Share of the last wave's idle slots that is lost."""
    split_k_overhead_k: Positive
    """Adding up the partial sums of a split along k, as steps along k."""
    burst_gain: Positive
    """How much faster a lone, short product runs, before the power limit lowers the clock."""
    burst_us: Divisor
    """The length of a product that keeps half of that gain."""
    fp8_efficiency: Efficiency
    """Share of ``efficiency`` that is left in fp8."""
    quantise_passes: Positive
    """Passes over the 16-bit left operand that turn it into fp8."""


@dataclass(frozen=True, kw_only=True)
class AttentionConstants:
    launch_us: Positive
    efficiency: Efficiency
    """Share of the peak that the forward matrix products reach."""
    backward_efficiency: Efficiency
    softmax_dims: Positive
    """The softmax work on a score, as extra head dimensions."""
    block_overhead_keys: Positive
    """A query block's prologue and epilogue, as extra keys."""
    tail_blocks: Positive
    """How long the last blocks run on a device that is otherwise idle, in longest blocks."""
    kv_passes: Positive
    """Passes over the keys and values that arithmetic does not hide."""


@dataclass(frozen=True, kw_only=True)
class StreamConstants:
    launch_us: Positive
    efficiency: Efficiency
    """Share of the memory bandwidth that a kernel reaches."""


@dataclass(frozen=True, kw_only=True)
class LinkConstants:
    launch_us: Positive
    hop_us: Positive
    """A ring step inside a node."""
    pipeline_us: Positive
    """Filling and draining the pipeline of chunks adds the geometric mean of this and the wire time."""
    gather_efficiency: Efficiency
    """Share of the links' rate in an all-gather or a reduce-scatter."""
    all_reduce_efficiency: Efficiency
    in_switch_efficiency: Efficiency
    all_to_all_efficiency: Efficiency
    send_efficiency: Efficiency
    pair_penalty: Positive
    """Extra wire time of two ranks, which open too few channels. It falls as 1 / peers."""
    network_launch_us: Positive
    network_hop_us: Positive
    """A ring step of a group that spans nodes."""
    network_pipeline_us: Positive
    nic_efficiency: Efficiency
    tree_steps: Divisor
    """The ring steps at which latency levels off, since trees take over."""

    def channel_penalty(self, ranks: int) -> float:
        """Return the factor by which `pair_penalty` stretches the wire time of a group of this size."""
        return 1 + self.pair_penalty / (ranks - 1)


@dataclass(frozen=True, kw_only=True)
class TrainingConstants:
    """How much slower the chip is over a whole training step than in a benchmark of one kernel."""

    gemm_slowdown: Positive
    attention_slowdown: Positive
    legacy_attention_slowdown: Positive
    """Further, for a framework whose attention kernel was written for the A100."""
    pointwise_slowdown: Positive
    fp8_slowdown: Positive
    """Further, for an fp8 product: its operands are also transposed, and their scales tracked."""


@dataclass(frozen=True, kw_only=True)
class Hardware(HashOnce):
    """One kind of device, and how a cluster of them is wired. Link rates are for one direction."""

    name: str
    chip: str
    """The preset whose training runs stand for this one's, since they share their silicon."""
    default_framework: str
    peak_tflops: Rate
    """Dense 16-bit matrix rate."""
    fp8_peak_ratio: Rate | None
    """The fp8 peak over the 16-bit one, if the chip has fp8."""
    compute_units: Count
    """Streaming multiprocessors or cube cores: how many tiles run at once."""
    hbm_gib: Positive
    """The memory that the framework sees."""
    hbm_gb_per_s: Rate
    devices_per_node: DomainSize
    intra_node_gb_per_s: Rate
    """All of one device's links together."""
    intra_node_topology: Literal["switch", "mesh", "pcie"]
    in_switch_reduction: bool
    """The switch adds up an all-reduce, as with NVLink SHARP."""
    die_to_die_gb_per_s: Rate | None
    """The link between devices 2i and 2i + 1 where they are the dies of one package."""
    nodes_per_supernode: DomainSize
    """Nodes that a switch joins at ``intra_node_gb_per_s``."""
    inter_node_gbit_per_device: Rate
    """A device's NIC, or its share of the node's."""
    oversubscription: Annotated[float, Ge(1), Le(MAX_QUANTITY)]
    """The NICs' rate over what the fabric carries when all of them send."""
    nic_port_gbit: Rate | None = None
    """The usual NIC's own rate. Where a device has less than this, two are taken to share one."""
    host_gb_per_s: Rate = 26.0
    """One device's link to its host, as a lone copy finds it."""
    devices_per_host_link: DomainSize = 1
    """The devices that share that link, as behind one PCIe switch."""
    host_memory_gib: Positive = 1024.0
    """A node's memory, which limits offload."""
    host_memory_gb_per_s: Rate = 410.0
    """The peak of all of a node's memory channels together."""
    gemm: GemmConstants
    attention: AttentionConstants
    stream: StreamConstants
    links: LinkConstants
    training: TrainingConstants

    __hash__ = HashOnce.__hash__

    @property
    def devices_per_supernode(self) -> int:
        """The devices that reach each other without a NIC: a node's, where there is no supernode."""
        return self.devices_per_node * self.nodes_per_supernode

    @property
    def devices_per_nic(self) -> float:
        """At most the two behind one PCIe switch share a NIC."""
        return min(
            2.0, self.devices_per_node, max(1.0, (self.nic_port_gbit or 0) / self.inter_node_gbit_per_device)
        )

    def supports(self, dtype: Dtype) -> bool:
        return dtype != "fp8" or self.fp8_peak_ratio is not None
