"""What a config says of its norms, rotary positions and router. Only exports use these values."""

import re
import warnings
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from simlib.formats.models.hugging_face.config import Config, Shape
from simlib.formats.text import fields_of
from simlib.spec.transformer import Transformer

_SPELLINGS = {
    "norm_eps": ("rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon", "norm_eps"),
    "rope_base": ("rope_theta", "rotary_emb_base"),
    "rope_share": ("partial_rotary_factor", "rotary_pct"),
}
_ROUTER_SPELLINGS = {
    "router_score": ("scoring_func",),
    "router_normalized": ("norm_topk_prob",),
    "router_scale": ("routed_scaling_factor",),
    "router_loss_coeff": ("router_aux_loss_coef", "aux_loss_alpha"),
    "router_loss_by_sequence": ("seq_aux",),
}
_CLASS_DEFAULTS: list[tuple[str, Any, str]] = [
    (
        "norm_eps",
        1e-6,
        r"deepseek.*|kimi_k2|gemma.*|qwen.*|granite|llama|minimax_m2|mistral|seed_oss|smollm3",
    ),
    ("norm_eps", 1e-5, r"glm4_moe|gpt.*|internlm3|llama4_text|mixtral|nemotron_h|olmo.|phi3"),
    ("rope_base", 1.5e5, r"gpt_oss"),
    ("rope_base", 5e5, r"llama4_text|olmo3|qwen3_vl_text"),
    ("rope_base", 1e6, r"gemma3_text|mixtral"),
    ("rope_base", 2e6, r"smollm3"),
    ("rope_base", 5e6, r"minimax_m2"),
    ("rope_base", 1e4, r"(?!gpt2|nemotron_h).*"),
    ("rope_share", 0.25, r"gpt_neox|qwen3_5.*|qwen3_next"),
    ("rope_share", 0.5, r"glm4_moe"),
    ("router_score", "sigmoid", r"llama4_text"),
    ("router_normalized", False, r"deepseek_v2|llama4_text|qwen[23]_moe"),
    ("router_scale", 2.5, r"deepseek_v32?"),
    ("router_loss_coeff", 0.001, r"gpt_oss|llama4_text|minimax_m2|mixtral|qwen.*"),
]
"""A field, its default in transformers, and the families that have that default. The first match holds."""


def read_numerics(config: Config, family: str, has_experts: bool) -> Shape:
    """Return those of the ``NUMERICS`` that a config gives, or that its class in transformers implies.

    No prediction needs them, so a value that is of no use is left out with a warning.
    """
    rope = fields_of(config.get("rope_parameters"))  # transformers 5 nests them, by layer type if they differ
    rope = fields_of(rope.get("full_attention")) or rope
    types = get_type_hints(Transformer, include_extras=True)
    found: Shape = {}
    for field, value, families in _CLASS_DEFAULTS:
        if re.fullmatch(families, family) and (has_experts or field in _SPELLINGS):
            found.setdefault(field, value)
    for field, names in (_SPELLINGS | (_ROUTER_SPELLINGS if has_experts else {})).items():
        given: Shape = {name: rope.get(name, config.get(name)) for name in names}
        if name := next((name for name in names if given[name] is not None), None):
            try:
                found[field] = TypeAdapter(types[field]).validate_python(given[name])
            except ValidationError:
                problem = f"is {given[name]!r:.40}, which exports cannot use: set model.{field}"
                warnings.warn(f"{config.where(name)} {problem}", stacklevel=1)
    return found


def numeric_fields(model: Transformer, family: str) -> Shape:
    """Return the model's ``NUMERICS`` under the names that the family's class in transformers takes."""
    names = {field: spellings[0] for field, spellings in _SPELLINGS.items()}
    if family == "gpt2":
        names = {"norm_eps": "layer_norm_epsilon"}
    elif family == "gpt_neox":
        names = {"norm_eps": "layer_norm_eps", "rope_base": "rotary_emb_base", "rope_share": "rotary_pct"}
    if model.experts:
        names |= {field: spellings[0] for field, spellings in _ROUTER_SPELLINGS.items()}
    return {name: value for field, name in names.items() if (value := getattr(model, field)) is not None}
