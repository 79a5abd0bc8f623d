"""A Hugging Face ``config.json`` as a transformer. A vision tower is left out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from simlib.formats.text import MAX_WHOLE, fields_of, read_json, whole_number
from simlib.spec.errors import InputError
from simlib.spec.model import MAX_EXPERTS, MAX_LAYERS
from simlib.spec.transformer import Transformer

Shape = dict[str, Any]


class Config:
    """A config's fields. A missing or wrong one is refused by name."""

    def __init__(self, path: Path, fields: Shape, prefix: str = "") -> None:
        self._path, self._fields, self._prefix = path, fields, prefix

    def refuse(self, field: str, problem: str) -> InputError:
        return InputError(f"{self._path}: {self._prefix}{field} {problem}")

    def get(self, field: str) -> Any:
        return self._fields.get(field)

    def count(self, *names: str, least: int = 1, most: int = MAX_WHOLE) -> int:
        """Return the first of a field's spellings that is present."""
        name = next((name for name in names if self.get(name) is not None), names[0])
        return whole_number(self.get(name), f"{self._path}: {self._prefix}{name}", least, most)

    def optional(self, name: str, least: int = 1) -> int | None:
        return None if self.get(name) is None else self.count(name, least=least)

    def switch(self, name: str, default: bool = False) -> bool:
        value = self._fields.get(name, default)
        if not isinstance(value, bool):
            raise self.refuse(name, f"is {value!r:.40}: give true or false")
        return value

    def require(self, name: str, *understood: Any) -> None:
        """Refuse a value that changes the architecture in a way that is not modelled."""
        if self.get(name) is not None and self.get(name) not in understood:
            raise self.refuse(name, f"is {self.get(name)!r:.40}, and only {understood[0]!r} is modelled")


def _llama(config: Config) -> Shape:
    has_bias = config.switch("attention_bias")
    return {
        "layers": config.count("num_hidden_layers", most=MAX_LAYERS),
        "hidden": config.count("hidden_size"),
        "ffn_hidden": config.count("intermediate_size"),
        "heads": config.count("num_attention_heads"),
        "kv_heads": config.optional("num_key_value_heads"),
        "head_dim": config.optional("head_dim"),
        "vocab": config.count("vocab_size"),
        "tied_embeddings": config.switch("tie_word_embeddings"),
        "qkv_bias": has_bias,
        "attention_bias": has_bias,
        "linear_bias": config.switch("mlp_bias"),
    }


def _window(config: Config, every: int = 0, first: int = 0) -> Shape:
    """Read the window, and which layers see everything. ``layer_types`` overrules a family's habit."""
    window, kinds = config.optional("sliding_window"), config.get("layer_types")
    if window is None:
        return {}
    if kinds is not None:
        if not isinstance(kinds, list) or len(kinds) != config.count("num_hidden_layers"):
            raise config.refuse("layer_types", "should name the attention of each layer")
        first = next((index for index, kind in enumerate(kinds) if kind != "full_attention"), len(kinds))
        every = next(
            (index + 1 for index, kind in enumerate(kinds) if kind == "full_attention" and index > first), 0
        )
        fulls = (index < first or (every and (index + 1) % every == 0) for index in range(len(kinds)))
        if kinds != ["full_attention" if is_full else "sliding_attention" for is_full in fulls]:
            raise config.refuse("layer_types", "has a pattern that is not modelled")
    return {"sliding_window": window, "full_attention_every": every, "full_attention_first": first}


def _mistral(config: Config) -> Shape:
    return _llama(config) | _window(config)


def _qwen(config: Config) -> Shape:
    windowed = config.switch("use_sliding_window")
    return _llama(config) | (
        _window(config, first=config.optional("max_window_layers", 0) or 0) if windowed else {}
    )


def _qwen2(config: Config) -> Shape:
    return _qwen(config) | {"qkv_bias": True}


def _qwen3(config: Config) -> Shape:
    return _qwen(config) | {"qk_norm": True, "head_dim": config.optional("head_dim") or 128}


def _gemma2(config: Config, every: int = 2) -> Shape:
    tied = config.switch("tie_word_embeddings", default=True)
    own = {"tied_embeddings": tied, "post_norms": True, "head_dim": config.optional("head_dim") or 256}
    return _llama(config) | own | _window(config, every)


def _gemma3(config: Config) -> Shape:
    return _gemma2(config, config.optional("sliding_window_pattern") or 6) | {"qk_norm": True}


def _experts(config: Config, count: str, width: str = "intermediate_size") -> Shape:
    return {
        "experts": config.count(count, "num_local_experts", most=MAX_EXPERTS),
        "top_k": config.count("num_experts_per_tok", "experts_per_token"),
        "expert_ffn_hidden": config.count(width),
    }


def _mixtral(config: Config) -> Shape:
    return _mistral(config) | _experts(config, "num_local_experts")


def _qwen3_moe(config: Config) -> Shape:
    config.require("decoder_sparse_step", 1)
    config.require("mlp_only_layers", [])
    return _qwen(config) | {"qk_norm": True} | _experts(config, "num_experts", "moe_intermediate_size")


