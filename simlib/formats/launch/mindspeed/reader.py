"""Read a job from a MindSpeed-LLM script, list of flags or log."""

import re
from pathlib import Path

from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.args import Flags, holds_flags, parse_flags
from simlib.formats.launch.megatron.reader import Keys, as_reading, common_keys
from simlib.formats.launch.trainer import Reader, Reading

_OWN_FLAGS = re.compile(
    r"--(tp-2d|use-fused-(rmsnorm|swiglu|rotary-pos-emb)|reuse-fp32-param|context-parallel-algo|noop-layers"
    r"|num-layer-list|schedules-method|moe-fb-overlap|fix-router"
    r"|use-ascend-\w+|recompute-(norm|activation-function)"
    r"|first-k-dense-replace|pipeline-num-transformer-layers|tokenizer-name-or-path"
    r"|swap-optimizer|o2-optimizer|quant-states|lora-target-modules|loss-compute-mode"
    r"|full-attention-interval|enable-dsa-indexer|mamba-(expand|d-conv|chunk-size)|shared-expert-gate)"
)


def _recognise(path: Path, text: str) -> bool:
    """The file is parsed, since a flag in a comment or in an unused variable does not count."""
    return holds_flags(path, text) and any(map(_OWN_FLAGS.fullmatch, parse_flags(path, text).names))


def _read(path: Path, text: str) -> Reading:
    flags = parse_flags(path, text)
    keys = common_keys(flags)
    if keys["parallelism.kp1"] > 1:
        keys["parallelism.cp_algo"] = flags.choice(
            "--context-parallel-algo", table.MINDSPEED_CP_TYPES, "ring"
        )
    if keys.get("parallelism.cp_algo") == "hybrid":
        if not (degree := flags.count("--ulysses-degree-in-cp")):
            raise flags.error("--context-parallel-algo", "it needs --ulysses-degree-in-cp")
        keys |= {"parallelism.ulysses_degree": degree} if degree > 1 else {"parallelism.cp_algo": "ring"}
    flags.accept("--attention-mask-type")
    if "mamba2" in keys.get("model.mixers", ()):  # its defaults are not Megatron's
        heads = (
            flags.count("--mamba-expand", 1) * keys["model.hidden"] // keys.get("model.mamba_head_dim", 64)
        )
        keys = {"model.mamba_heads": heads, "model.mamba_chunk": 256} | keys
    return as_reading(flags, keys | _kernel_keys(flags, keys), packing="--reset-attention-mask")


def _kernel_keys(flags: Flags, keys: Keys) -> Keys:
    if not re.search(r"\.(deepseek|qwen3|qwen3_next|mamba)_spec", flags.text("--spec") or ""):
        flags.leave("--spec")
    found = {
        "framework.flash_attention": flags.has("--use-flash-attn"),
        "framework.reuse_fp32_param": flags.has("--reuse-fp32-param"),
    }
    if keys["model.norm"] == "rms" and keys.get("parallelism.split") != "CR":
        found["framework.fused_norm"] = flags.has("--use-fused-rmsnorm")
    if flags.word("--loss-compute-mode") == "chunk":  # it ignores this flag wherever a layer is split
        found["framework.chunked_loss"] = keys["parallelism.kp1"] * keys["parallelism.kp2"] == 1
    return found


READER = Reader(
    reads="a MindSpeed script, list of flags or log",
    recognise=_recognise,
    read=_read,
    presets={"model": "transformer", "framework": "mindspeed"},
    extends="megatron",
)
