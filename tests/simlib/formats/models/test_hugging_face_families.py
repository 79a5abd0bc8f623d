"""Each family's reader, held to the model that transformers builds from the same config."""

import json

import pytest

from simlib import InputError
from simlib.formats.models.hugging_face import read_config
from simlib.formats.models.hugging_face.families import FAMILIES
from tests.jobs import changed, job_of, run

SIZES = {
    "num_hidden_layers": 8,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_attention_heads": 16,
    "vocab_size": 320,
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0),
}
GROUPED = {"num_key_value_heads": 4, "head_dim": 8}
BIASED = GROUPED | {"attention_bias": True, "mlp_bias": True}
LOCAL = GROUPED | {"num_local_experts": 4, "num_experts_per_tok": 2}
NARROW = {"num_experts_per_tok": 2, "moe_intermediate_size": 24}
QWEN = GROUPED | NARROW | {"num_experts": 4}
SHARED = QWEN | {"shared_expert_intermediate_size": 40}
ROUTED = NARROW | {"n_routed_experts": 4, "n_shared_experts": 2, "first_k_dense_replace": 2}
ROUTED |= {"n_group": 2, "topk_group": 1}
LATENT = ROUTED | {"num_key_value_heads": 16, "q_lora_rank": 20, "kv_lora_rank": 12, "v_head_dim": 6}
LATENT |= {"qk_nope_head_dim": 8, "qk_rope_head_dim": 4}
DELTA = {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_conv_kernel_dim": 3}
DELTA |= {"linear_key_head_dim": 10, "linear_value_head_dim": 14, "full_attention_interval": 3}
MAMBA = GROUPED | {"mamba_num_heads": 6, "mamba_head_dim": 10, "ssm_state_size": 14, "n_groups": 2}
MAMBA |= {"hybrid_override_pattern": "M-M*-MM-", "conv_kernel": 3}
MAMBA_EXPERTS = MAMBA | NARROW | {"hybrid_override_pattern": "MEM*EM-E", "n_routed_experts": 4}
MAMBA_EXPERTS |= {"moe_shared_expert_intermediate_size": 40}
WINDOW = {"use_sliding_window": True, "sliding_window": 16}

# Each family's configs, beyond the sizes. An empty one takes everything else from the defaults.
CONFIGS = {
    "deepseek_v2": [LATENT],
    "deepseek_v3": [LATENT],
    "deepseek_v32": [
        {"num_attention_heads": 128},
        LATENT | {"index_n_heads": 3, "index_head_dim": 10, "mlp_layer_types": ["sparse", "dense"] * 4},
    ],
    "gemma2": [GROUPED | {"sliding_window": 16}],
    "gemma3_text": [GROUPED | {"sliding_window": 16}],
    "glm4_moe": [{}, BIASED | ROUTED | {"use_qk_norm": True}],
    "gpt2": [{"n_layer": 8, "n_embd": 96, "n_head": 16, "n_positions": 8192}],
    "gpt_neox": [{}],
    "gpt_oss": [LOCAL | {"sliding_window": 16}],
    "granite": [{}, BIASED | {"tie_word_embeddings": True}],
    "internlm3": [{}, GROUPED | {"qkv_bias": True, "bias": True}],
    "kimi_k2": [LATENT],
    "llama": [BIASED],
    "llama4_text": [
        {},
        LOCAL | {"interleave_moe_layer_step": 2, "intermediate_size_mlp": 48, "no_rope_layers": []},
        LOCAL | {"moe_layers": [1, 2, 7], "no_rope_layers": [0, 1] * 4, "attention_bias": True},
        {"moe_layers": [], "attention_chunk_size": None},
    ],
    "minimax_m2": [{}, LOCAL | BIASED],
    "mistral": [GROUPED | {"sliding_window": 16}],
    "mixtral": [LOCAL],
    "nemotron_h": [
        {"num_hidden_layers": 4, "layers_block_type": ["mamba", "moe", "attention", "mlp"]},
        MAMBA | {"mlp_bias": True},
        MAMBA_EXPERTS,
        MAMBA_EXPERTS | {"moe_latent_size": 32},
    ],
    "olmo2": [{}, BIASED],
    "olmo3": [{}, GROUPED | {"layer_types": ["full_attention", *["sliding_attention"] * 3] * 2}],
    "phi3": [{}, BIASED],
    "qwen2": [GROUPED | WINDOW | {"max_window_layers": 3}],
    "qwen2_moe": [
        {},
        SHARED | WINDOW | {"max_window_layers": 5, "qkv_bias": False, "decoder_sparse_step": 2},
    ],
    "qwen3": [GROUPED],
    "qwen3_5_moe_text": [{}, SHARED | DELTA],
    "qwen3_5_text": [{}, GROUPED | DELTA | {"attention_bias": True}],
    "qwen3_moe": [QWEN, QWEN | {"mlp_only_layers": [0, 5]}],
    "qwen3_next": [{}, SHARED | DELTA | {"mlp_only_layers": [0]}],
    "qwen3_vl_text": [GROUPED],
    "seed_oss": [{}, BIASED | {"attention_bias": False, "attention_out_bias": True}],
    "smollm3": [{}, BIASED | WINDOW],
}
# Kimi-K2 has no class in transformers, and Qwen3-VL's text has none with an output head.
NEAREST_CLASS = {"kimi_k2": "deepseek_v3", "qwen3_vl_text": "qwen3"}
MIXERS = {
    "full_attention": "attention",
    "linear_attention": "gated_delta_net",
    "indexed_attention": "sparse_attention",
}


@pytest.fixture
def read(tmp_path):
    def read(fields):
        (tmp_path / "config.json").write_text(json.dumps(fields))
        return read_config(tmp_path / "config.json", "mine").model

    return read


def params_of(model):
    return run(changed(job_of(), model=model)).params


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_builds_the_same_parameters_and_layers(family, read):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    for own in CONFIGS[family]:
        model = read({"model_type": family} | SIZES | own)
        config = AutoConfig.for_model(NEAREST_CLASS.get(family, family), **SIZES | own)
        with torch.device("meta"):
            assert params_of(model) == AutoModelForCausalLM.from_config(config).num_parameters(), own
        if family != "nemotron_h" and (kinds := getattr(config, "layer_types", None)):
            assert [layer.mixer for layer in model.pattern()] == [MIXERS.get(kind, kind) for kind in kinds]
        saved = read(json.loads(config.to_json_string()))
        assert params_of(saved) == params_of(model) and saved.pattern() == model.pattern()
        if family == "qwen3_vl_text":  # its own class has another rotary base than the one built above
            saved = read(json.loads(AutoConfig.for_model(family, **SIZES | own).to_json_string()))
        if family not in ("kimi_k2", "nemotron_h"):
            assert (saved.norm_eps, saved.rope_base) == (model.norm_eps, model.rope_base)


@pytest.mark.parametrize("wrapper", ["llama4", "qwen3_5", "qwen3_5_moe"])
def test_a_nested_config_takes_the_defaults_of_its_class(wrapper, read):
    from transformers import AutoConfig

    whole = json.loads(AutoConfig.for_model(wrapper).to_json_string(use_diff=False))
    assert read({"model_type": wrapper, "text_config": {"use_cache": True}}) == read(whole)


@pytest.mark.parametrize(
    ("family", "own"),
    [
        ("llama", BIASED | {"rope_theta": 1e6, "hidden_act": "silu", "layer_types": ["full_attention"] * 8}),
        ("mixtral", LOCAL),
        ("qwen2_moe", SHARED),
        ("deepseek_v3", LATENT),
        ("qwen3_next", SHARED | DELTA),
        ("nemotron_h", MAMBA_EXPERTS),
        ("olmo2", {"architectures": ["Olmo2ForCausalLM"]}),
    ],
)
def test_an_unknown_type_is_read_by_its_keys_or_refused_for_one(family, own, read):
    ours = SIZES | own | {"model_type": "ours"}
    with pytest.warns(UserWarning, match=f"'ours' is unknown, and is read as {family},"):
        assert read(ours) == read(ours | {"model_type": family})
    with pytest.raises(InputError, match="its cross_attention_layers may change the shape"):
        read(ours | {"cross_attention_layers": [3]})


@pytest.mark.parametrize(
    ("family", "own", "words"),
    [
        ("ours", {"hidden_act": "relu2"}, "its hidden_act may"),
        ("ours", {"layer_types": ["conv"] * 8}, "its layer_types may"),
        ("ours", {"kv_lora_rank": 8}, "as deepseek_v3 its qk_rope_head_dim is missing"),
        ("nemotron_h", {}, "hybrid_override_pattern is missing"),
        ("nemotron_h", {"hybrid_override_pattern": "M-"}, "each of the 8 layers"),
        ("nemotron_h", {"hybrid_override_pattern": "M-M-M-MX"}, "has 'X'"),
        ("nemotron_h", MAMBA | {"use_bias": True}, "use_bias is True"),
        ("minimax_m2", {"attn_type_list": [0, 1] * 4}, "attn_type_list has 0"),
        ("qwen3_next", {"mlp_only_layers": "all"}, "mlp_only_layers is 'all'"),
        ("qwen3_next", {"layer_types": [[]] * 8}, "layer_types has"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(family, own, words, read):
    with pytest.raises(InputError, match=words):
        read({"model_type": family} | SIZES | own)


@pytest.mark.parametrize(
    ("name", "params"),
    [("kimi_k2", 1_026_408_209_408), ("qwen3_next", 79_674_391_296), ("gpt_oss_120b", 116_829_156_672)],
)
def test_a_preset_has_the_parameters_of_its_checkpoint(name, params):
    assert run(job_of(name)).params == params