def _gpt_oss(config: Config) -> Shape:
    has_bias = config.switch("attention_bias", default=True)
    own = {"qkv_bias": has_bias, "attention_bias": has_bias, "linear_bias": True, "attention_sinks": True}
    return _llama(config) | own | _window(config, every=2) | _experts(config, "num_local_experts")


def _deepseek(config: Config) -> Shape:
    config.require("moe_layer_freq", 1)
    config.require("attention_bias", False)
    rope_dim = config.count("qk_rope_head_dim")
    own = {
        "kv_heads": None,
        "head_dim": config.count("qk_nope_head_dim") + rope_dim,
        "v_head_dim": config.count("v_head_dim"),
        "latent_q_rank": config.optional("q_lora_rank"),
        "latent_kv_rank": config.count("kv_lora_rank"),
        "latent_rope_dim": rope_dim,
        "shared_experts": config.optional("n_shared_experts", 0) or 0,
        "dense_layers": config.optional("first_k_dense_replace", 0) or 0,
        "expert_groups": config.optional("n_group") or 1,
        "groups_per_token": config.optional("topk_group"),
    }
    return _llama(config) | own | _experts(config, "n_routed_experts", "moe_intermediate_size")


_GPT = {"gated_mlp": False, "norm": "layer", "qkv_bias": True, "attention_bias": True, "linear_bias": True}


def _gpt2(config: Config) -> Shape:
    hidden = config.count("n_embd")
    return _GPT | {
        "layers": config.count("n_layer", most=MAX_LAYERS),
        "hidden": hidden,
        "ffn_hidden": config.optional("n_inner") or 4 * hidden,
        "heads": config.count("n_head"),
        "vocab": config.count("vocab_size"),
        "learned_positions": config.count("n_positions"),
        "tied_embeddings": config.switch("tie_word_embeddings", default=True),
        "dropout": config.get("resid_pdrop") != 0,
    }


def _gpt_neox(config: Config) -> Shape:
    has_bias = config.switch("attention_bias", default=True)
    return _llama(config) | _GPT | {"qkv_bias": has_bias, "attention_bias": has_bias}


FAMILIES: dict[str, Callable[[Config], Shape]] = {
    "deepseek_v2": _deepseek,
    "deepseek_v3": _deepseek,
    "gemma2": _gemma2,
    "gemma3_text": _gemma3,
    "gpt2": _gpt2,
    "gpt_neox": _gpt_neox,
    "gpt_oss": _gpt_oss,
    "llama": _llama,
    "mistral": _mistral,
    "mixtral": _mixtral,
    "qwen2": _qwen2,
    "qwen3": _qwen3,
    "qwen3_moe": _qwen3_moe,
    "qwen3_vl_text": _qwen3,
}
# transformers leaves out of a nested text_config whatever equals the defaults of its class.
_SIZES = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "vocab_size")
_NESTED_DEFAULTS = {
    "llama": dict(zip(_SIZES, (32, 4096, 11008, 32, 32000), strict=True)),
    "mistral": dict(
        zip(_SIZES, (32, 4096, 14336, 32, 32000), strict=True), num_key_value_heads=8, sliding_window=4096
    ),
    "gemma3_text": dict(
        zip(_SIZES, (26, 2304, 9216, 8, 262208), strict=True), num_key_value_heads=4, sliding_window=4096
    ),
}
_ONE_GROUP_A_HEAD = ("llama", "gpt2", "gpt_neox", "deepseek_v2", "deepseek_v3")  # unless they say otherwise
_WRAPPERS = ("gemma3", "llava", "qwen3_vl")


class HfModel(NamedTuple):
    model: Transformer
    context_len: int | None


def _family(fields: Shape) -> str:
    return str(fields.get("model_type") or "").strip().lower()


def read_config(path: Path, name: str) -> HfModel:
    fields = fields_of(read_json(path))
    if not fields:
        raise InputError(f"{path} should hold one JSON object, as a config.json does")
    config = Config(path, fields)
    if _family(fields) in _WRAPPERS:
        text = fields_of(config.get("text_config"))
        if not text:
            raise config.refuse("text_config", "is missing: it should describe the language model")
        outer = {key: value for key, value in fields.items() if key == "tie_word_embeddings"}
        fields = _NESTED_DEFAULTS.get(_family(text), {}) | outer | text
        config = Config(path, fields, "text_config.")
    if (family := _family(fields)) not in FAMILIES:
        problem = f"{family!r:.60} is not modelled" if family else "is missing"
        raise config.refuse(
            "model_type", f"{problem}; we know {', '.join(FAMILIES)}, and model=torch takes any"
        )
    model = Transformer(name=name, **FAMILIES[family](config))
    if family not in _ONE_GROUP_A_HEAD:
        config.count("num_key_value_heads")
    if not model.experts:
        for field in ("num_local_experts", "num_experts", "n_routed_experts"):
            config.require(field, 0)
    return HfModel(model, model.learned_positions or config.optional("max_position_embeddings"))
