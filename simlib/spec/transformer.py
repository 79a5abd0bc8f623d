"""A transformer's shape, and what its layouts must divide."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from annotated_types import Ge, Le, MaxLen

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero, HashOnce, NonNegative, Positive, Share
from simlib.spec.job import Job
from simlib.spec.mixers import Mixer, mixer_named
from simlib.spec.model import MAX_EXPERTS, MAX_LAYERS, MAX_MTP_LAYERS, Fault, Model
from simlib.spec.routing import OwnBalancing
from simlib.spec.slots import placement_domains

MAX_SLOTS = 2**18
"""Experts and their copies, over all layers."""

NUMERICS = (
    *("norm_eps", "rope_base", "rope_share", "router_score", "router_normalized", "router_scale"),
    *("router_loss_coeff", "router_loss_by_sequence"),
)
"""The fields of ``Transformer`` that change no prediction, and that only exports use."""

FeedForward = Literal["dense", "experts", "none"]


class LayerKind(NamedTuple):
    """One layer of a transformer: a mixer, which lets tokens see each other, and then a feed-forward part."""

    mixer: str
    feed_forward: FeedForward


@dataclass(frozen=True, kw_only=True)
class Transformer(Model):
    """A decoder-only transformer: a pattern of (mixer, feed-forward) pairs. The defaults are Llama's."""

    kind: Literal["transformer"] = "transformer"
    name: str = "custom"
    layers: Annotated[int, Ge(1), Le(MAX_LAYERS)]
    hidden: Count
    ffn_hidden: Count
    heads: Count
    kv_heads: Count | None = None
    """Query groups; by default as many as ``heads``."""
    head_dim: Count | None = None
    """By default ``hidden / heads``."""
    vocab: Count
    tied_embeddings: bool = False
    gated_mlp: bool = True
    """Three matrices (SwiGLU) in place of two."""
    norm: Literal["rms", "layer"] = "rms"
    """A ``layer`` norm has a bias."""
    qkv_bias: bool = False
    linear_bias: bool = False
    """A bias on the MLP's matrices and the router."""
    attention_bias: bool | None = None
    """A bias on the attention's output; by default as ``linear_bias``."""
    learned_positions: CountOrZero = 0
    """Rows of a learned position table; 0 for rotary positions."""
    dropout: bool = False
    qk_norm: bool = False
    """A norm on the queries and keys."""
    qk_norm_kind: Literal["head", "projection", "weightless"] = "head"
    """It spans each head, or all heads together as in OLMo 2, or each head with no scale as in Llama 4."""
    attention_gate: bool = False
    """The query projection also yields a sigmoid gate on attention's output, as in Qwen3-Next."""
    pre_norms: bool = True
    """A norm on the input of attention and of the MLP. OLMo 2 has ``post_norms`` in their place."""
    post_norms: bool = False
    """A norm on the output of attention and of the MLP."""
    attention_sinks: bool = False
    sliding_window: Count | None = None
    full_attention_every: CountOrZero = 0
    """Every n-th layer ignores ``sliding_window``."""
    full_attention_first: CountOrZero = 0
    """The first n layers ignore ``sliding_window``."""

    mixers: Annotated[tuple[str, ...], MaxLen(MAX_LAYERS)] = ()
    """Each layer's first part, repeated to the model's depth: ``attention``, ``sliding_attention``,
    ``chunked_attention``, ``sparse_attention``, ``gated_delta_net``, ``mamba2`` or ``none``.
    """
    feed_forwards: Annotated[tuple[FeedForward, ...], MaxLen(MAX_LAYERS)] = ()
    """Each layer's second part, likewise: ``dense``, ``experts`` or ``none``."""

    latent_kv_rank: Count | None = None
    """Multi-head latent attention: the width through which keys and values pass."""
    latent_q_rank: Count | None = None
    latent_rope_dim: CountOrZero = 0
    """The part of ``head_dim`` that all heads' keys share."""
    v_head_dim: Count | None = None
    """By default ``head_dim``."""

    attention_chunk: Count | None = None
    """The tokens in each chunk of ``chunked_attention``."""
    index_heads: Count = 64
    """The heads of the indexer of ``sparse_attention``. Its defaults are DeepSeek-V3.2's."""
    index_head_dim: Count = 128
    index_top_k: Count = 2048
    """The keys that the indexer picks for each query."""
    linear_key_heads: Count = 16
    """The query and key heads of ``gated_delta_net``. Its defaults are Megatron's, and Qwen3-Next's."""
    linear_value_heads: Count = 32
    linear_key_dim: Count = 128
    linear_value_dim: Count = 128
    mamba_heads: Count | None = None
    """The heads of ``mamba2``; by default ``2·hidden / mamba_head_dim``."""
    mamba_head_dim: Count = 64
    mamba_state_dim: Count = 128
    mamba_groups: Count = 8
    mamba_chunk: Count = 128
    """The tokens in each chunk of the scan of ``mamba2``."""
    conv_kernel: Count = 4
    """The tokens that the convolution of ``gated_delta_net`` or ``mamba2`` spans."""

    experts: Annotated[int, Ge(0), Le(MAX_EXPERTS)] = 0
    """Routed experts in each MoE layer."""
    top_k: Count = 1
    expert_ffn_hidden: Count | None = None
    """By default ``ffn_hidden``."""
    expert_latent_dim: Count | None = None
    """Tokens are narrowed to this width on their way to the routed experts."""
    shared_experts: CountOrZero = 0
    shared_expert_ffn_hidden: Count | None = None
    """By default the width of a routed expert."""
    shared_expert_gate: bool = False
    """A sigmoid gate, one value a token, on the shared experts' output."""
    dense_layers: CountOrZero = 0
    """Leading layers that have a dense MLP in place of experts."""
    expert_groups: Count = 1
    groups_per_token: Count | None = None
    """Node-limited routing: a token's experts come from this many groups."""
    balancing: OwnBalancing = "aux_loss"
    """What makes its router spread the tokens: an auxiliary loss, or a bias on each expert's score."""
    mtp_layers: Annotated[int, Ge(0), Le(MAX_MTP_LAYERS)] = 0
    """Multi-token-prediction layers; none unless you set it. ``params`` leaves them out."""

    norm_eps: Positive | None = None
    """This and the keys for the rotary positions and the router matter only to exports."""
    rope_base: Positive | None = None
    """The base of the rotary frequencies, which Hugging Face calls ``rope_theta``."""
    rope_share: Share | None = None
    """The share of each head's width that is rotated. Latent attention has ``latent_rope_dim`` instead."""
    router_score: Literal["softmax", "sigmoid"] | None = None
    router_normalized: bool | None = None
    """Whether the weights of a token's chosen experts are made to add up to 1."""
    router_scale: Positive | None = None
    """The factor by which those weights are then multiplied."""
    router_loss_coeff: NonNegative | None = None
    """The weight of the auxiliary loss."""
    router_loss_by_sequence: bool | None = None
    """Whether that loss balances each sequence, and not the micro-batch as a whole."""

    knobs = (*Model.knobs, "split", "kp1", "kp2", "cp_algo", "ulysses_degree", "sequence_parallel")
    __hash__ = HashOnce.__hash__
    __slots__ = ("_known_parts",)

    @property
    def _parts(self) -> "_Parts":
        try:
            return self._known_parts  # type: ignore[attr-defined, no-any-return]
        except AttributeError:
            object.__setattr__(self, "_known_parts", _parts_of(self.pattern()))
            return self._parts

    @property
    def query_groups(self) -> int:
        return self.kv_heads or self.heads

    @property
    def has_kv_heads(self) -> bool:
        return any(mixer.has_kv_heads for mixer in self._parts.mixers)

    @property
    def mixer_names(self) -> tuple[str, ...]:
        return self._parts.mixer_names

    @property
    def qk_dim(self) -> int:
        return self.head_dim or self.hidden // self.heads

    @property
    def v_dim(self) -> int:
        return self.v_head_dim or self.qk_dim

    def pattern(self) -> tuple[LayerKind, ...]:
        """Return each layer's kind, first to last."""
        return tuple(LayerKind(self._mixer(index), self._feed_forward(index)) for index in range(self.layers))

    def _mixer(self, index: int) -> str:
        if self.mixers:
            return self.mixers[index % len(self.mixers)]
        every = self.full_attention_every
        is_full = index < self.full_attention_first or (every and (index + 1) % every == 0)
        return "sliding_attention" if self.sliding_window and not is_full else "attention"

    def _feed_forward(self, index: int) -> FeedForward:
        if self.feed_forwards:
            return self.feed_forwards[index % len(self.feed_forwards)]
        return "experts" if self.experts and index >= self.dense_layers else "dense"

    @property
    def mlp_inputs(self) -> int:
        """The matrices that read an MLP's input."""
        return 2 if self.gated_mlp else 1

    @property
    def moe_layers(self) -> int:
        return len(self.moe_positions)

    @property
    def moe_positions(self) -> tuple[int, ...]:
        """The index of each layer that has experts."""
        return self._parts.moe_positions

    @property
    def expert_width(self) -> int:
        return self.expert_ffn_hidden or self.ffn_hidden

    @property
    def routed_dim(self) -> int:
        """The width of a token as the routed experts take and return it."""
        return self.expert_latent_dim or self.hidden

    @property
    def shared_ffn_hidden(self) -> int:
        return self.shared_experts * (self.shared_expert_ffn_hidden or self.expert_width)

    def check(self, job: Job) -> None:
        for mixer in self._parts.mixers:
            mixer.check(self)
        if self._parts.has_empty_layer:
            raise InputError("model.mixers and model.feed_forwards are both none in one layer: give it one")
        if self.qk_norm_kind != "head" and not self.qk_norm:
            raise InputError(f"model.qk_norm_kind={self.qk_norm_kind} needs model.qk_norm=true")
        if (self.shared_expert_gate or self.shared_expert_ffn_hidden) and not self.shared_experts:
            raise InputError(
                "model.shared_expert_gate and .shared_expert_ffn_hidden need model.shared_experts"
            )
        if self.experts:
            self._check_experts(job)
        elif "experts" in self.feed_forwards:
            raise InputError("model.feed_forwards lists experts, and the model has none: set model.experts")

    def _check_experts(self, job: Job) -> None:
        routing = job.routing
        if self.top_k > self.experts:
            raise InputError(f"model.top_k={self.top_k} exceeds model.experts={self.experts}")
        if self.moe_layers * self.experts > MAX_SLOTS:
            raise InputError(
                f"model.experts={self.experts} in {self.moe_layers} layers: the limit is {MAX_SLOTS} in all"
            )
        if self.dense_layers >= self.layers:
            raise InputError(f"model.dense_layers={self.dense_layers} leaves no MoE layer of {self.layers}")
        if not self.moe_layers:
            raise InputError(f"model.feed_forwards gives no layer the {self.experts} experts: list experts")
        if self.experts % self.expert_groups or (self.groups_per_token or 1) > self.expert_groups:
            raise InputError(
                f"model.expert_groups={self.expert_groups} must divide the {self.experts} experts, "
                "and be at least model.groups_per_token"
            )
        for number, loads in enumerate(
            () if routing.loads is None else (routing.loads, *routing.later_loads), 1
        ):
            if len(loads) not in (self.moe_layers, self.layers) or len(loads[0]) != self.experts:
                window = f" in window {number}" * bool(routing.later_loads)
                raise InputError(
                    f"routing.loads has {len(loads)} layers of {len(loads[0])} experts{window}, "
                    f"and {self.name} has {self.moe_layers} MoE layers of {self.experts}"
                )
        if routing.padded and not routing.capacity_factor:
            raise InputError("routing.padded=true pads to a capacity: set routing.capacity_factor")
        if routing.balancing == "forced" and routing.loads is not None:
            raise InputError(
                "routing.balancing=forced ignores the router, and so routing.loads: give only one"
            )

    def shape_fault(self, job: Job) -> Fault | None:
        layout, parts = job.parallelism, self._parts
        kp1, kp2 = layout.kp1, layout.kp2
        for mixer in parts.mixers:
            if fault := mixer.shape_fault(self, job):
                return fault
        if self.ffn_hidden % kp2 and parts.has_dense:
            return Fault(f"kp2={kp2} does not divide ffn_hidden={self.ffn_hidden}", ("kp2",))
        if self.experts and self.shared_ffn_hidden % kp2:
            return Fault(
                f"kp2={kp2} does not divide the shared experts' width of {self.shared_ffn_hidden}", ("kp2",)
            )
        if layout.split == "CR" and self.hidden % kp1:
            return Fault(f"kp1={kp1} does not divide hidden={self.hidden}, as split=CR needs", ("kp1",))
        if job.train.seq_len % kp1:
            return Fault(f"kp1={kp1} does not divide seq_len={job.train.seq_len}", ("kp1",))
        return None

    def experts_fault(self, job: Job) -> Fault | None:
        if not self.experts:
            return super().experts_fault(job)
        layout = job.parallelism
        ep, etp, spare = layout.ep, layout.etp, layout.redundant_experts
        stage_devices = job.devices // layout.pp
        if min(ep, etp) < 1 or stage_devices % (ep * etp):
            return Fault(
                f"ep·etp = {ep}·{etp} does not divide a stage's {stage_devices} devices", ("ep", "etp")
            )
        if self.expert_width % etp:
            return Fault(f"etp={etp} does not divide an expert's width of {self.expert_width}", ("etp",))
        if spare and layout.placement == "contiguous":
            return Fault(f"redundant_experts={spare} needs placement=global or node_local")
        if spare > (most := min(MAX_EXPERTS, MAX_SLOTS // self.moe_layers - self.experts)):
            return Fault(f"redundant_experts={spare} exceeds the limit of {most} for this model")
        if (self.experts + spare) % ep:
            return Fault(
                f"ep={ep} does not divide {self.experts} experts + {spare} redundant",
                ("ep", "redundant_experts"),
            )
        if (self.experts + spare) // ep > self.experts // placement_domains(job)[0]:
            return Fault(
                f"redundant_experts={spare} would put two copies on one device", ("redundant_experts",)
            )
        return None

    def batch_fault(self, job: Job) -> Fault | None:
        layout, train, kp2 = job.parallelism, job.train, job.parallelism.kp2
        if layout.split == "CR" and train.seq_len % kp2:
            return Fault(f"kp2={kp2} does not divide seq_len={train.seq_len}, as split=CR needs", ("kp2",))
        for mixer in self._parts.mixers:
            if fault := mixer.batch_fault(self, job):
                return fault
        return None


class _Parts(NamedTuple):
    """What the rules ask of a pattern. They ask for every layout, so it is worked out once."""

    mixer_names: tuple[str, ...]
    mixers: tuple[Mixer, ...]
    moe_positions: tuple[int, ...]
    has_dense: bool
    has_empty_layer: bool


def _parts_of(pattern: tuple[LayerKind, ...]) -> _Parts:
    names = tuple(dict.fromkeys(kind.mixer for kind in pattern if kind.mixer != "none"))
    return _Parts(
        names,
        tuple(map(mixer_named, names)),
        tuple(index for index, kind in enumerate(pattern) if kind.feed_forward == "experts"),
        any(kind.feed_forward == "dense" for kind in pattern),
        LayerKind("none", "none") in pattern,
    )
