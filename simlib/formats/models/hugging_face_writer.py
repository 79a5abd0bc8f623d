"""A transformer as a Hugging Face ``config.json``, in the first family that has its architecture."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from simlib.formats.models.hugging_face import FAMILIES, Config, Shape
from simlib.spec.errors import InputError
from simlib.spec.transformer import Transformer


def config_of(model: Transformer, seq_len: int) -> Shape:
    """Return a config that reads back as this model, or name what the nearest family lacks."""
    wanted, misses = _architecture(model), []
    for family, fields in _candidates(model, seq_len):
        read = _architecture(Transformer(**FAMILIES[family](Config(Path("config.json"), fields))))
        if read == wanted:
            return {"model_type": family} | fields
        misses.append((family, [name for name in wanted if read[name] != wanted[name]]))
    family, names = min(misses, key=lambda miss: len(miss[1]))
    keys = ", ".join(f"model.{name}" for name in names)
    raise InputError(f"no Hugging Face family has this model; the nearest, {family}, differs in {keys}")


def _architecture(model: Transformer) -> Shape:
    """Return a model's fields with the defaults filled in, so that two spellings of it are equal."""
    pattern = model.pattern()
    return asdict(model) | {
        "name": None,
        "kv_heads": model.query_groups,
        "head_dim": model.qk_dim,
        "v_head_dim": model.v_dim,
        "attention_bias": _has_output_bias(model),
        "expert_ffn_hidden": model.expert_width if model.experts else None,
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
    if model.experts:
        routed = {"num_experts_per_tok": model.top_k}
        local = routed | {"num_local_experts": model.experts}
        narrow = routed | {"moe_intermediate_size": model.expert_width}
        yield "mixtral", grouped | window | local
        yield "qwen3_moe", grouped | bias | narrow | {"num_experts": model.experts}
        yield "gpt_oss", grouped | bias | by_layer | local
        if model.latent_kv_rank and 0 < model.latent_rope_dim < model.qk_dim:
            yield "deepseek_v3", sizes | narrow | _deepseek(model)
        return
    yield "llama", grouped | bias | {"mlp_bias": model.linear_bias}
    yield "mistral", grouped | window
    yield "qwen2", grouped | qwen_window
    yield "qwen3", grouped | bias | qwen_window
    yield "gemma2", grouped | bias | by_layer
    yield "gemma3_text", grouped | bias | by_layer
    yield "gpt_neox", sizes | bias
    if model.learned_positions:
        yield "gpt2", tokens | _gpt2(model)


def _deepseek(model: Transformer) -> Shape:
    return {
        "num_key_value_heads": model.heads,
        "q_lora_rank": model.latent_q_rank,
        "kv_lora_rank": model.latent_kv_rank,
        "qk_nope_head_dim": model.qk_dim - model.latent_rope_dim,
        "qk_rope_head_dim": model.latent_rope_dim,
        "v_head_dim": model.v_dim,
        "n_routed_experts": model.experts,
        "n_shared_experts": model.shared_experts,
        "first_k_dense_replace": model.dense_layers,
        "n_group": model.expert_groups,
        "topk_group": model.groups_per_token or model.expert_groups,
    }


def _gpt2(model: Transformer) -> Shape:
    return {
        "n_layer": model.layers,
        "n_embd": model.hidden,
        "n_inner": model.ffn_hidden,
        "n_head": model.heads,
        "n_positions": model.learned_positions,
    } | dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.1 * model.dropout)
