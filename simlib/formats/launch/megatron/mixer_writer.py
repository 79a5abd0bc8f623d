"""The flags of each layer's mixer, as Megatron-LM takes them and as MindSpeed does."""

from collections.abc import Iterator
from itertools import islice

from simlib.formats.launch.launcher import virtual_stage_layers
from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.common_writer import Flag, count_flags
from simlib.formats.launch.megatron.patterns import LETTERS, is_hybrid_stack, marks_text
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.transformer import Transformer
from simlib.workloads.mixers.mamba2 import mamba_heads

_MEGATRON_MAMBA = {"mamba_chunk": 128, "conv_kernel": 4}
"""The sizes for which it has no flag."""


def megatron_mixer_flags(job: Job, model: Transformer) -> Iterator[Flag]:
    mixers = _expressible_mixers(job, model)
    if is_hybrid_stack(model):
        letters = _letters(model, "MG*-E")
        remaining = iter(letters)
        stages = "|".join("".join(islice(remaining, count)) for count in virtual_stage_layers(job))
        yield "--spec", "megatron.core.models.hybrid.hybrid_layer_specs", "hybrid_stack_spec"
        yield (
            f"--hybrid-layer-pattern={stages}{f'/{letters[-1]}' * model.mtp_layers}",
        )  # it may start with -
    elif "gated_delta_net" in mixers:
        yield "--experimental-attention-variant", "gdn"
        yield "--linear-attention-freq", marks_text(_linear_layers(model))
    elif "sparse_attention" in mixers:
        if model.linear_bias:
            raise InputError("its sparse_attention excludes model.linear_bias")
        yield "--experimental-attention-variant", "dsa"
        yield from count_flags(job, table.INDEX_COUNTS)
        yield "--dsa-kernel-backend", "tilelang"
        yield "--dsa-indexer-loss-coeff", 1.0  # without a loss the indexer would never learn
        yield from ((table.SPARSE_LOSS,), ("--no-rope-fusion",))
    if "gated_delta_net" in mixers:
        yield from count_flags(job, table.LINEAR_COUNTS)
    if "mamba2" in mixers:
        for field, value in _MEGATRON_MAMBA.items():
            if getattr(model, field) != value:
                raise InputError(f"its mamba2 needs model.{field}={value}")
        yield from count_flags(job, table.MAMBA_COUNTS)


def mindspeed_mixer_flags(job: Job, model: Transformer) -> Iterator[Flag]:
    mixers = _expressible_mixers(job, model)
    if job.train.lora_rank and (mixers - {"attention"} or is_hybrid_stack(model)):
        raise InputError("train.lora_rank is written only for layers of plain attention and an MLP")
    if model.attention_gate and (is_hybrid_stack(model) or "gated_delta_net" not in mixers):
        raise InputError("it has model.attention_gate only in Qwen3-Next, between gated_delta_net layers")
    if is_hybrid_stack(model):
        yield from _mindspeed_mamba(job, model)
    elif "gated_delta_net" in mixers:
        marks = _linear_layers(model)
        every = [*marks, False].index(False) + 1
        if marks != [(index + 1) % every > 0 for index in range(model.layers)] or not model.attention_gate:
            raise InputError(
                "its gated_delta_net needs attention every n-th layer, with model.attention_gate"
            )
        yield "--full-attention-interval", every
        yield from count_flags(job, table.LINEAR_COUNTS | {"model.conv_kernel": "--mamba-d-conv"})
        yield from (("--use-triton-gdn",), ("--no-enable-linear-qkv",))
    elif "sparse_attention" in mixers:
        yield ("--enable-dsa-indexer",)
        yield from count_flags(job, table.MINDSPEED_INDEX_COUNTS)
        yield from ((name,) for name in table.MINDSPEED_FUSED_SPARSE)


def _mindspeed_mamba(job: Job, model: Transformer) -> Iterator[Flag]:
    expand, rest = divmod(mamba_heads(model) * model.mamba_head_dim, model.hidden)
    if rest and "mamba2" in model.mixer_names:
        raise InputError(
            "its mamba2 needs model.mamba_heads · mamba_head_dim to be a multiple of model.hidden"
        )
    if model.qk_norm or model.mtp_layers:
        raise InputError("its hybrid stack excludes model.qk_norm and model.mtp_layers")
    yield (f"--hybrid-override-pattern={_letters(model, 'M*-')}",)
    yield "--mamba-expand", expand
    sizes = {key: flag for key, flag in table.MAMBA_COUNTS.items() if key != "model.mamba_heads"}
    yield from count_flags(job, sizes | table.MINDSPEED_MAMBA_COUNTS)


def _expressible_mixers(job: Job, model: Transformer) -> set[str]:
    if not model.mixers:  # attention, with a window that other flags give
        return set()
    mixers = set(model.mixer_names)
    if "chunked_attention" in mixers:
        if job.train.seq_len > (model.attention_chunk or 0):
            raise InputError(
                f"it has no chunked_attention, so train.seq_len must fit one chunk of {model.attention_chunk}"
            )
        mixers = mixers - {"chunked_attention"} | {"attention"}
    if others := mixers - {"attention", "gated_delta_net", "mamba2", "sparse_attention"}:
        raise InputError(f"it has no setting for {' or '.join(sorted(others))} in model.mixers")
    if model.sliding_window:
        raise InputError("model.mixers leaves model.sliding_window unused: unset one of them")
    if "sparse_attention" in mixers and len(mixers) > 1:
        raise InputError("model.mixers must have sparse_attention in every layer or in none")
    return mixers


def _linear_layers(model: Transformer) -> list[bool]:
    return [kind.mixer == "gated_delta_net" for kind in model.pattern()]


def _letters(model: Transformer, known: str) -> str:
    letter_of = {LETTERS[letter]: letter for letter in known}
    if model.latent_kv_rank:
        raise InputError("a hybrid stack is written without latent attention: unset model.latent_kv_rank")
    for kind in model.pattern():
        if kind not in letter_of:
            parts = ", ".join(part for each in letter_of for part in each if part != "none")
            raise InputError(
                f"model.mixers and .feed_forwards give a layer {kind.mixer} and {kind.feed_forward}, "
                f"and in its hybrid stack a layer is only one of {parts}"
            )
    return "".join(letter_of[kind] for kind in model.pattern())
