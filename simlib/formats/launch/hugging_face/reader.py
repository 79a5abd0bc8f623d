"""A job from a launch script of the Trainer and the files that it names, or from one such file alone."""

import re
from pathlib import Path
from typing import Any

from simlib.formats.launch.hugging_face.settings import STRATEGIES, Settings, found_file, named_file
from simlib.formats.launch.megatron.args import Flags, holds_flags, parse_flags
from simlib.formats.launch.section import Section
from simlib.formats.launch.trainer import Reader, Reading
from simlib.formats.text import parse_json, read_json, read_text

_BATCH_FLAG = re.compile(r"--per[_-]device[_-]train[_-]batch[_-]size", re.IGNORECASE)
_DEEPSPEED_KEY = re.compile(
    r'"\s*(zero_optimization|train_(micro_)?batch_size(_per_gpu)?)\s*"', re.IGNORECASE
)
_FSDP_KEY = re.compile(r'"\s*(fsdp_\w+|reshard_after_forward)\s*"', re.IGNORECASE)
_DISTRIBUTED_TYPE = re.compile(r"^\W*distributed_type\W+(\w+)", re.IGNORECASE | re.MULTILINE)
_NO_EFFECT_ON_A_STEP = re.compile(
    r"--(.*(path|dir|file|name|addr|port|rank|seed|epochs|dropout|alpha)$|(save|eval|logging|report|warmup|lr"
    r"|adam|rdzv|ddp|do|dataset|dataloader)-|learning-rate|weight-decay|max-steps|max-grad-norm|standalone"
    r"|accelerator-config|attn-implementation)"
)
_ACTIVATION_FLAGS = ("--activation-checkpointing", "--gradient-checkpointing")


def reader_of(trainer: str, reads: str) -> Reader:
    """Return the reader of ``transformers`` or ``deepspeed``. They differ only in which files are theirs."""
    return Reader(
        reads=reads,
        recognise=lambda path, text: _trainer_of(path, text) == trainer,
        read=_read,
        presets={"framework": trainer},
    )


def _is_json_object(text: str) -> bool:
    return text.lstrip().startswith("{")


def _is_script(path: Path, text: str) -> bool:
    return not _is_json_object(text) and holds_flags(path, text) and bool(_BATCH_FLAG.search(text))


def _trainer_of(path: Path, text: str) -> str | None:
    if _is_script(path, text):
        flags = parse_flags(path, text)
        if flags.has("--deepspeed") or not flags.has("--config-file"):
            return "deepspeed" if flags.has("--deepspeed") else "transformers"
        text = read_text(_file_of(flags, "--config-file"))  # that of accelerate
    if _is_json_object(text):
        return (
            "deepspeed" if _DEEPSPEED_KEY.search(text) else "transformers" if _FSDP_KEY.search(text) else None
        )
    if kind := _DISTRIBUTED_TYPE.search(text):
        return "deepspeed" if kind[1].lower() == "deepspeed" else "transformers"
    return None


def _read(path: Path, text: str) -> Reading:
    settings = Settings()
    if _is_script(path, text):
        _read_script(parse_flags(path, text), settings)
    else:
        if not _is_json_object(text):
            settings.read_accelerate(path)
        elif _DEEPSPEED_KEY.search(text):
            settings.read_deepspeed(path)
        else:
            settings.read_fsdp(Section(path, read_json(path)))
        settings.warnings.append(
            f"{path} leaves settings to the training script: check train.seq_len, train.lora_rank, "
            "parallelism.micro_batch and parallelism.recompute"
        )
    _complete(settings)
    needed = {
        "model": "model that is here",
        "train.global_batch": 'batch size for all devices ("auto" gives none)',
    }
    missing = {
        key: words for key, words in needed.items() if not any(name.startswith(key) for name in settings.keys)
    }
    return Reading(keys=settings.keys, missing=missing, warnings=tuple(settings.warnings))


