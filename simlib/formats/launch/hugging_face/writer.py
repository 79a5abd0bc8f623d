"""The files that both trainers share: a model's config, the training script, and its flags in launch.sh."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib.resources import files
from typing import Any

from simlib.formats.launch.hugging_face.launch_rules import attention_of
from simlib.formats.launch.launcher import SCRIPT, Export, check_settings, script, transformer_of
from simlib.formats.models.hugging_face.writer import config_of
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.offload import parts_of
from simlib.spec.transformer import Transformer

TRAINING_SCRIPT = "shardsweep_train.py"
MODEL_CONFIG = "model_config.json"
SWITCHES = ("flash_attention", "fused_norm", "chunked_loss", "compiled")
HALF_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
_SETTINGS = (
    *("dtype", "document_len", "optimizer", "lora_rank", "lora_targets", "base_dtype"),
    *("kp1", "cp_algo", "micro_batch", "zero", "shard_group", "recompute", "offload", "stages"),
    *("schedule", "sequence_parallel", "placement"),  # these do nothing without pp, kp2 or ep
)
_WITHOUT_LIGER = (
    "gpt2",
    "gpt_neox",
    "deepseek_v2",
    "deepseek_v3",
    "glm4_moe",
    "minimax_m2",
    "qwen2_moe",
    "seed_oss",
)
_REST = "--model_name_or_path and --train_file, or it times random weights on random tokens"

Flags = dict[str, Any]
"""Values by the flag's name, without its dashes. A flag whose value is None is left out."""


def export_of(
    job: Job, version: str, own: Flags, settings: Mapping[str, Any], setup: Sequence[str] = ()
) -> Export:
    """Return a job's files. ``own`` adds to the shared flags, and ``settings`` has its JSON files."""
    model = transformer_of(job, [field.name for field in fields(Transformer)])
    check_settings(job, _SETTINGS, {})
    config = config_of(model, job.train.seq_len)
    flags = _flags(job) | _liger_flags(job, model, config["model_type"]) | own
    lines = [(f"--{name}", *_words(value)) for name, value in flags.items() if value is not None]
    texts = {
        name: json.dumps(tree, indent=2) + "\n" for name, tree in {**settings, MODEL_CONFIG: config}.items()
    }
    launch = script(
        job, version, setup, [(TRAINING_SCRIPT,), *lines], _REST, beside=(TRAINING_SCRIPT, *texts)
    )
    source = (files(__package__) / "train.py").read_text(encoding="utf-8")
    return Export(
        {SCRIPT: launch, **texts, TRAINING_SCRIPT: source},
        args=tuple(word for line in lines for word in line),
        unshown=(MODEL_CONFIG, TRAINING_SCRIPT),
    )


def _words(value: Any) -> list[str]:
    """A switch that is on takes no value, since ``--fsdp`` would read one as the name of a strategy."""
    return [] if value is True else [value if isinstance(value, str) else json.dumps(value)]


def _flags(job: Job) -> Flags:
    layout, train = job.parallelism, job.train
    return {
        "config_name": MODEL_CONFIG,
        "max_length": train.seq_len,
        "document_len": train.document_len,
        "per_device_train_batch_size": layout.micro_batch,
        "gradient_accumulation_steps": job.microbatches,
        "context_parallel_size": layout.kp1 if layout.kp1 > 1 else None,
        "dtype": HALF_DTYPES[train.dtype],
        train.dtype: True,
        "attn_implementation": attention_of(job),
        "lora_r": train.lora_rank,
        "lora_targets": train.lora_rank and train.lora_targets,
        "load_in_4bit": train.base_dtype == "nf4" or None,
        "optim": "adamw_bnb_8bit" if train.optimizer == "adam_8bit" else "adamw_torch_fused",
        "activation_checkpointing": layout.recompute == "full",
        "activation_checkpointing_kwargs": (
            {"use_reentrant": False, "offload": True} if "activations" in parts_of(layout.offload) else None
        ),
        "torch_compile": job.framework.compiled or None,
        "num_train_epochs": 1,
        "save_strategy": "no",
    }


def _liger_flags(job: Job, model: Transformer, family: str) -> Flags:
    """Return the flags that turn on just those of Liger's kernels that the prediction assumed."""
    fuses_norm = job.framework.fused_norm and model.norm == "rms"  # a LayerNorm is one kernel already
    if not (fuses_norm or job.framework.chunked_loss):
        return {}
    if family in _WITHOUT_LIGER:
        raise InputError(
            f"framework.fused_norm and framework.chunked_loss need Liger's kernels, which lack {family}"
        )
    return {"fused_norm": fuses_norm, "chunked_loss": job.framework.chunked_loss}
