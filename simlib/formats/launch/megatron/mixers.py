"""The keys of each layer's mixer, from Megatron's and MindSpeed's flags."""

from typing import Any

from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.args import Flags
from simlib.formats.launch.megatron.patterns import LETTERS, hybrid_pattern, marked_layers

_VARIANT, _FREQUENCY = "--experimental-attention-variant", "--linear-attention-freq"
_OLDER_VARIANT = "--linear-attention-type"
_VARIANTS = {"gdn": "gated_delta_net", "gated_delta_net": "gated_delta_net", "dsa": "sparse_attention"}


def mixer_keys(flags: Flags, keys: dict[str, Any]) -> dict[str, Any]:
    """Return the layers' mixers and their sizes; nothing if all are plain attention.

    ``keys`` has the model's other sizes. A mixer that is not modelled is refused. A size that is absent
    has the same default in the trainer as in the model.
    """
    found = _layers(flags, keys)
    mixers = set(found.get("model.mixers", ()))
    if mixers and "model.sliding_window" in keys:
        name = next(name for name in flags.given if name.endswith(("-window", "--window-size")))
        raise flags.error(name, "a window is modelled only where every layer is plain attention")
    if "gated_delta_net" in mixers:
        flags.accept("--use-triton-gdn", "--no-enable-linear-qkv", "--mamba-chunk-size", "--mamba-expand")
        found |= flags.counts(table.LINEAR_COUNTS) | flags.counts({"model.conv_kernel": "--mamba-d-conv"})
    if "mamba2" in mixers:
        found |= flags.counts(table.MAMBA_COUNTS) | flags.counts(table.MINDSPEED_MAMBA_COUNTS)
    if "sparse_attention" in mixers:
        for name in ("--dsa-indexer-topk-freq", "--index-topk-freq"):
            if flags.count(name, 1) != 1:
                raise flags.error(name, "only an indexer in every layer is modelled")
        flags.accept("--dsa-indexer-loss-coeff", "--indexer-loss-coeff", "--no-rope-fusion")
        found |= flags.counts(table.INDEX_COUNTS) | flags.counts(table.MINDSPEED_INDEX_COUNTS)
    return found


def mixer_warnings(flags: Flags, keys: dict[str, Any]) -> tuple[str, ...]:
    """Return what the flags ask of their mixers that a prediction takes otherwise."""
    pattern = hybrid_pattern(flags)
    if pattern and set(pattern.predictions) - {pattern.letters[-1]}:
        return (f"{flags.path}: each prediction layer is priced as one more {pattern.letters[-1]} layer",)
    if "sparse_attention" not in keys.get("model.mixers", ()):
        return ()
    if flags.has("--enable-dsa-indexer"):
        lacking = [name for name in table.MINDSPEED_FUSED_SPARSE if not flags.has(name)]
    else:
        lacking = ["--dsa-kernel-backend"] * (flags.word("--dsa-kernel-backend") in (None, "none"))
        lacking += [table.SPARSE_LOSS] * (not flags.has(table.SPARSE_LOSS))
    text = f"{flags.path}: sparse attention is priced as if it had {' '.join(lacking)}, and is slower without"
    return (text,) if lacking else ()


def _layers(flags: Flags, keys: dict[str, Any]) -> dict[str, Any]:
    name = _OLDER_VARIANT if flags.has(_OLDER_VARIANT) else _VARIANT
    variant = _VARIANTS.get(flags.word(name) or "")
    if flags.has(name) and not variant:
        raise flags.error(name, "only gdn and dsa are modelled")
    if pattern := hybrid_pattern(flags):
        flags.accept("--spec")
        if "model.experts" in keys and "E" not in pattern.letters:  # a fork's letters mean other layers
            raise flags.error(
                "--num-experts", "the hybrid pattern has no E; write E for each layer of experts"
            )
        kinds = [LETTERS[letter] for letter in pattern.letters]
        return {
            "model.mixers": [kind.mixer for kind in kinds],
            "model.feed_forwards": [kind.feed_forward for kind in kinds],
        } | ({"model.mtp_layers": len(pattern.predictions)} if pattern.predictions else {})
    if variant == "sparse_attention" or flags.has("--enable-dsa-indexer"):
        return {"model.mixers": ["sparse_attention"]}
    layers = keys["model.layers"]
    if every := flags.count("--full-attention-interval"):  # MindSpeed's attention is then always gated
        return _linear(_all_but_every(every, layers)) | {"model.attention_gate": True}
    frequency = flags.text(_FREQUENCY)
    if variant and not frequency:
        raise flags.error(name, f"it needs {_FREQUENCY}")
    if not frequency:
        return {}
    if not variant:
        raise flags.error(_FREQUENCY, f"it needs {_VARIANT} gdn")
    every = 0 if "[" in frequency else flags.count(_FREQUENCY)
    return _linear(_all_but_every(every, layers) if every else marked_layers(flags, _FREQUENCY, layers))


def _all_but_every(every: int, layers: int) -> list[bool]:
    return [index < every - 1 for index in range(min(every, layers))]


def _linear(marks: list[bool]) -> dict[str, Any]:
    return {"model.mixers": ["gated_delta_net" if mark else "attention" for mark in marks]}