def _complete(settings: Settings) -> None:
    """Join the offloads, and work out the batch or the devices, whichever follows from the other."""
    keys = settings.keys
    keys["parallelism.offload"] = "+".join(dict.fromkeys(settings.offloaded)) or "none"
    kp1 = keys.setdefault("parallelism.kp1", 1)
    if kp1 > 1:
        keys["parallelism.cp_algo"] = "ulysses" if settings.is_deepspeed else "ring"
    if "parallelism.micro_batch" not in keys or not settings.accumulation_steps:
        return
    per_replica = keys["parallelism.micro_batch"] * settings.accumulation_steps
    if "devices" in keys:
        keys.setdefault("train.global_batch", per_replica * max(1, keys["devices"] // kp1))
    elif "train.global_batch" in keys and keys["train.global_batch"] % per_replica == 0:
        keys["devices"] = keys["train.global_batch"] // per_replica * kp1


def _file_of(flags: Flags, name: str) -> Path:
    return named_file(flags.path, _place(flags, name))


def _place(flags: Flags, name: str) -> str:
    """Return a flag's path, in which a variable may stand for the folder."""
    words, _, gap = flags.given[name]
    if not words:
        raise gap.error(flags.path, name) if gap else flags.error(name, "it needs a value")
    flags.accept(name)
    return words[0]


def _inline(flags: Flags, name: str) -> Section:
    """Return the JSON object that is a flag's value."""
    text = flags.text(name)
    tree: Any = parse_json(flags.path, text, flags.given[name].line) if text else {}
    return Section(flags.path, tree, f"{name}.")


def _first_count(flags: Flags, *names: str) -> int | None:
    return next(filter(None, [flags.count(name) for name in names]), None)


def _read_script(flags: Flags, settings: Settings) -> None:
    settings.take({"parallelism.zero": 0})
    if flags.has("--config-file"):
        settings.read_accelerate(_file_of(flags, "--config-file"))
    _read_launcher(flags, settings)
    if flags.has("--deepspeed"):
        settings.read_deepspeed(_file_of(flags, "--deepspeed"))
    elif flags.has("--fsdp"):
        _read_fsdp_flags(flags, settings)
    for name in ("--config-name", "--model-name-or-path"):
        # A variable often comes from outside the script, and model= then says which model it is.
        places = flags.given[name].values if flags.has(name) else []
        if places and (model := found_file(flags.path, places[0])):
            settings.take({"model.kind": "hf", "model.path": str(model)})
    settings.accumulation_steps = (
        flags.count("--gradient-accumulation-steps") or settings.accumulation_steps or 1
    )
    settings.take(
        {
            "train.seq_len": _first_count(flags, "--max-length", "--max-seq-length", "--block-size"),
            "train.document_len": flags.count("--document-len") or None,
            "parallelism.micro_batch": flags.count("--per-device-train-batch-size") or None,
            "parallelism.kp1": flags.count("--context-parallel-size") or None,
            "parallelism.shard_group": flags.count("--shard-group") or None,
        }
    )
    _read_precision(flags, settings)
    _read_kernels(flags, settings)
    settings.leave(flags.path, [name for name in flags.unread() if not _NO_EFFECT_ON_A_STEP.match(name)])


def _read_launcher(flags: Flags, settings: Settings) -> None:
    """Take the devices from the flags of torchrun, deepspeed or accelerate, where those are plain numbers."""
    names = ("--nproc-per-node", "--num-gpus", "--nnodes", "--num-nodes", "--num-processes", "--num-machines")
    if any(flags.has(name) and not "".join(flags.given[name].values).isdigit() for name in names):
        settings.keys.pop("devices", None)
        return
    nodes = _first_count(flags, "--nnodes", "--num-nodes", "--num-machines") or 1
    per_node = (
        _first_count(flags, "--nproc-per-node", "--num-gpus") or flags.count("--num-processes") // nodes
    )
    if per_node:
        settings.devices_per_node = per_node
        settings.take({"devices": nodes * per_node})


def _read_fsdp_flags(flags: Flags, settings: Settings) -> None:
    """Read ``--fsdp``, which before transformers 5 held the strategy and ``offload``, and its config."""
    options = " ".join(flags.words("--fsdp")).lower().split()
    fsdp = Section(flags.path, {})
    if flags.has("--fsdp-config"):
        if _is_json_object(_place(flags, "--fsdp-config")):
            fsdp = _inline(flags, "--fsdp-config")
        else:
            path = _file_of(flags, "--fsdp-config")
            fsdp = Section(path, read_json(path))
    settings.read_fsdp(fsdp, next((option for option in options if option in STRATEGIES), "true"))
    settings.offloaded += ["optimizer", "weights"] * ("offload" in options)


def _read_precision(flags: Flags, settings: Settings) -> None:
    """Read the types of the weights and of the optimizer's state, and the adapters."""
    is_mixed = flags.has("--bf16", "--fp16") or "train.dtype" in settings.keys or settings.is_deepspeed
    dtype, optim = flags.word("--dtype") or flags.word("--torch-dtype"), flags.word("--optim") or "adamw"
    if flags.has("--fp16"):
        settings.take({"train.dtype": "fp16"})
    if "adamw" not in optim:
        flags.leave("--optim")
    elif "8bit" in optim:
        settings.take({"train.optimizer": "adam_8bit"})
    elif dtype == "bfloat16" and not is_mixed:
        settings.take({"train.optimizer": "adam_bf16"})
    if rank := _first_count(flags, "--lora-r", "--lora-rank"):
        targets = flags.choice("--lora-targets", {"all": "all", "attention": "attention"}, "all")
        if named := flags.word("--lora-target-modules"):
            targets = "all" if re.search("all-linear|gate|up|down|fc", named) else "attention"
        base = "nf4" if flags.has("--load-in-4bit") else "fp32" if dtype == "float32" else "bf16"
        flags.accept("--use-peft")
        settings.take({"train.lora_rank": rank, "train.lora_targets": targets, "train.base_dtype": base})


def _read_kernels(flags: Flags, settings: Settings) -> None:
    """Read the recomputation, and the switches that choose kernels."""
    if flags.has(*_ACTIVATION_FLAGS):
        settings.take({"parallelism.recompute": "full"})
    if any(_inline(flags, f"{name}-kwargs").switch("offload") for name in _ACTIVATION_FLAGS):
        settings.offloaded.append("activations")
    liger = "--use-liger-kernel"
    settings.take(
        {
            "framework.flash_attention": flags.word("--attn-implementation") != "eager",
            "framework.compiled": flags.has("--torch-compile"),
            "framework.fused_norm": flags.has("--fused-norm", liger),
            "framework.chunked_loss": flags.has("--chunked-loss", liger),
        }
    )
