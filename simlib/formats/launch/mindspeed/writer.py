"""Write a job as the flags of MindSpeed-LLM's pretrain_gpt.py."""

from collections.abc import Iterator

from simlib.formats.launch.launcher import (
    Export,
    Target,
    check_settings,
    recomputed_modules,
    transformer_of,
    virtual_stage_layers,
)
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
from simlib.formats.launch.megatron.mixer_writer import mindspeed_mixer_flags
from simlib.formats.launch.megatron.patterns import is_hybrid_stack
from simlib.formats.launch.megatron.routing import routing_flags
from simlib.formats.launch.mindspeed.padding import Padding, leading_dense_layers, needs_padding
from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.transformer import Transformer

VERSION = "MindSpeed-LLM (commit c77308a) with MindSpeed (028de58), on Megatron core 0.12.1"
_SPECS = "mindspeed_llm.tasks.models.spec"
_MENDS = {"base_dtype": "it keeps frozen weights in 16 bits, so plan under framework=transformers instead"}


def _write(job: Job) -> Export:
    model = transformer_of(job, MODEL_FIELDS)
    check_settings(job, (*SETTINGS, "lora_rank", "lora_targets"), _MENDS)
    padding = Padding(virtual_stage_layers(job)) if needs_padding(job, model) else None
    layers = ("--num-layers", padding.layers if padding else model.layers)
    flags = [
        *(layers if flag[0] == layers[0] else flag for flag in common_flags(job, model)),
        *mindspeed_mixer_flags(job, model),
        *_layers(job, model, padding),
        *_kernels(job, model),
        *_layout(job, model),
        *(_padded_stages(job, padding) if padding else _stages(job, model)),
        *_selective(job, model),
        *_techniques(job, model),
    ]
    program = "pretrain_mamba.py" if is_hybrid_stack(model) else "pretrain_gpt.py"
    return as_export(job, VERSION, program, flags, one_queue=True)


def _layers(job: Job, model: Transformer, padding: Padding | None) -> Iterator[Flag]:
    yield ("--use-mcore-models",)
    yield "--transformer-impl", "transformer_engine" if job.train.dtype == "fp8" else "local"
    if is_hybrid_stack(model):
        yield "--spec", f"{_SPECS}.mamba_spec", "layer_spec"
    elif "gated_delta_net" in model.mixer_names:
        yield "--spec", f"{_SPECS}.qwen3_next_spec", "layer_spec"
    elif model.latent_kv_rank or model.qk_norm:
        yield "--spec", f"{_SPECS}.{'deepseek' if model.latent_kv_rank else 'qwen3'}_spec", "layer_spec"
    if model.sliding_window:
        if model.full_attention_every not in (0, 2):
            raise InputError(f"model.full_attention_every={model.full_attention_every} must be 0 or 2")
        flag = "--interleave-sliding-window" if model.full_attention_every else "--sliding-window"
        yield flag, model.sliding_window
    if model.experts:
        if model.linear_bias:
            raise InputError("its experts have no bias; set model.linear_bias=false")
        yield from routing_flags(job, model, "mindspeed")
        yield "--moe-token-dispatcher-type", "alltoall_seq" if job.train.lora_rank else "alltoall"
        yield "--moe-layer-freq", 1
        if model.moe_positions[0] + model.moe_layers != model.layers:
            raise InputError("model.feed_forwards must have all its dense layers before those with experts")
        if dense := leading_dense_layers(model):
            yield "--first-k-dense-replace", padding.span(dense) if padding else dense
        if model.shared_expert_gate:
            yield ("--shared-expert-gate",)
        if job.framework.ep_overlap:
            yield ("--moe-fb-overlap",)


