"""The shape of what is trained."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.fields import Count, CountOrZero, HashOnce

MAX_LAYERS = 10_000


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
    """A bias on the attention output and on the MLP's matrices."""
    learned_positions: CountOrZero = 0
    """Rows of a learned position table; 0 for rotary positions."""
    dropout: bool = False

    __hash__ = HashOnce.__hash__

    @property
    def query_groups(self) -> int:
        return self.kv_heads or self.heads

    @property
    def qk_dim(self) -> int:
        return self.head_dim or self.hidden // self.heads

    @property
    def v_dim(self) -> int:
        return self.qk_dim


Model = Transformer
