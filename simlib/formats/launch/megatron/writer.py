"""A job as the flags of Megatron-LM's pretrain_gpt.py, or of its pretrain_hybrid.py."""

from collections.abc import Iterator

from simlib.formats.launch.launcher import Export, Target, check_settings, recomputed_modules, transformer_of
from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.common_writer import (
    MODEL_FIELDS,
    SETTINGS,
    SWITCHES,
    Flag,
    as_export,
    common_flags,
    stage_flags,
)
from simlib.formats.launch.megatron.launch_rules import has_narrow_moments
from simlib.formats.launch.megatron.mixer_writer import megatron_mixer_flags
from simlib.formats.launch.megatron.patterns import is_hybrid_stack, marks_text
from simlib.formats.launch.megatron.routing import routing_flags
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.offload import parts_of
from simlib.spec.transformer import Transformer

VERSION = "Megatron-LM, core 0.20.0 (commit d98e8a6)"
_DTYPES = {2: "bf16", 4: "fp32"}
_NOTES = ("It needs Transformer Engine, and Apex or else the slower --no-gradient-accumulation-fusion.",)
_MENDS = {
    "lora_rank": "Megatron-LM has no LoRA, so give this layout to NeMo or Megatron-Bridge, "
    "or plan under framework=torchtitan, transformers or deepspeed"
}


def _write(job: Job) -> Export:
    model = transformer_of(job, (*MODEL_FIELDS, "attention_sinks", "qk_norm_kind", "expert_latent_dim"))
    check_settings(job, SETTINGS, _MENDS)
    is_hybrid = is_hybrid_stack(model)
    flags = [
        *common_flags(job, model),
        *megatron_mixer_flags(job, model),
        *_attention(job, model),
        *_layout(job),
        *(() if is_hybrid else stage_flags(job, model)),  # a hybrid pattern holds the stages
        *_experts(job, model),
        *_selective(job, model),
        *_optimizer(job),
        *_activation_offload(job),
        ("--cross-entropy-loss-fusion",),
        ("--eval-interval", 1000),  # it has no default, and is needed even without evaluation
    ]
    needs_queues = job.parallelism.zero > 1 or (job.framework.ep_overlap and model.experts > 0)
    program = "pretrain_hybrid.py" if is_hybrid else "pretrain_gpt.py"
    return as_export(job, VERSION, program, flags, not needs_queues, _NOTES, trial="--log-memory-interval 1")


def _attention(job: Job, model: Transformer) -> Iterator[Flag]:
    yield "--attention-backend", "auto" if job.framework.flash_attention else "unfused"
    yield ("--no-create-attention-mask-in-dataloader",)  # the kernels need none, and it takes seq_len² floats
    if model.sliding_window:
        yield "--window-size", f"{model.sliding_window - 1},0"  # the tokens before and after a query
        if model.full_attention_every:
            yield "--window-attn-skip-freq", model.full_attention_every
    if model.qk_norm_kind == "projection":
        raise InputError("it has no setting for model.qk_norm_kind=projection")
    if model.attention_gate:
        yield ("--attention-output-gate",)
    if model.attention_sinks:
        yield "--softmax-type", "learnable"
    if job.train.document_len:
        yield ("--dataloader-inter-document-masking",)


def _layout(job: Job) -> Iterator[Flag]:
    layout, framework = job.parallelism, job.framework
    yield "--tensor-model-parallel-size", layout.kp2
    yield "--context-parallel-size", layout.kp1
    if layout.kp1 > 1:
        is_sparse = "sparse_attention" in job.model.mixer_names
        yield "--cp-comm-type", "allgather" if is_sparse else table.CP_TYPES[layout.cp_algo]
        if degree := layout.ulysses_degree:
            yield "--hierarchical-context-parallel-sizes", degree, layout.kp1 // degree
    if framework.tp_overlap and layout.sequence_parallel:
        yield ("--tp-comm-overlap",)
    if layout.zero > 1:
        yield ("--use-megatron-fsdp",)
        yield ("--init-model-with-meta-device",)  # or each device would first build the whole model
        yield "--data-parallel-sharding-strategy", table.SHARDING[layout.zero]
        yield "--megatron-fsdp-main-grads-dtype", _DTYPES[framework.gradient_bytes]
        yield "--megatron-fsdp-grad-comm-dtype", _DTYPES[framework.pass_reduce_bytes]
        yield "--ckpt-format", "fsdp_dtensor"


def _experts(job: Job, model: Transformer) -> Iterator[Flag]:
    if not model.experts:
        return
    yield from routing_flags(job, model, "megatron")
    yield from (("--moe-router-fusion",), ("--moe-permute-fusion",))
    if model.linear_bias:
        yield ("--no-bias-dropout-fusion",)  # grouped experts add their own bias, and refuse that fusion
    if model.feed_forwards and not is_hybrid_stack(model):
        yield "--moe-layer-freq", marks_text([kind.feed_forward == "experts" for kind in model.pattern()])
    elif model.dense_layers and not is_hybrid_stack(model):
        yield "--moe-layer-freq", f"[0]*{model.dense_layers}+[1]*{model.moe_layers}"
    if model.shared_expert_gate:
        yield ("--moe-shared-expert-gate",)
    if job.framework.deepep and job.parallelism.ep > 1:
        yield "--moe-token-dispatcher-type", "flex"
        yield "--moe-flex-dispatcher-backend", "deepep"
        yield "--moe-router-dtype", "fp32"
    else:
        yield "--moe-token-dispatcher-type", "alltoall"
    if job.framework.ep_overlap:
        yield ("--overlap-moe-expert-parallel-comm",)


def _selective(job: Job, model: Transformer) -> Iterator[Flag]:
    if modules := recomputed_modules(job, model):
        yield "--recompute-granularity", "selective"
        yield "--recompute-modules", *(table.MODULES[module] for module in modules)


def _optimizer(job: Job) -> Iterator[Flag]:
    is_on_host = "optimizer" in parts_of(job.parallelism.offload)
    if job.keeps_fp8_weights:
        yield ("--fp8-param-gather",)
    if is_on_host or has_narrow_moments(job):
        yield ("--use-precision-aware-optimizer",)
    if has_narrow_moments(job):
        dtype = "fp8" if job.train.optimizer == "adam_8bit" else "bf16"
        yield "--exp-avg-dtype", dtype
        yield "--exp-avg-sq-dtype", dtype
    if is_on_host:
        yield ("--optimizer-cpu-offload",)
        if job.framework.offload_overlap:
            yield ("--overlap-cpu-optimizer-d2h-h2d",)


def _activation_offload(job: Job) -> Iterator[Flag]:
    if "activations" in parts_of(job.parallelism.offload):
        yield "--cpu-offloading-num-layers", job.model.layers - 1  # the last layer's are needed at once


TARGET = Target(
    version=VERSION,
    write=_write,
    framework="megatron",
    switches=(*SWITCHES, "deepep", "pass_reduce_bytes", "offload_overlap"),
)
