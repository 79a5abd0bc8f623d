"""The training software: its switches, what it costs, and what it can launch."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.fields import (
    MAX_COUNT,
    MAX_QUANTITY,
    Count,
    CountOrZero,
    Divisor,
    HashOnce,
    NonNegative,
    Positive,
    Share,
)
from simlib.spec.parallelism import CpAlgo, Recompute, Split, ZeroStage

Module = Literal[
    "attention", "norm", "activation", "expert_activation", "experts", "latent", "first_linear", "gated_norm"
]
Kept = Literal[
    "gate_activation",
    "unrotated_qkv",
    "attention_output",
    "gathered_input",
    "alternate_products",
    "ring_steps",
]


@dataclass(frozen=True, kw_only=True)
class TimeCosts:
    """What a training loop adds to the bare kernels and collectives. A slowdown multiplies a time."""

    gemm_slowdown: Positive
    attention_slowdown: Positive
    pointwise_slowdown: Positive
    compiled_pointwise_share: Share
    """The memory traffic that is left once a compiler has fused the small kernels."""
    unfused_norm_bytes: Positive
    """Moved per element by a norm that is written as separate operators."""
    score_bytes: Positive
    """Moved per attention score, without flash attention."""
    logit_bytes: Positive
    """Moved per logit by the loss, forward and backward together."""
    shuffle_bytes: Positive
    """Moved per routed element, in each pass, to sort tokens by expert and back."""
    accumulate_bytes: Positive
    """Moved per parameter to add one micro-batch's gradient to the sum."""
    optimizer_bytes: Positive
    """Moved per owned parameter by clipping and the Adam update."""
    host_kernel_us: Divisor
    """Host time to issue one operator."""
    host_collective_us: Positive
    layer_comm_overhead: Positive
    """The share by which a layer's collective takes longer than in a benchmark, within a node."""
    layer_network_overhead: Positive
    """The same, across nodes."""
    data_comm_overhead: Positive
    """The same, for gradients and weights."""
    collective_wait_us: Positive
    """Waiting for the last member to arrive."""
    network_wait_us: Positive
    """More of that, for each doubling of the nodes in the group."""
    overlap_exposed_share: Share
    """How much of the shorter of two independent, overlapped activities still shows."""
    pipelined_exposed_share: Share
    """The same, where one feeds the other piece by piece."""
    stall_us: NonNegative
    """More host time for each operator and each kp2 rank, in a pipeline over several nodes."""
    handoff_us: Positive
    """A stage's own time to post one pipeline send and its receive."""
    step_ms: Positive
    """Data loading, logging and barriers, once a step."""
    ring_step_us: NonNegative = 0.0
    """More waiting at each step of a gather's or a scatter's ring across nodes, beside real work."""
    straggler_share: NonNegative = 0.0
    """The standard deviation of devices' kernel times, over their mean. All wait for the slowest."""
    expert_overlap_exposed_share: Share = 0.5
    """``overlap_exposed_share`` under ``ep_overlap``, where an all-to-all pairs with only some kernels."""
    router_launches: Positive = 12.0
    """Operators in a layer's routing: softmax, top-k, the balance loss, and counting each expert's tokens."""
    expert_launches: NonNegative = 0.0
    """More operators in a forward pass for each expert on the device, where its GEMMs are not one kernel."""
    host_copy_slowdown: Annotated[float, Ge(1), Le(MAX_QUANTITY)] = 1.0
    """A copy to or from the host, over a lone one from pinned memory."""
    host_update_slowdown: Annotated[float, Ge(1), Le(MAX_QUANTITY)] = 1.5
    """An optimizer's time on the host, over that of its traffic at the peak of the host's memory."""


