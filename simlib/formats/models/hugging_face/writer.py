"""A transformer as a Hugging Face ``config.json``, in the first family that has its architecture."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from simlib.formats.models.hugging_face.config import Config, Shape
from simlib.formats.models.hugging_face.families import FAMILIES
from simlib.formats.models.hugging_face.numerics import numeric_fields
from simlib.spec.errors import InputError
from simlib.spec.transformer import NUMERICS, Transformer


def config_of(model: Transformer, seq_len: int) -> Shape:
    """Return a config that reads back as this model, or name what the nearest family lacks."""
    wanted, misses = _architecture(model), []
    for family, fields in _candidates(model, seq_len):
        config = Config(Path("config.json"), FAMILIES[family].defaults | fields)
        read = _architecture(Transformer(**FAMILIES[family].shape(config)))
        if read == wanted:
            return {"model_type": family} | fields | numeric_fields(model, family)
        misses.append((family, [name for name in wanted if read[name] != wanted[name]]))
    family, names = min(misses, key=lambda miss: len(miss[1]))
    keys = ", ".join(f"model.{name}" for name in names)
    raise InputError(f"no Hugging Face family has this model; the nearest, {family}, differs in {keys}")


def _architecture(model: Transformer) -> Shape:
    """Return a model's fields with the defaults filled in, so that two spellings of it are equal."""
    pattern = model.pattern()
    return asdict(model) | {
        **dict.fromkeys(NUMERICS),
        "name": None,
        "balancing": None,
        "kv_heads": model.query_groups,
        "head_dim": model.qk_dim,
        "v_head_dim": model.v_dim,
        "attention_bias": _has_output_bias(model),
        "expert_ffn_hidden": model.expert_width if model.experts else None,
        "shared_experts": model.shared_ffn_hidden,
        "shared_expert_ffn_hidden": None,
        "dense_layers": None,
        "groups_per_token": model.groups_per_token or model.expert_groups,
        "mixers": [layer.mixer for layer in pattern],
        "feed_forwards": [layer.feed_forward for layer in pattern],
        "full_attention_every": None,
        "full_attention_first": None,
    }


def _has_output_bias(model: Transformer) -> bool:
    return model.linear_bias if model.attention_bias is None else model.attention_bias


def _candidates(model: Transformer, seq_len: int) -> Iterator[tuple[str, Shape]]:
    """Yield each family that may fit, with only the fields that its class in transformers acts on."""
    tokens = {"vocab_size": model.vocab, "tie_word_embeddings": model.tied_embeddings}
    sizes = tokens | {
        "num_hidden_layers": model.layers,
        "hidden_size": model.hidden,
        "intermediate_size": model.ffn_hidden,
        "num_attention_heads": model.heads,
        "max_position_embeddings": seq_len,
    }
    grouped = sizes | {"num_key_value_heads": model.query_groups, "head_dim": model.qk_dim}
    bias = {"attention_bias": _has_output_bias(model)}
    window = {"sliding_window": model.sliding_window}
    kinds = ["sliding" if layer.mixer == "sliding_attention" else "full" for layer in model.pattern()]
    by_layer = window | {"layer_types": [f"{kind}_attention" for kind in kinds]}
    qwen_window = by_layer | {"use_sliding_window": True} if model.sliding_window else {}
    is_hybrid = "gated_delta_net" in model.mixers
    if model.experts:
        routed = {"num_experts_per_tok": model.top_k}
        local = routed | {"num_local_experts": model.experts}
        narrow = routed | {"moe_intermediate_size": model.expert_width}
        yield "mixtral", grouped | window | local
        plain = [index for index, layer in enumerate(model.pattern()) if layer.feed_forward == "dense"]
        qwen = narrow | {"num_experts": model.experts} | ({"mlp_only_layers": plain} if plain else {})
        gated = qwen | {"shared_expert_intermediate_size": model.shared_ffn_hidden}
        yield "qwen3_moe", grouped | bias | qwen
        yield "gpt_oss", grouped | bias | by_layer | local
        if model.latent_kv_rank and 0 < model.latent_rope_dim < model.qk_dim:
            yield "deepseek_v3", sizes | narrow | _latent(model) | _deepseek_experts(model)
        glm = {"attention_bias": model.qkv_bias, "use_qk_norm": model.qk_norm}
        yield "glm4_moe", grouped | glm | narrow | _deepseek_experts(model)
        yield "minimax_m2", grouped | local
        if model.shared_expert_gate:
            yield "qwen2_moe", grouped | qwen_window | gated | {"qkv_bias": model.qkv_bias}
            if is_hybrid:
                yield "qwen3_next", grouped | bias | gated | _delta_net(model)
        return
    yield "llama", grouped | bias | {"mlp_bias": model.linear_bias}
    yield "mistral", grouped | window
    yield "qwen2", grouped | qwen_window
    yield "qwen3", grouped | bias | qwen_window
    yield "gemma2", grouped | bias | by_layer
    yield "gemma3_text", grouped | bias | by_layer
    yield "gpt_neox", sizes | bias
    yield "olmo2", grouped | bias
    yield "olmo3", grouped | bias | by_layer
    yield "seed_oss", grouped | _seed_oss(model)
    if is_hybrid:
        yield "qwen3_5_text", grouped | bias | _delta_net(model)
    if model.learned_positions:
        yield "gpt2", tokens | _gpt2(model)


def _latent(model: Transformer) -> Shape:
    return {
        "num_key_value_heads": model.heads,
        "q_lora_rank": model.latent_q_rank,
        "kv_lora_rank": model.latent_kv_rank,
        "qk_nope_head_dim": model.qk_dim - model.latent_rope_dim,
        "qk_rope_head_dim": model.latent_rope_dim,
        "v_head_dim": model.v_dim,
    }


def _deepseek_experts(model: Transformer) -> Shape:
    return {
        "n_routed_experts": model.experts,
        "n_shared_experts": model.shared_experts,
        "first_k_dense_replace": model.dense_layers,
        "n_group": model.expert_groups,
        "topk_group": model.groups_per_token or model.expert_groups,
    }


def _delta_net(model: Transformer) -> Shape:
    kinds = ["linear" if layer.mixer == "gated_delta_net" else "full" for layer in model.pattern()]
    return {
        "layer_types": [f"{kind}_attention" for kind in kinds],
        "linear_num_key_heads": model.linear_key_heads,
        "linear_num_value_heads": model.linear_value_heads,
        "linear_key_head_dim": model.linear_key_dim,
        "linear_value_head_dim": model.linear_value_dim,
        "linear_conv_kernel_dim": model.conv_kernel,
    }


def _seed_oss(model: Transformer) -> Shape:
    return {
        "attention_bias": model.qkv_bias,
        "attention_out_bias": _has_output_bias(model),
        "mlp_bias": model.linear_bias,
    } | dict.fromkeys(("residual_dropout", "attention_dropout"), 0.1 * model.dropout)


def _gpt2(model: Transformer) -> Shape:
    return {
        "n_layer": model.layers,
        "n_embd": model.hidden,
        "n_inner": model.ffn_hidden,
        "n_head": model.heads,
        "n_positions": model.learned_positions,
    } | dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.1 * model.dropout)
