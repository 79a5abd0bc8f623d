"""DeepSeek's sparse attention (arXiv 2512.02556): latent attention over the keys that an indexer picks."""

from simlib.spec.errors import InputError
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import Layer, weights
from simlib.workloads.linear import plain_linear
from simlib.workloads.mixers.attention import FullAttention
from simlib.workloads.split import Split


class SparseAttention(FullAttention):
    """Each token attends to the ``model.index_top_k`` earlier ones that its indexer scores highest."""

    def window(self, model: Transformer) -> int | None:
        return model.index_top_k

    def check(self, model: Transformer) -> None:
        super().check(model)
        if not model.latent_kv_rank:
            raise InputError("model.mixers lists sparse_attention, which is latent: set model.latent_kv_rank")

    def layer(self, model: Transformer, split: Split) -> Layer:
        heads, dim, tokens = model.index_heads, model.index_head_dim, split.tokens
        return (
            plain_linear(split, tokens, model.latent_q_rank or model.hidden, heads * dim)
            + plain_linear(split, tokens, model.hidden, dim + heads, parts=2)
            + weights(2 * dim)
            + super().layer(model, split)
        )