@dataclass(frozen=True, kw_only=True)
class MemoryCosts:
    """What a stack holds on the device. It is counted from the stack's source, but for the allocator's share.

    The defaults are those of most stacks.
    """

    keeps: tuple[Kept, ...] = ("gate_activation",)
    """What its layers save beyond the inputs of fused kernels. A compiler does away with the first two.

    ``gate_activation``: SwiGLU is two operators, and the product saves the activated gate.
    ``unrotated_qkv``: the values are a view of one joint projection, which so keeps the queries and keys from
    before their rotation. ``attention_output``: flash attention's output is copied for the next
    matrix. ``gathered_input``: under sequence parallelism a matrix saves all ranks' rows, and not its own.
    ``alternate_products``: selective recomputation keeps the output of every second matrix.
    ``ring_steps``: ring attention holds every step's keys, values and output until its last step.
    """
    expert_output_bytes: NonNegative = 2.0
    """Saved per element of the experts' outputs, where the router's weights multiply those."""
    loss_saved_bytes: NonNegative = 4.0
    """Per logit, from the loss's forward pass to its backward pass."""
    loss_peak_bytes: NonNegative = 12.0
    """Per logit, at the loss's fullest moment, with what it has saved."""
    fp32_gradients: bool = False
    """Gradients are held in the master weights' type, if there are any, whatever ``gradient_bytes`` says."""
    fp32_shards: bool = False
    """ZeRO 3 gathers casts of the master weights, as FSDP does, and keeps no 16-bit shard."""
    lazy_gradients: bool = False
    """Gradients are dropped after the update, so that none exists before a step's first backward pass."""
    dummy_gradients: bool = False
    """Each shape of matrix has a 16-bit placeholder for its gradient, as in Transformer Engine."""
    fp8_weights: bool = False
    """With a sharded optimizer, fp8 matrices are kept only as their two 8-bit copies."""
    bf16_optimizer: bool = False
    """Without ZeRO, bf16 training still shards the optimizer, and sums gradients in a further fp32 copy."""
    activation_correction: Positive = 1.0
    """Measured over counted activations. It is 1 until ``calibrate`` fits it to a user's own peaks."""
    workspace_correction: Positive = 1.0
    """The same, for the workspace."""
    fragmentation_share: Share
    """What the allocator reserves and cannot use, over what it has allocated."""
    routed_fragmentation_share: Share = 0.0
    """More of that under real routing, where the experts' tensors have new sizes in every micro-batch."""
    runtime_gib: NonNegative
    """The device context and the communicators' buffers."""
    host_reserve_share: Share = 0.1
    """The host's memory that offload leaves for the system, the processes and the data loaders."""
    saved_factor: Positive | None = None
    """This and the next three were fitted in release 0.1.0. They are kept where stored, and never read."""
    unfused_norm_bytes: Positive | None = None
    logit_bytes: Positive | None = None
    weight_buffer_bytes: Positive | None = None


@dataclass(frozen=True, kw_only=True)
class LaunchRules:
    """The layouts that the framework's own argument checks accept."""

    trainer: str | None = None
    """The trainer whose own rules, which are code in its module, hold as well as these."""
    splits: tuple[Split, ...]
    least_cr_degree: Count
    cr_overlap: bool
    """Whether ``tp_overlap`` is to be had under the CR split."""
    cp_needs_flash: bool
    paired_shards: bool
    """Whether context parallelism needs 2·kp1·kp2 to divide a micro-batch's tokens."""
    split_mtp: bool
    """Whether a model with multi-token prediction may have a pipeline or context parallelism."""
    overlap_with_etp: bool
    """Whether ``ep_overlap`` allows etp > 1."""
    tensor_parallel: bool
    padded_sequence: bool
    """Whether sequence parallelism takes a length that kp1·kp2 does not divide."""
    cp_algos: tuple[CpAlgo, ...]
    ulysses_copies_kv: bool
    """Whether Ulysses may split the heads further than the query groups."""
    shared_query_groups: bool
    """Whether tensor parallelism may exceed the number of query groups."""
    folded_experts: bool
    """Whether experts need Megatron's terms: the RC split, and sequence parallelism if kp2 > 1."""
    expert_parallel: bool
    expert_tensor_parallel: bool
    expert_copies: bool
    schedules: tuple[str, ...] | None
    """None for all."""
    bare_schedules: tuple[str, ...]
    """Those that exclude kp1, tied embeddings and ``dp_overlap``."""
    uneven_stages: bool
    tied_pipeline: bool
    """Whether a model with tied embeddings may have a pipeline."""
    whole_rounds: bool
    """Whether pp must divide the micro-batches of an interleaved schedule."""
    interleaved_pair: bool
    """Whether two stages may be interleaved, given ``p2p_overlap``."""
    short_pipeline: bool
    """Whether there may be fewer micro-batches than stages."""
    zero: tuple[ZeroStage, ...]
    zero_with_pipeline: tuple[ZeroStage, ...]
    recompute: tuple[Recompute, ...]
    partial_recompute: tuple[Recompute, ...]
    """The modes that take ``recompute_layers``."""
    offloads: tuple[str, ...] | None = ()
    """The values of ``parallelism.offload`` that it has besides ``none``; None for all."""
    hybrid_sharding: bool = False
    """Whether it takes a ``shard_group``."""
    overlap_with_sync: bool = True
    """Whether ``dp_overlap`` still works under ``ep_overlap``."""
    overlap_with_recompute: bool = False
    """Whether ``ep_overlap`` allows the experts to be recomputed, where they are ``folded_experts``."""


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """Errors, as shares, that four in five measured runs stayed within when they were held out of the fit."""

    chips: tuple[str, ...]
    """Those on which this framework has measured runs."""
    dense_error: NonNegative
    experts_error: NonNegative
    unvalidated_error: NonNegative
    ranking_error: NonNegative
    """The median error in the ratio of two good layouts of one job."""
    memory_error: Share
    traffic_error: NonNegative = 0.0
    """The error in the parts of a step that are little measured, as a share of those parts."""
    scale_error: NonNegative = 0.0
    """The error that each doubling of a cluster beyond ``most_devices`` adds, as squares add."""
    calibrated_error: NonNegative = 0.15
    """What ``calibrate`` sets the band to, given three of a team's own runs."""
    most_devices: Count = MAX_COUNT


