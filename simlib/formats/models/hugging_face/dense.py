"""The shapes of the families that have attention and a dense MLP in every layer."""

from simlib.formats.models.hugging_face.config import Config, Shape, every, repeating
from simlib.spec.model import MAX_LAYERS

_IS_FULL = {"full_attention": True, "sliding_attention": False}
_GPT = {"gated_mlp": False, "norm": "layer", "qkv_bias": True, "attention_bias": True, "linear_bias": True}


def llama(config: Config) -> Shape:
    has_bias = config.switch("attention_bias")
    return {
        "layers": config.layers,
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


def window(config: Config, period: int = 0, first: int = 0, fulls: list[bool] | None = None) -> Shape:
    """Read the window, and which layers see everything. ``layer_types`` overrules a family's habit.

    That habit is every ``period``-th layer and the ``first`` ones, or else the layers marked in ``fulls``.
    """
    size = config.optional("sliding_window")
    if size is None:
        return {}
    if fulls := config.by_layer("layer_types", _IS_FULL) or fulls:
        first = next((index for index, is_full in enumerate(fulls) if not is_full), len(fulls))
        period = next((index + 1 for index, is_full in enumerate(fulls) if is_full and index > first), 0)
        periodic = every(period or len(fulls) + 1, len(fulls))
        if fulls != [index < first or is_full for index, is_full in enumerate(periodic)]:
            mixers = ["attention" if is_full else "sliding_attention" for is_full in fulls]
            return {"sliding_window": size, "mixers": repeating(mixers)}
    return {"sliding_window": size, "full_attention_every": period, "full_attention_first": first}


def switched_window(config: Config, fulls: list[bool] | None = None) -> Shape:
    """Read a window that counts only under ``use_sliding_window``."""
    config.accept("sliding_window", "max_window_layers")
    if not config.switch("use_sliding_window"):
        return {}
    return window(config, first=config.optional("max_window_layers", 0) or 0, fulls=fulls)


def mistral(config: Config) -> Shape:
    return llama(config) | window(config)


def qwen(config: Config) -> Shape:
    return llama(config) | switched_window(config)


def qwen3(config: Config) -> Shape:
    return qwen(config) | {"qk_norm": True, "head_dim": config.optional("head_dim") or 128}


def gemma2(config: Config, period: int = 2) -> Shape:
    config.accept("sliding_window_size")  # a copy of sliding_window
    tied = config.switch("tie_word_embeddings", default=True)
    own = {"tied_embeddings": tied, "post_norms": True, "head_dim": config.optional("head_dim") or 256}
    return llama(config) | own | window(config, period)


def gemma3(config: Config) -> Shape:
    return gemma2(config, config.optional("sliding_window_pattern") or 6) | {"qk_norm": True}


def phi3(config: Config) -> Shape:
    return mistral(config) | {"dropout": bool(config.get("resid_pdrop"))}


def olmo3(config: Config) -> Shape:
    return llama(config) | window(config, period=4)


def internlm3(config: Config) -> Shape:
    """Its ``bias`` covers the MLP and the attention's output."""
    has_bias = config.switch("bias", default=config.switch("mlp_bias"))
    qkv_bias = config.switch("qkv_bias", default=config.switch("attention_bias"))
    return llama(config) | {"qkv_bias": qkv_bias, "attention_bias": has_bias, "linear_bias": has_bias}


def has_rope(config: Config) -> list[bool]:
    """Return whether each layer has rotary positions. Despite its name, ``no_rope_layers`` has a 1 there."""
    usual = [not is_last for is_last in every(config.count("no_rope_layer_interval"), config.layers)]
    listed = config.get("no_rope_layers") and config.by_layer("no_rope_layers", {0: False, 1: True})
    return listed or usual


def smollm3(config: Config) -> Shape:
    """Only the layers without rotary positions take the window."""
    return llama(config) | switched_window(config, fulls=has_rope(config))


def seed_oss(config: Config) -> Shape:
    has_dropout = bool(config.get("residual_dropout"))
    return llama(config) | {"attention_bias": config.switch("attention_out_bias"), "dropout": has_dropout}


def gpt2(config: Config) -> Shape:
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


def gpt_neox(config: Config) -> Shape:
    has_bias = config.switch("attention_bias", default=True)
    return llama(config) | _GPT | {"qkv_bias": has_bias, "attention_bias": has_bias}
