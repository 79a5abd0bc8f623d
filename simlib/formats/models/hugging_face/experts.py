"""The shapes of the families that have softmax attention and a mixture of experts."""

from simlib.formats.models.hugging_face import dense
from simlib.formats.models.hugging_face.config import Config, Shape, every, repeating
from simlib.spec.model import MAX_EXPERTS


def routed(config: Config, count: str, width: str = "intermediate_size") -> Shape:
    return {
        "experts": config.count(count, "num_local_experts", most=MAX_EXPERTS),
        "top_k": config.count("num_experts_per_tok", "experts_per_token"),
        "expert_ffn_hidden": config.count(width),
    }


def shared(config: Config, name: str) -> Shape:
    """Read the shared expert's width, as a number of routed experts' widths where it is a whole one."""
    width = config.count(name, least=0)
    count, rest = divmod(width, config.count("moe_intermediate_size"))
    return {"shared_experts": 1, "shared_expert_ffn_hidden": width} if rest else {"shared_experts": count}


def groups(config: Config) -> Shape:
    return {
        "expert_groups": config.optional("n_group") or 1,
        "groups_per_token": config.optional("topk_group"),
    }


def _layers_with_experts(has_experts: list[bool]) -> Shape:
    """Give them as ``dense_layers`` where the dense ones all lead, since every trainer has that setting."""
    if has_experts == sorted(has_experts):
        return {"dense_layers": has_experts.count(False)}
    return {"feed_forwards": repeating(["experts" if has else "dense" for has in has_experts])}


def mixtral(config: Config) -> Shape:
    return dense.mistral(config) | routed(config, "num_local_experts")


def _qwen_experts(config: Config) -> Shape:
    plain = config.layer_numbers("mlp_only_layers") or set()
    stepped = every(config.optional("decoder_sparse_step") or 1, config.layers)
    layers = _layers_with_experts([has and index not in plain for index, has in enumerate(stepped)])
    return routed(config, "num_experts", "moe_intermediate_size") | layers


def qwen_gated_experts(config: Config) -> Shape:
    """Read routed experts beside a shared one that has a gate."""
    own = shared(config, "shared_expert_intermediate_size")
    return _qwen_experts(config) | own | {"shared_expert_gate": own["shared_experts"] > 0}


def qwen2_moe(config: Config) -> Shape:
    """Its window is on every other one of the first ``max_window_layers``, which is not as in Qwen2."""
    windowed = config.count("max_window_layers", least=0)
    fulls = [index % 2 == 1 or index >= windowed for index in range(config.layers)]
    attention = dense.switched_window(config, fulls) | {"qkv_bias": config.switch("qkv_bias", default=True)}
    return dense.llama(config) | attention | qwen_gated_experts(config)


def qwen3_moe(config: Config) -> Shape:
    return dense.qwen(config) | {"qk_norm": True} | _qwen_experts(config)


def gpt_oss(config: Config) -> Shape:
    has_bias = config.switch("attention_bias", default=True)
    own = {"qkv_bias": has_bias, "attention_bias": has_bias, "linear_bias": True, "attention_sinks": True}
    return dense.llama(config) | own | dense.window(config, period=2) | routed(config, "num_local_experts")


def _deepseek_experts(config: Config) -> Shape:
    config.require("moe_layer_freq", 1)
    own = {
        "shared_experts": config.optional("n_shared_experts", 0) or 0,
        "dense_layers": config.optional("first_k_dense_replace", 0) or 0,
    }
    return routed(config, "n_routed_experts", "moe_intermediate_size") | groups(config) | own


def deepseek(config: Config) -> Shape:
    config.require("attention_bias", False)
    rope_dim = config.count("qk_rope_head_dim")
    latent = {
        "kv_heads": None,
        "head_dim": config.count("qk_nope_head_dim") + rope_dim,
        "v_head_dim": config.count("v_head_dim"),
        "latent_q_rank": config.optional("q_lora_rank"),
        "latent_kv_rank": config.count("kv_lora_rank"),
        "latent_rope_dim": rope_dim,
    }
    return dense.llama(config) | latent | _deepseek_experts(config)


def deepseek_v32(config: Config) -> Shape:
    config.by_layer("layer_types", dict.fromkeys(("indexed_attention", "deepseek_sparse_attention")))
    shape = deepseek(config) | {
        "mixers": ("sparse_attention",),
        "index_heads": config.count("index_n_heads"),
        "index_head_dim": config.count("index_head_dim"),
        "index_top_k": config.count("index_topk"),
        "experts": config.count("num_experts", "n_routed_experts", most=MAX_EXPERTS),
    }
    listed = config.by_layer("mlp_layer_types", {"dense": False, "sparse": True})
    return shape | {"dense_layers": 0} | _layers_with_experts(listed) if listed else shape


def glm4_moe(config: Config) -> Shape:
    return dense.llama(config) | _deepseek_experts(config) | {"qk_norm": config.switch("use_qk_norm")}


def minimax_m2(config: Config) -> Shape:
    """Its config keeps the switches of MiniMax-M1, of which transformers builds only one setting."""
    config.by_layer("attn_type_list", {1: "attention"})
    config.require("use_qk_norm", True)
    config.require("qk_norm_type", "per_layer")
    config.require("shared_intermediate_size", 0)
    config.accept("mlp_intermediate_size", "shared_moe_mode")
    return dense.llama(config) | routed(config, "num_experts")


def llama4(config: Config) -> Shape:
    """The layers that have rotary positions attend within chunks, and the others see everything."""
    chunk, rotated = config.optional("attention_chunk_size"), dense.has_rope(config)
    kinds = config.by_layer("layer_types", {"full_attention": False, "chunked_attention": True}) or rotated
    mixers = repeating(["chunked_attention" if is_chunked else "attention" for is_chunked in kinds])
    has_experts = every(config.count("interleave_moe_layer_step"), config.layers)
    if (listed := config.layer_numbers("moe_layers")) is not None:
        has_experts = [index in listed for index in range(config.layers)]
    shape = dense.llama(config) | {"ffn_hidden": config.count("intermediate_size_mlp")}
    if any(has_experts):
        shape |= routed(config, "num_local_experts") | _layers_with_experts(has_experts)
        shape["shared_experts"] = 1
    else:
        config.accept("num_local_experts", "num_experts_per_tok")
    if config.switch("use_qk_norm", default=True):
        shape |= {"qk_norm": True, "qk_norm_kind": "weightless"}
    return shape | {"attention_chunk": chunk, "mixers": mixers} if chunk else shape
