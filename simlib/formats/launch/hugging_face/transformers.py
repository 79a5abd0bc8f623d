"""The Trainer under PyTorch's DDP (zero=0) or FSDP2: its launch rules, its export and its files."""

from operator import attrgetter

from simlib.formats.launch.hugging_face.launch_rules import attention_of, job_obstacle, offload_obstacle
from simlib.formats.launch.hugging_face.reader import reader_of
from simlib.formats.launch.hugging_face.writer import (
    MODEL_CONFIG,
    SWITCHES,
    TRAINING_SCRIPT,
    Flags,
    export_of,
)
from simlib.formats.launch.launcher import Export, Target
from simlib.formats.launch.trainer import Trainer
from simlib.spec.job import Job
from simlib.spec.offload import parts_of

VERSION = "transformers 5.27.1 with accelerate 1.16.0"
FSDP_CONFIG = "fsdp_config.json"


def _shape_obstacle(job: Job) -> str | None:
    train = job.train
    if train.optimizer == "muon":
        return "it has no train.optimizer=muon; framework=deepspeed has"
    if train.optimizer == "adam_bf16" and (train.dtype == "fp16" or train.base_dtype == "fp32"):
        return "train.optimizer=adam_bf16 turns mixed precision off, so it needs weights in bf16"
    if job.parallelism.kp1 > 1 and attention_of(job) != "sdpa":
        return "its ring (kp1) takes plain causal attention: no train.document_len, window or sinks"
    return job_obstacle(job)


def _state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.kp1 > 1 and not layout.zero:
        return "its ring (kp1) runs under FSDP, so it needs zero=2 or 3"
    group = layout.shard_group
    if group and group < job.devices and (group % layout.kp1 or group == layout.kp1):
        return f"shard_group must be a multiple of kp1={layout.kp1}, and larger"
    return offload_obstacle(job)


def _write(job: Job) -> Export:
    layout, train = job.parallelism, job.train
    flags: Flags = {}
    if train.optimizer == "adam_bf16":
        flags["bf16"] = False  # mixed precision would keep the trained weights, and so Adam, in fp32
    elif train.base_dtype == "fp32" or not (train.lora_rank or layout.zero):
        flags["dtype"] = "float32"  # DDP has no master copy but the weights themselves
    if not layout.zero:
        return export_of(job, VERSION, flags | {"ddp_find_unused_parameters": False}, {})

    if train.optimizer == "adam_8bit":
        flags["optim"] = "adamw_torch_8bit"  # torchao's, since that of bitsandbytes takes no sharded tensor
    flags |= {
        "fsdp": True,
        "fsdp_config": FSDP_CONFIG,
        "shard_group": layout.shard_group,
        # Otherwise every device keeps whole gradients until the step's last micro-batch.
        "accelerator_config": {"gradient_accumulation_kwargs": {"sync_each_batch": True}},
    }
    is_offloaded = "weights" in parts_of(layout.offload)
    fsdp = {
        "version": 2,
        "reshard_after_forward": layout.zero == 3,
        "cpu_offload": is_offloaded,
        "cpu_ram_efficient_loading": train.base_dtype != "nf4",
    }
    setup = ["export ACCELERATE_USE_FSDP=true" + " FSDP_OFFLOAD_PARAMS=true" * is_offloaded]
    return export_of(job, VERSION, flags, {FSDP_CONFIG: fsdp}, setup)


TRAINER = Trainer(
    reader=reader_of("transformers", "a launch script of the Hugging Face Trainer, or an FSDP config"),
    target=Target(
        version=VERSION,
        write=_write,
        framework="transformers",
        switches=SWITCHES,
        files=(TRAINING_SCRIPT, MODEL_CONFIG, FSDP_CONFIG),
    ),
    launch_rules={"shape": _shape_obstacle, "state": _state_obstacle},
    rules_read={"state": attrgetter("parallelism.kp1")},
)
