"""Each ``model_type`` that is read. The defaults are those of its config class in transformers."""

from collections.abc import Callable
from dataclasses import dataclass, field

from simlib.formats.models.hugging_face import dense, experts, hybrids
from simlib.formats.models.hugging_face.config import Config, Shape


@dataclass(frozen=True)
class Family:
    read: Callable[[Config], Shape]
    defaults: Shape = field(default_factory=dict)
    """The config's keys where it leaves them out."""
    fixed: Shape = field(default_factory=dict)
    """The fields of ``Transformer`` that the family has whatever its config says."""

    def shape(self, config: Config) -> Shape:
        """Return the fields of ``Transformer``, from a config that has its defaults."""
        return self.read(config) | self.fixed


def _heads(groups: int | None, head_dim: int | None = None) -> Shape:
    return {"num_key_value_heads": groups, "head_dim": head_dim}


def _experts(name: str, count: int, top_k: int, width: int | None = None) -> Shape:
    return {name: count, "num_experts_per_tok": top_k, "moe_intermediate_size": width}


_NO_MLP_BIAS = {"linear_bias": False}
_ONLY_QKV_BIAS = _NO_MLP_BIAS | {"attention_bias": False}
_NO_BIAS = _ONLY_QKV_BIAS | {"qkv_bias": False}
_BIASED = {"balancing": "bias"}  # its router, if it has one
_WHOLE_QK_NORM = {"qk_norm": True, "qk_norm_kind": "projection"}
_OLMO = _NO_MLP_BIAS | _WHOLE_QK_NORM | {"pre_norms": False, "post_norms": True}

_NO_ROPE = {"no_rope_layer_interval": 4}
_SEED_OSS = _heads(8, 128) | {"attention_bias": True, "residual_dropout": 0.1}
_QWEN2_MOE = _heads(16) | _experts("num_experts", 60, 4, 1408)
_QWEN2_MOE |= {"shared_expert_intermediate_size": 5632, "sliding_window": 4096, "max_window_layers": 28}
_GLM4_MOE = _heads(8) | _experts("n_routed_experts", 128, 8, 1408)
_GLM4_MOE |= {"n_shared_experts": 1, "first_k_dense_replace": 1}
_MINIMAX_M2 = _heads(8, 128) | _experts("num_local_experts", 256, 8)
_LLAMA4 = _heads(8, 128) | _experts("num_local_experts", 16, 1) | _NO_ROPE
_LLAMA4 |= {"intermediate_size_mlp": 16384, "interleave_moe_layer_step": 1, "attention_chunk_size": 8192}
_DEEPSEEK_V32 = _experts("n_routed_experts", 256, 8, 2048)
_DEEPSEEK_V32 |= {"n_shared_experts": 1, "first_k_dense_replace": 3, "n_group": 8, "topk_group": 4}
_DEEPSEEK_V32 |= {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}
_DEEPSEEK_V32 |= {"v_head_dim": 128, "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048}
_DELTA_NET = {"linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_conv_kernel_dim": 4}
_DELTA_NET |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128, "full_attention_interval": 4}
_QWEN3_NEXT = _DELTA_NET | _heads(2, 256) | _experts("num_experts", 512, 10, 512)
_QWEN3_NEXT |= {"shared_expert_intermediate_size": 512, "intermediate_size": 5632}
_NEMOTRON_H = _heads(8, 128) | _experts("n_routed_experts", 8, 2, 7688)
_NEMOTRON_H |= {"moe_shared_expert_intermediate_size": 7688, "mamba_num_heads": 128, "mamba_head_dim": 64}
_NEMOTRON_H |= {"ssm_state_size": 128, "n_groups": 8, "conv_kernel": 4, "chunk_size": 128}

