"""The keys for adapters, optimizers, offload and hybrid sharding, from Megatron's and MindSpeed's flags."""

from typing import Any

from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.args import Flags

_MOMENT_BYTES = {
    "fp32": 4,
    "float32": 4,
    "bf16": 2,
    "bfloat16": 2,
    "fp16": 2,
    "float16": 2,
    "fp8": 1,
    "uint8": 1,
}
"""By a script's name for a type, and by a log's."""


def technique_keys(flags: Flags, keys: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of the techniques that are on. ``keys`` has the model, the degrees and ``zero``."""
    return _adapters(flags, keys) | _optimizer(flags) | _offload(flags, keys) | _shard_group(flags, keys)


def _adapters(flags: Flags, keys: dict[str, Any]) -> dict[str, Any]:
    """Any other choice of matrices counts as the nearest that is modelled, and its flag is listed."""
    if not (modules := set(flags.words("--lora-target-modules"))):
        return {}
    if not (rank := flags.count("--lora-r", 16)):
        raise flags.error("--lora-r", "give at least 1")
    targets = "all" if modules & set(table.MLP_MATRICES) else "attention"
    if modules != set(
        table.adapted_matrices(targets, "model.latent_kv_rank" in keys, "model.latent_q_rank" in keys)
    ):
        flags.leave("--lora-target-modules")
    flags.accept("--lora-alpha", "--lora-load", "--lora-ckpt-filter")
    base_dtype = "nf4" if flags.has("--qlora") else "bf16"
    return {"train.lora_rank": rank, "train.lora_targets": targets, "train.base_dtype": base_dtype}


def _optimizer(flags: Flags) -> dict[str, Any]:
    name = flags.word("--optimizer") or "adam"
    if name in ("muon", "dist_muon"):
        if flags.word("--muon-tp-mode") not in (None, "blockwise"):
            flags.leave("--muon-tp-mode")
        return {"train.optimizer": "muon"} | ({"parallelism.zero": 1} if name == "dist_muon" else {})
    if name != "adam":
        flags.leave("--optimizer")
    flags.accept("--use-precision-aware-optimizer")
    moment_bytes = _moment_bytes(flags, "--exp-avg-dtype") + _moment_bytes(flags, "--exp-avg-sq-dtype")
    if flags.has("--quant-states") or moment_bytes == 2:
        return {"train.optimizer": "adam_8bit"}
    if flags.has("--o2-optimizer"):
        return {"framework.optimizer_bytes": table.HALF_MOMENTS_BYTES}
    return {"framework.optimizer_bytes": 4 + moment_bytes} if moment_bytes < 8 else {}


def _moment_bytes(flags: Flags, name: str) -> int:
    if (dtype := (flags.word(name) or "fp32").removeprefix("torch.")) not in _MOMENT_BYTES:
        raise flags.error(name, "give fp32, bf16, fp16 or fp8")
    return _MOMENT_BYTES[dtype]


def _offload(flags: Flags, keys: dict[str, Any]) -> dict[str, Any]:
    """An offload of a part of the optimizer, or of some layers, is not modelled and stays unread."""
    parts, found = [], {}
    if flags.has("--swap-optimizer"):
        parts.append("optimizer_state")
    elif "--optimizer-cpu-offload" in flags.given and flags.number("--optimizer-offload-fraction", 1) == 1:
        flags.accept("--optimizer-cpu-offload")
        parts.append("optimizer")
        found["framework.offload_overlap"] = flags.has("--overlap-cpu-optimizer-d2h-h2d")
    elif "--optimizer-cpu-offload" not in flags.given:
        flags.accept("--optimizer-offload-fraction")
    if flags.count("--cpu-offloading-num-layers") >= max(1, keys["model.layers"] - 1):
        flags.accept("--cpu-offloading", "--cpu-offloading-activations")
        parts.append("activations")
    else:
        flags.leave("--cpu-offloading-num-layers")
    return found | {"parallelism.offload": "+".join(parts)} if parts else {}


def _shard_group(flags: Flags, keys: dict[str, Any]) -> dict[str, Any]:
    """The flag counts the groups, so their size is known only if the file gives the number of devices."""
    name = "--num-distributed-optimizer-instances"
    if (groups := flags.count(name, 1)) == 1:
        return {}
    if "devices" not in keys or flags.word("--outer-dp-sharding-strategy") == "optim":
        flags.leave(name)
        return {}
    tp = flags.count("--tensor-model-parallel-size", 1) or 1
    replicas = keys["devices"] // (tp * keys.get("parallelism.pp", 1))
    if not groups or replicas % groups or not replicas:
        raise flags.error(name, f"it must divide the {replicas} data-parallel replicas")
    return {"parallelism.shard_group": replicas // groups}
