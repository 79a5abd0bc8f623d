"""A Hugging Face ``config.json`` as a transformer. A vision tower is left out."""

import warnings
from pathlib import Path
from typing import NamedTuple

from simlib.formats.models.hugging_face.config import Config, Shape
from simlib.formats.models.hugging_face.families import (
    FAMILIES,
    NEEDS_QUERY_GROUPS,
    NESTED_DEFAULTS,
    WRAPPERS,
)
from simlib.formats.models.hugging_face.numerics import read_numerics
from simlib.formats.models.hugging_face.unknown import foreign_keys, nearest_family
from simlib.formats.text import fields_of, read_json
from simlib.spec.errors import InputError
from simlib.spec.transformer import Transformer


class HfModel(NamedTuple):
    model: Transformer
    context_len: int | None


def read_config(path: Path, name: str) -> HfModel:
    """Return the language model that a config describes, and the longest context that it takes."""
    fields = fields_of(read_json(path))
    if not fields:
        raise InputError(f"{path} should hold one JSON object, as a config.json does")
    config, family = Config(path, fields), _model_type(fields)
    if family in WRAPPERS:
        text = fields_of(config.get("text_config"))
        if not text:
            raise config.refuse("text_config", "is missing: it should describe the language model")
        family = _model_type(text) or WRAPPERS[family]
        outer = {key: value for key, value in fields.items() if key == "tie_word_embeddings"}
        config = Config(path, NESTED_DEFAULTS.get(family, {}) | outer | text, "text_config.")
    if not family:
        raise config.refuse("model_type", f"is missing; we know {', '.join(FAMILIES)}")
    model = _read(config, family, name)[0] if family in FAMILIES else _read_unknown(config, family, name)
    return HfModel(model, model.learned_positions or config.optional("max_position_embeddings"))


def _model_type(fields: Shape) -> str:
    return str(fields.get("model_type") or "").strip().lower()


def _read(config: Config, family: str, name: str) -> tuple[Transformer, Config]:
    """Return the model, and the config with its defaults, which knows what was read of it."""
    config = config.with_defaults(FAMILIES[family].defaults)
    shape = FAMILIES[family].shape(config)
    model = Transformer(name=name, **shape, **read_numerics(config, family, bool(shape.get("experts"))))
    if family in NEEDS_QUERY_GROUPS:
        config.count("num_key_value_heads")
    for field in ("num_local_experts", "num_experts", "n_routed_experts"):
        if not model.experts and field in config.unread():
            config.require(field, 0)
    return model, config


def _read_unknown(config: Config, model_type: str, name: str) -> Transformer:
    family, unknown = nearest_family(config), f"{model_type!r:.60} is not modelled"
    mend = "set model_type to a family that has its shape, or use model=torch"
    if config.get("text_config"):
        raise config.refuse("model_type", f"{unknown}: save its text_config as a file, and give that")
    try:
        model, read = _read(config, family, name)
    except InputError as error:
        cause = str(error).removeprefix(config.where(""))
        raise config.refuse("model_type", f"{unknown}, and as {family} its {cause}; or {mend}") from None
    if keys := foreign_keys(read, family):
        problem = f"its {', '.join(keys):.200} may change the shape from that of {family}"
        raise config.refuse("model_type", f"{unknown}, and {problem}: {mend}")
    warnings.warn(
        f"{config.where('model_type')} {model_type!r:.60} is unknown, and is read as {family}, "
        "whose keys it has: check the parameter count",
        stacklevel=1,
    )
    return model
