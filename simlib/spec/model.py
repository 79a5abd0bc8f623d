"""The shape of what is trained."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le

from simlib.spec.dlrm import Dlrm
from simlib.spec.fields import Count, CountOrZero, HashOnce
from simlib.spec.gemm_list import GemmList
from simlib.spec.traced import TracedModel

MAX_LAYERS = 10_000
MAX_EXPERTS = 2**14
MAX_MTP_LAYERS = 16


@dataclass(frozen=True, kw_only=True)
class Transformer(HashOnce):
    """A decoder-only transformer. The defaults are Llama's."""

    kind: Literal["transformer"] = "transformer"
    name: str = "custom"
    layers: Annotated[int, Ge(1), Le(MAX_LAYERS)]
    hidden: Count
    ffn_hidden: Count
    heads: Count
    kv_heads: Count | None = None
    """Query groups; None for as many as ``heads``."""
    head_dim: Count | None = None
    """None for ``hidden / heads``."""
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
    """A bias on the attention's output; None to follow ``linear_bias``."""
    learned_positions: CountOrZero = 0
    """Rows of a learned position table; 0 for rotary positions."""
    dropout: bool = False
    qk_norm: bool = False
    """A norm on each head's queries and keys."""
    post_norms: bool = False
    """A second norm, on the output of attention and of the MLP."""
    attention_sinks: bool = False
    sliding_window: Count | None = None
    full_attention_every: CountOrZero = 0
    """Despite the window, every so-manyth layer sees everything; 0 for none."""
    full_attention_first: CountOrZero = 0
    """So do this many leading layers."""

    latent_kv_rank: Count | None = None
    """Multi-head latent attention: the width through which keys and values pass."""
    latent_q_rank: Count | None = None
    latent_rope_dim: CountOrZero = 0
    """The part of ``head_dim`` that all heads' keys share."""
    v_head_dim: Count | None = None
    """None for ``head_dim``."""

    experts: Annotated[int, Ge(0), Le(MAX_EXPERTS)] = 0
    """Routed experts in each MoE layer."""
    top_k: Count = 1
    expert_ffn_hidden: Count | None = None
    """None for ``ffn_hidden``."""
    shared_experts: CountOrZero = 0
    dense_layers: CountOrZero = 0
    """Leading layers that have a dense MLP in place of experts."""
    expert_groups: Count = 1
    groups_per_token: Count | None = None
    """Node-limited routing: a token's experts come from this many groups."""
    mtp_layers: Annotated[int, Ge(0), Le(MAX_MTP_LAYERS)] = 0
    """Multi-token-prediction layers, which sit with the head."""

    idle_knobs: ClassVar[tuple[str, ...]] = ()
    one_pass: ClassVar[bool] = False
    has_own_batch: ClassVar[bool] = False
    __hash__ = HashOnce.__hash__

    @property
    def query_groups(self) -> int:
        return self.kv_heads or self.heads

    @property
    def qk_dim(self) -> int:
        return self.head_dim or self.hidden // self.heads

    @property
    def v_dim(self) -> int:
        return self.v_head_dim or self.qk_dim

    def window_of(self, layer: int) -> int | None:
        every = self.full_attention_every
        is_full = layer < self.full_attention_first or (every and (layer + 1) % every == 0)
        return None if is_full else self.sliding_window

    @property
    def mlp_inputs(self) -> int:
        """The matrices that read an MLP's input."""
        return 2 if self.gated_mlp else 1

    @property
    def moe_layers(self) -> int:
        return self.layers - self.dense_layers if self.experts else 0

    @property
    def expert_width(self) -> int:
        return self.expert_ffn_hidden or self.ffn_hidden

    @property
    def shared_ffn_hidden(self) -> int:
        return self.shared_experts * self.expert_width


Model = Transformer | TracedModel | GemmList | Dlrm
