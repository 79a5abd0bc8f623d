"""A ``model_type`` that is not in the table, read as the family whose keys it has."""

import re

from simlib.formats.models.hugging_face.config import Config
from simlib.formats.models.hugging_face.families import FAMILIES

_MARKS = {
    "nemotron_h": ("mamba_num_heads",),
    "qwen3_next": ("linear_num_value_heads", "num_experts"),
    "qwen3_5_text": ("linear_num_value_heads",),
    "deepseek_v32": ("index_topk",),
    "deepseek_v3": ("kv_lora_rank",),
    "llama4_text": ("intermediate_size_mlp",),
    "glm4_moe": ("n_routed_experts",),
    "qwen2_moe": ("shared_expert_intermediate_size",),
    "qwen3_moe": ("moe_intermediate_size",),
    "gpt_oss": ("swiglu_limit", "num_local_experts"),
    "minimax_m2": ("qk_norm_type", "num_local_experts"),
    "mixtral": ("num_local_experts",),
    "gemma3_text": ("query_pre_attn_scalar", "sliding_window_pattern"),
    "gemma2": ("query_pre_attn_scalar",),
    "gpt2": ("n_embd",),
    "gpt_neox": ("rotary_pct",),
    "seed_oss": ("attention_out_bias",),
    "smollm3": ("no_rope_layer_interval",),
    "internlm3": ("qkv_bias", "bias"),
    "qwen3": ("use_sliding_window", "attention_bias"),
    "qwen2": ("use_sliding_window",),
    "mistral": ("sliding_window",),
    "llama": (),
}
"""The keys by which each family is told from those below it."""

_SHAPELESS = re.compile(
    "|".join(
        (
            r"_.*|architectures|auto_map|model_type|transformers.*|.*dtype|.*_token_(id|index)|tokenizer_class",
            r"quantization_config|use_cache|cache_implementation|output_.*|return_dict|num_logits_to_keep",
            r"pretraining_tp|ep_size|use_mamba_kernels|residual_in_fp32|summary_.*|task_specific_params",
            r"init_method|initializer_range|rescale_prenorm_residual|time_step_.*|.*_eps(ilon)?|.*drop(out)?(_prob)?",
            r"(.*_)?max_position_embeddings|initial_context_length|n_ctx|rope_.*|(partial_)?rotary_.*",
            r"(attention|embedding|residual)_multiplier|logits_scaling|.*_softcapping|query_pre_attn_scalar",
            r"attn_scale|attn_temperature_tuning|floor_scale|swiglu_limit|layernorm_.*_beta|qk_head_dim",
            r"router_(aux_loss_coef|jitter_noise)|aux_loss_alpha|seq_aux|norm_topk_prob|routed_scaling_factor",
            r"scoring_func|topk_method|use_routing_bias|moe_shared_expert_overlap|use_parallel_residual",
            r"num_nextn_predict_layers|(.*_)?mtp(_.*)?|(.*_)?hidden_act(ivation)?|activation_function",
        )
    )
)
"""The known families' keys that leave the shape alone. Prediction layers are set by ``model.mtp_layers``."""


def nearest_family(config: Config) -> str:
    """Return the family whose class ``architectures`` names, or else the first whose marks the config has."""
    classes = str(config.get("architectures")).lower()
    named = (family for family in FAMILIES if f"'{family.replace('_', '')}for" in classes.replace("_", ""))
    given = set(config.unread())
    return next(named, None) or next(family for family, marks in _MARKS.items() if given.issuperset(marks))


def foreign_keys(config: Config, family: str) -> list[str]:
    """Return the keys that reading a config as a family has left, and that may change the shape.

    Llama's keys with another activation function often mean an MLP of two matrices, so that counts too.
    """
    keys = [key for key in config.unread() if not _SHAPELESS.fullmatch(key)]
    kinds = config.get("layer_types")
    if isinstance(kinds, list) and all(kind == "full_attention" for kind in kinds):
        keys = [key for key in keys if key != "layer_types"]
    is_swiglu = config.get("hidden_act") in (None, "silu", "swish")
    return keys if is_swiglu or family in ("gemma2", "gemma3_text", "gpt_neox") else [*keys, "hidden_act"]
