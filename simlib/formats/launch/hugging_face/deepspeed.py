"""The Trainer under DeepSpeed's ZeRO: its launch rules, its export and its files."""

from typing import Any

from simlib.formats.launch.hugging_face.launch_rules import attention_of, job_obstacle, offload_obstacle
from simlib.formats.launch.hugging_face.reader import reader_of
from simlib.formats.launch.hugging_face.writer import MODEL_CONFIG, SWITCHES, TRAINING_SCRIPT, export_of
from simlib.formats.launch.launcher import Export, Target
from simlib.formats.launch.trainer import Trainer
from simlib.spec.job import Job
from simlib.spec.offload import parts_of

VERSION = "DeepSpeed 0.20.4 with transformers 5.27.1"
DS_CONFIG = "ds_config.json"


def _shape_obstacle(job: Job) -> str | None:
    if job.train.optimizer == "adam_bf16":
        return "it always keeps a master copy, so train.optimizer=adam_bf16 needs framework=transformers"
    if job.train.base_dtype == "fp32":
        return "it casts all weights to 16 bits, so train.base_dtype=fp32 needs framework=transformers"
    if job.parallelism.kp1 > 1 and attention_of(job) == "flex_attention":
        return "its Ulysses (kp1) has no attention with model.attention_sinks"
    return job_obstacle(job)


def _batch_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.kp1 > 1 and job.train.document_len and layout.micro_batch > 1:
        return "packed documents under Ulysses (kp1) need micro_batch=1"
    return None


def _state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if "optimizer" in parts_of(layout.offload) and not layout.zero:
        return "offload=optimizer needs zero of 1 or more"
    if layout.kp1 > 1 and not layout.zero:
        return "its Ulysses (kp1) needs zero of 1 or more"
    if job.train.optimizer == "muon" and layout.zero not in (1, 2):
        return "train.optimizer=muon needs zero=1 or 2; under ZeRO-3 it cannot reduce-scatter"
    return offload_obstacle(job)


def _ds_config(job: Job) -> dict[str, Any]:
    """Return the config. The Trainer fills each "auto" from its own flags, such as ``--learning_rate``."""
    layout, framework = job.parallelism, job.framework
    offloaded = parts_of(layout.offload)
    zero: dict[str, Any] = {
        "stage": layout.zero,
        "overlap_comm": framework.dp_overlap or (framework.zero_prefetch and layout.zero > 1),
        "reduce_bucket_size": framework.bucket_params,
    }
    if layout.zero == 3:
        zero |= {
            "stage3_prefetch_bucket_size": "auto",
            "stage3_param_persistence_threshold": "auto",
            "stage3_gather_16bit_weights_on_model_save": True,
        }
    for part, section in (("optimizer", "offload_optimizer"), ("weights", "offload_param")):
        if part in offloaded:
            zero[section] = {"device": "cpu", "pin_memory": True}
    config = {
        # The Trainer checks this against all devices, before it knows that kp1 of them share a sequence.
        "train_batch_size": job.train.global_batch if layout.kp1 == 1 else "auto",
        "train_micro_batch_size_per_gpu": layout.micro_batch,
        "gradient_accumulation_steps": job.microbatches,
        "gradient_clipping": "auto",
        job.train.dtype: {"enabled": True},
        "zero_optimization": zero,
    }
    # Without this section the Trainer brings its own Adam, which needs no compiler on the node.
    if job.train.optimizer == "muon":
        config["optimizer"] = {"type": "Muon", "params": {"lr": "auto", "weight_decay": "auto"}}
    elif "optimizer" in offloaded:
        params = dict.fromkeys(("lr", "betas", "eps", "weight_decay"), "auto")
        config["optimizer"] = {"type": "AdamW", "params": params}
    return config


def _write(job: Job) -> Export:
    return export_of(job, VERSION, {"deepspeed": DS_CONFIG}, {DS_CONFIG: _ds_config(job)})


TRAINER = Trainer(
    reader=reader_of("deepspeed", "a ds_config.json"),
    target=Target(
        version=VERSION,
        write=_write,
        framework="deepspeed",
        switches=(*SWITCHES, "dp_overlap", "zero_prefetch", "bucket_params"),
        files=(TRAINING_SCRIPT, MODEL_CONFIG, DS_CONFIG),
    ),
    launch_rules={"shape": _shape_obstacle, "batch": _batch_obstacle, "state": _state_obstacle},
    rules_read={"state": lambda job: job.parallelism.kp1 > 1},
)
