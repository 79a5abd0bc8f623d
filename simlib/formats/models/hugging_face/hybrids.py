"""The shapes of the families in which most layers have a recurrent mixer in place of attention."""

from simlib.formats.models.hugging_face import dense, experts
from simlib.formats.models.hugging_face.config import Config, Shape, every, repeating

_MAMBA, _ATTENTION = ("mamba2", "none"), ("attention", "none")
_MLP, _EXPERTS = ("none", "dense"), ("none", "experts")
_NEMOTRON_SIGNS = {"M": _MAMBA, "*": _ATTENTION, "-": _MLP, "E": _EXPERTS}
_NEMOTRON_NAMES = {"mamba": _MAMBA, "attention": _ATTENTION, "mlp": _MLP, "moe": _EXPERTS}
_NEMOTRON_NAMES |= {"linear_attention": _MAMBA, "full_attention": _ATTENTION}


def qwen3_5(config: Config) -> Shape:
    config.require("attn_output_gate", True)
    config.require("use_sliding_window", False)
    config.accept("mlp_only_layers")
    usual = every(config.count("full_attention_interval"), config.layers)
    fulls = config.by_layer("layer_types", {"full_attention": True, "linear_attention": False}) or usual
    return dense.llama(config) | {
        "mixers": repeating(["attention" if is_full else "gated_delta_net" for is_full in fulls]),
        "qk_norm": True,
        "attention_gate": True,
        "linear_key_heads": config.count("linear_num_key_heads"),
        "linear_value_heads": config.count("linear_num_value_heads"),
        "linear_key_dim": config.count("linear_key_head_dim"),
        "linear_value_dim": config.count("linear_value_head_dim"),
        "conv_kernel": config.count("linear_conv_kernel_dim"),
    }


def qwen3_next(config: Config) -> Shape:
    return qwen3_5(config) | experts.qwen_gated_experts(config)


def nemotron_h(config: Config) -> Shape:
    """A layer is one block with one norm: Mamba-2, attention, an MLP of two matrices, or experts."""
    config.require("use_conv_bias", True)
    for name in ("use_bias", "mamba_proj_bias", "attention_bias"):
        config.require(name, False)
    config.accept("expand")  # the heads give the width
    blocks = (
        config.by_layer("layers_block_type", _NEMOTRON_NAMES)
        or config.by_layer("layer_types", _NEMOTRON_NAMES)
        or config.by_layer("hybrid_override_pattern", _NEMOTRON_SIGNS)
    )
    if not blocks:
        raise config.refuse("hybrid_override_pattern", "is missing: it should give each layer's block")
    mixers, feed_forwards = zip(*blocks, strict=True)
    shape = dense.llama(config) | {
        "mixers": mixers,
        "feed_forwards": feed_forwards,
        "gated_mlp": False,
        "head_dim": config.count("attention_head_dim", "head_dim"),
        "mamba_heads": config.count("mamba_num_heads"),
        "mamba_head_dim": config.count("mamba_head_dim"),
        "mamba_state_dim": config.count("ssm_state_size"),
        "mamba_groups": config.count("mamba_n_groups", "n_groups"),
        "mamba_chunk": config.count("mamba_chunk_size", "chunk_size"),
        "conv_kernel": config.count("mamba_d_conv", "conv_kernel"),
    }
    own = experts.routed(config, "n_routed_experts", "moe_intermediate_size") | experts.groups(config)
    own |= experts.shared(config, "moe_shared_expert_intermediate_size")
    own["expert_latent_dim"] = config.optional("moe_latent_size")
    config.require("n_shared_experts", 1)
    if _EXPERTS not in blocks:
        return shape
    config.require("mlp_bias", False)
    return shape | own