def _kernels(job: Job, model: Transformer) -> Iterator[Flag]:
    framework = job.framework
    if framework.flash_attention:
        yield ("--use-flash-attn",)
    if model.gated_mlp:
        yield ("--use-fused-swiglu",)
    if not model.learned_positions:
        yield ("--use-fused-rotary-pos-emb",)
    if model.experts and (job.routing.padded or not job.routing.capacity_factor):  # it cannot drop tokens
        yield ("--moe-permute-fusion",)
    if model.norm == "layer" and not framework.fused_norm:
        raise InputError("its LayerNorm is always fused; set framework.fused_norm=true")
    if model.norm == "rms" and framework.fused_norm and job.parallelism.split == "RC":
        yield ("--use-fused-rmsnorm",)  # a norm that is split two ways is never predicted as fused
    if framework.chunked_loss:
        yield "--loss-compute-mode", "chunk"


def _layout(job: Job, model: Transformer) -> Iterator[Flag]:
    layout = job.parallelism
    if layout.split == "CR":
        yield "--tensor-model-parallel-size", layout.kp1 * layout.kp2
        yield ("--tp-2d",)
        yield "--tp-x", layout.kp2
        yield "--tp-y", layout.kp1
        yield ("--enable-backward-overlap-ag-with-matmul",)
    else:
        yield "--tensor-model-parallel-size", layout.kp2
        yield "--context-parallel-size", layout.kp1
        if job.framework.tp_overlap and layout.sequence_parallel:
            yield ("--use-ascend-mc2" if job.train.lora_rank else "--use-ascend-coc",)  # CoC excludes LoRA
    by_heads = ulysses_degree(job)
    algorithm = "ulysses" if 1 < by_heads == layout.kp1 else layout.cp_algo  # its hybrid needs two groups
    yield "--context-parallel-algo", table.MINDSPEED_CP_TYPES[algorithm]
    if algorithm == "hybrid":
        yield "--ulysses-degree-in-cp", by_heads
    if layout.kp1 > 1 and algorithm != "ulysses":
        yield ("--use-cp-send-recv-overlap",)
    if by_heads > 1 and model.query_groups % (by_heads * layout.kp2):
        yield ("--kv-head-repeat-before-uly-alltoall",)


def _stages(job: Job, model: Transformer) -> Iterator[Flag]:
    layer_counts = virtual_stage_layers(job)
    if job.parallelism.vpp == 1 and len(set(layer_counts)) > 1 and 0 not in layer_counts:
        yield "--num-layer-list", ",".join(map(str, layer_counts))
    else:
        yield from stage_flags(job, model)


def _padded_stages(job: Job, padding: Padding) -> Iterator[Flag]:
    if job.parallelism.schedule == "dualpipe_v":
        yield "--schedules-method", "dualpipev"
    elif job.parallelism.vpp > 1:
        yield "--num-layers-per-virtual-pipeline-stage", padding.width
    if padding.empty:
        yield "--noop-layers", ",".join(map(str, padding.empty))


def _selective(job: Job, model: Transformer) -> Iterator[Flag]:
    modules = set(recomputed_modules(job, model))
    if "attention" in modules:
        yield "--recompute-granularity", "selective"
    if "norm" in modules:
        yield ("--recompute-norm",)
    if modules & {"activation", "expert_activation"}:
        yield ("--recompute-activation-function",)


def _techniques(job: Job, model: Transformer) -> Iterator[Flag]:
    train, layout = job.train, job.parallelism
    if train.lora_rank:
        latents = bool(model.latent_kv_rank), bool(model.latent_q_rank)
        yield "--lora-r", train.lora_rank
        yield "--lora-target-modules", *table.adapted_matrices(train.lora_targets, *latents)
    if train.document_len:
        yield ("--reset-attention-mask",)
        if layout.kp1 > 1 and layout.cp_algo != "ring":  # only the ring deals out each document evenly
            yield "--attention-mask-type", "general"
    if train.optimizer == "adam_8bit":
        yield "--quant-states", "fp8"
    elif has_narrow_moments(job):
        yield ("--o2-optimizer",)
    if layout.offload == "optimizer_state":
        yield ("--swap-optimizer",)  # a master weight on the host cannot hold the device's bf16 one
    elif job.framework.reuse_fp32_param and train.dtype != "fp16":
        yield ("--reuse-fp32-param",)


TARGET = Target(
    version=VERSION,
    write=_write,
    framework="mindspeed",
    switches=(*SWITCHES, "fused_norm", "reuse_fp32_param", "chunked_loss"),
)