@dataclass(frozen=True, kw_only=True)
class Switches:
    """The chips on which a search tries ``tp_overlap`` and ``deepep``, and what the two take of a device."""

    tp_overlap_chips: tuple[str, ...] = ()
    tp_overlap_buffers: CountOrZero = 0
    """Each holds one micro-batch's gathered activation, for the whole run."""
    deepep_chips: tuple[str, ...] = ()
    deepep_sms: CountOrZero = 0
    deepep_node_queue_tokens: CountOrZero = 0
    """The length of a channel's queue from one rank of the node."""
    deepep_network_queue_tokens: CountOrZero = 0
    """The length of its queue to or from one node."""


@dataclass(frozen=True, kw_only=True)
class Framework(HashOnce):
    """One training stack."""

    name: str
    flash_attention: bool
    legacy_attention: bool
    """Its flash attention is version 2, which does not use the instructions of Hopper and later chips."""
    fused_norm: bool
    split_loss: bool
    """The loss works on each rank's share of the vocabulary. Otherwise every rank gathers all logits."""
    compiled: bool
    """A compiler fuses the small kernels."""
    tp_overlap: bool
    """Sequence-parallel gathers and scatters are pipelined with their GEMMs."""
    dp_overlap: bool
    """Gradient and weight traffic runs beside the backward and forward passes."""
    gather_overlap: bool
    """``dp_overlap`` also covers the gather of updated weights under ZeRO 1 and 2."""
    zero_prefetch: bool
    """The traffic of ZeRO 2 and 3 runs beside the passes even without ``dp_overlap``."""
    p2p_overlap: bool
    """A pipeline send only delays its receiver. Otherwise it holds both stages."""
    deepep: bool
    """A token crosses to each node once, however many of its experts are there."""
    ep_overlap: bool
    """One micro-batch's expert all-to-alls run beside another's kernels."""
    selective: tuple[Module, ...]
    """What ``recompute=selective`` recomputes. Flash attention is never recomputed: it keeps no scores."""
    gradient_bytes: Literal[2, 4, 6]
    """Per parameter, as accumulated. It is 6 where a 16-bit gradient stays beside the fp32 sum."""
    optimizer_bytes: Count
    """Per parameter: Adam's moments, and the fp32 master weight."""
    reuse_fp32_param: bool = False
    """A bf16 weight is stored as the upper half of its master weight. An fp16 one cannot be."""
    chunked_loss: bool = False
    """The logits are made and dropped a chunk of tokens at a time."""
    offload_overlap: bool = True
    """Copies to and from the host run beside the passes, and beside the optimizer's own work."""
    reshard_after_backward: bool = False
    """Under ZeRO 2 it drops the gathered weights after each backward pass, as FSDP does."""
    zero_scatters: bool
    """ZeRO 1 reduce-scatters the gradients. Otherwise it all-reduces them, as without ZeRO."""
    reduce_bytes: Literal[2, 4]
    """Per parameter, as reduced over the network."""
    pass_reduce_bytes: Literal[2, 4]
    """The same, where ZeRO 2 and 3 reduce after every pass."""
    bucket_params: Count
    """Parameters in one collective of the gradient sync."""
    bucket_params_per_rank: CountOrZero = 0
    """A larger group's buckets grow to this many for each rank, so that its shards still fill the links."""
    vocab_multiple: Count
    """Each device's share of the vocabulary is padded to a multiple of this."""
    stages_by_weights: bool
    """Whether a measured run that lists no stages split them by weights, and not evenly."""
    time: TimeCosts
    memory: MemoryCosts
    launch: LaunchRules
    accuracy: Accuracy
    switches: Switches = Switches()

    __hash__ = HashOnce.__hash__

    def keeps_unfused(self, tensor: Kept) -> bool:
        """Say whether the layers save a tensor that a compiler would have fused away."""
        return tensor in self.memory.keeps and not self.compiled

    def bucket_params_of(self, ranks: int) -> int:
        return max(self.bucket_params, self.bucket_params_per_rank * ranks)
