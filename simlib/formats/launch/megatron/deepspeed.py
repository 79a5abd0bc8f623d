"""Megatron-DeepSpeed, whose scripts and logs are read. It has an older Megatron's flags, and its own."""

import re
from dataclasses import replace
from pathlib import Path

from simlib.formats.launch.megatron.args import Flags, holds_flags, parse_flags
from simlib.formats.launch.megatron.reader import Keys, as_reading, common_keys
from simlib.formats.launch.trainer import Reader, Reading, Trainer
from simlib.formats.limits import CONFIG_BYTES
from simlib.formats.text import read_text

_OWN_FLAGS = re.compile(r"--(deepspeed(-.+)?|zero-stage|ds-sequence-parallel-size|no-pipeline-parallel)")
_FLASH = [f"--use-flash-attn{kind}" for kind in ("", "-v1", "-v2", "-triton", "-builder")]
_ENGINES_OWN = ("gradient_bytes", "reduce_bytes", "dp_overlap", "gather_overlap")
"""DeepSpeed keeps and reduces the gradients, whatever Megatron's flags say of them."""
_STAGE = re.compile(r'"stage"\s*:\s*([0-3])\b|\bzero_optimization_stage \.+ ([0-3])\b')
_OFFLOAD = r'"offload_{}"\s*:\s*\{{[^{{}}]{{0,400}}"device"\s*:\s*"cpu"'


def _recognise(path: Path, text: str) -> bool:
    names = parse_flags(path, text).names if holds_flags(path, text) else frozenset()
    return "--num-layers" in names and any(map(_OWN_FLAGS.fullmatch, names))


def _read(path: Path, text: str) -> Reading:
    flags = parse_flags(path, text)
    experts = _expert_count(flags)
    flags = replace(
        flags, given={name: each for name, each in flags.given.items() if name != "--num-experts"}
    )
    keys = common_keys(flags)
    keys["framework.flash_attention"] = flags.has(*_FLASH)
    if (kv_heads := flags.count("--num-key-value-heads")) not in (0, keys["model.heads"]):
        keys["model.kv_heads"] = kv_heads
    if (degree := flags.count("--ds-sequence-parallel-size", 1)) > 1:
        keys |= {"parallelism.kp1": degree, "parallelism.cp_algo": "ulysses"}
    if experts > 1:
        keys |= _expert_keys(flags, keys, experts)
    flags.accept("--no-pipeline-parallel", "--deepspeed-activation-checkpointing", "--zero-stage")
    flags.accept("--moe-expert-parallel-size", "--moe-train-capacity-factor", "--topk", "--mlp-type")
    wanted = {}
    if flags.has("--deepspeed"):
        keys = {key: each for key, each in keys.items() if key.removeprefix("framework.") not in _ENGINES_OWN}
        keys |= _zero_keys(flags, text if flags.is_log else _config_text(flags))
        if "parallelism.zero" not in keys:
            wanted["parallelism.zero"] = "leaves the ZeRO stage to a DeepSpeed config that is not here"
    reading = as_reading(flags, keys, packing="--dataloader-inter-document-masking")
    return replace(reading, wanted={**reading.wanted, **wanted})


def _expert_count(flags: Flags) -> int:
    """The flag is a list, with one count for all layers or one for each layer that has experts."""
    counts = set(re.split(r"[\s,]+", (flags.text("--num-experts") or "1").strip("[]")))
    if len(counts) > 1 or not re.fullmatch(r"[0-9]{1,9}", count := counts.pop()):
        raise flags.error("--num-experts", "only one number of experts for all layers is modelled")
    return int(count)


def _expert_keys(flags: Flags, keys: Keys, experts: int) -> Keys:
    every = flags.count("--expert-interval", 2) or 1
    layers = range(1, keys["model.layers"] + 1)
    found: Keys = {
        "model.experts": experts,
        "model.top_k": flags.count("--topk", 1),
        "model.feed_forwards": ["dense" if layer % every else "experts" for layer in layers],
        "model.shared_experts": int(flags.word("--mlp-type") == "residual"),
        "parallelism.ep": flags.count("--moe-expert-parallel-size", 1),
        "parallelism.etp": keys["parallelism.kp2"] if flags.has("--enable-expert-tensor-parallelism") else 1,
    }
    if flags.has("--disable-moe-token-dropping") or (flags.is_log and not flags.has("--moe-token-dropping")):
        return found
    capacity = flags.number("--moe-train-capacity-factor", 1.0)
    return found | {"routing.capacity_factor": capacity, "routing.padded": True}


def _config_text(flags: Flags) -> str:
    """Return DeepSpeed's config as the script writes it, or as it lies beside the script."""
    flags.accept("--deepspeed-config")
    given = flags.given.get("--deepspeed-config")
    if not given or not given.values:
        return ""
    if given.values[0] in flags.written:
        return flags.written[given.values[0]]
    beside = flags.path.parent / given.values[0].rpartition("/")[2][-200:]
    return read_text(beside, CONFIG_BYTES) if beside.is_file() else ""


def _zero_keys(flags: Flags, config: str) -> Keys:
    """The engine obeys its config, which a log also prints. The flag is meant to repeat the stage."""
    keys: Keys = {}
    if stage := _STAGE.search(config):
        keys["parallelism.zero"] = int(stage[1] or stage[2])
    elif flags.has("--zero-stage") and flags.text("--zero-stage") != "1.0":  # that is its default in a log
        keys["parallelism.zero"] = flags.count("--zero-stage")
    if flags.has("--cpu-optimizer") or re.search(_OFFLOAD.format("optimizer"), config):
        has_weights = re.search(_OFFLOAD.format("param"), config)
        keys["parallelism.offload"] = "optimizer+weights" if has_weights else "optimizer"
    return keys


TRAINER = Trainer(
    reader=Reader(
        reads="a Megatron-DeepSpeed script or log",
        recognise=_recognise,
        read=_read,
        presets={"model": "transformer", "framework": "megatron_deepspeed"},
    )
)