FAMILIES = {
    "deepseek_v2": Family(experts.deepseek),
    "deepseek_v3": Family(experts.deepseek, fixed=_BIASED),
    "deepseek_v32": Family(experts.deepseek_v32, _DEEPSEEK_V32, _NO_MLP_BIAS | _BIASED),
    "gemma2": Family(dense.gemma2),
    "gemma3_text": Family(dense.gemma3),
    "glm4_moe": Family(experts.glm4_moe, _GLM4_MOE, _ONLY_QKV_BIAS | _BIASED),
    "gpt2": Family(dense.gpt2),
    "gpt_neox": Family(dense.gpt_neox),
    "gpt_oss": Family(experts.gpt_oss),
    "granite": Family(dense.llama),
    "internlm3": Family(dense.internlm3, _heads(2, 128)),
    "kimi_k2": Family(experts.deepseek, fixed=_BIASED),
    "llama": Family(dense.llama),
    "llama4_text": Family(experts.llama4, _LLAMA4, _NO_MLP_BIAS),
    "minimax_m2": Family(experts.minimax_m2, _MINIMAX_M2, _NO_BIAS | _WHOLE_QK_NORM | _BIASED),
    "mistral": Family(dense.mistral),
    "mixtral": Family(experts.mixtral),
    "nemotron_h": Family(hybrids.nemotron_h, _NEMOTRON_H, _BIASED),
    "olmo2": Family(dense.llama, fixed=_OLMO),
    "olmo3": Family(dense.olmo3, {"sliding_window": 4096}, _OLMO),
    "phi3": Family(dense.phi3, fixed=_NO_BIAS),
    "qwen2": Family(dense.qwen, fixed={"qkv_bias": True}),
    "qwen2_moe": Family(experts.qwen2_moe, _QWEN2_MOE, _ONLY_QKV_BIAS),
    "qwen3": Family(dense.qwen3),
    "qwen3_5_moe_text": Family(hybrids.qwen3_next, _QWEN3_NEXT | _experts("num_experts", 256, 8, 512)),
    "qwen3_5_text": Family(hybrids.qwen3_5, _DELTA_NET | _heads(4, 256)),
    "qwen3_moe": Family(experts.qwen3_moe),
    "qwen3_next": Family(hybrids.qwen3_next, _QWEN3_NEXT),
    "qwen3_vl_text": Family(dense.qwen3),
    "seed_oss": Family(dense.seed_oss, _SEED_OSS),
    "smollm3": Family(dense.smollm3, _heads(4) | _NO_ROPE | {"tie_word_embeddings": True}),
}

WRAPPERS = {
    "gemma3": "gemma3_text",
    "kimi_k25": "kimi_k2",
    "llama4": "llama4_text",
    "llava": "llama",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
    "qwen3_vl": "qwen3_vl_text",
}
"""The multimodal models, each with the family of its ``text_config`` where that names none."""

NEEDS_QUERY_GROUPS = (
    *("gemma2", "gemma3_text", "gpt_oss", "mistral", "mixtral"),
    *("qwen2", "qwen3", "qwen3_moe", "qwen3_vl_text"),
)
"""Without ``num_key_value_heads`` these do not have a query group for each head, so they must give it."""


def _sizes(layers: int, hidden: int, ffn_hidden: int, heads: int, vocab: int) -> Shape:
    names = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "vocab_size")
    return dict(zip(names, (layers, hidden, ffn_hidden, heads, vocab), strict=True))


NESTED_DEFAULTS = {
    "gemma3_text": _sizes(26, 2304, 9216, 8, 262208) | _heads(4) | {"sliding_window": 4096},
    "llama": _sizes(32, 4096, 11008, 32, 32000),
    "llama4_text": _sizes(48, 5120, 8192, 40, 202048),
    "mistral": _sizes(32, 4096, 14336, 32, 32000) | _heads(8) | {"sliding_window": 4096},
    "qwen3_5_moe_text": _sizes(40, 2048, 5632, 16, 248320),
    "qwen3_5_text": _sizes(32, 4096, 12288, 16, 248320),
}
"""transformers leaves out of a nested ``text_config`` whatever equals the defaults of its class."""
