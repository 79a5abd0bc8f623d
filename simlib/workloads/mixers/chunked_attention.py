"""Llama 4's chunked attention: the sequence is cut into chunks, and no token sees beyond its own."""

from simlib.spec.errors import InputError
from simlib.spec.transformer import Transformer
from simlib.workloads.layer import Layer
from simlib.workloads.mixers.attention import FullAttention
from simlib.workloads.split import Split


class ChunkedAttention(FullAttention):
    """Each token attends to the earlier ones in its chunk of ``model.attention_chunk`` tokens."""

    def check(self, model: Transformer) -> None:
        super().check(model)
        if not model.attention_chunk:
            raise InputError("model.mixers lists chunked_attention: set model.attention_chunk")

    def layer(self, model: Transformer, split: Split) -> Layer:
        """Chunks are masked from each other as packed documents are, so the shorter of the two counts."""
        lengths = (model.attention_chunk, split.document_len, split.seq_len)
        return super().layer(model, split._replace(document_len=min(filter(None, lengths))))
