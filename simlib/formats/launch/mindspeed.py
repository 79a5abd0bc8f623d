"""MindSpeed-LLM, whose pretrain_gpt.py takes Megatron's flags and more of its own."""

import re
from collections.abc import Iterator
from pathlib import Path

from simlib.formats.launch.launcher import (
    Export,
    Target,
    check_settings,
    recomputed_modules,
    transformer_of,
    virtual_stage_layers,
)
from simlib.formats.launch.megatron import flag_names as table
from simlib.formats.launch.megatron.args import Flags, holds_flags, parse_flags
from simlib.formats.launch.megatron.common_writer import (
    MODEL_FIELDS,
    SETTINGS,
    SWITCHES,
    Flag,
    as_export,
    common_flags,
    stage_flags,
)
from simlib.formats.launch.megatron.launch_rules import has_narrow_moments, heads_obstacle
from simlib.formats.launch.megatron.mixer_writer import mindspeed_mixer_flags
from simlib.formats.launch.megatron.patterns import is_hybrid_stack
from simlib.formats.launch.megatron.reader import Keys, as_reading, common_keys
from simlib.formats.launch.megatron.routing import routing_flags
from simlib.formats.launch.trainer import Reader, Reading, Trainer
from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.launch import has_even_stages
from simlib.spec.transformer import Transformer

VERSION = "MindSpeed-LLM (commit c77308a) with MindSpeed (028de58), on Megatron core 0.12.1"
_SPECS = "mindspeed_llm.tasks.models.spec"
_OWN_FLAGS = re.compile(
    r"--(tp-2d|use-fused-(rmsnorm|swiglu|rotary-pos-emb)|reuse-fp32-param|context-parallel-algo|noop-layers"
    r"|num-layer-list|schedules-method|moe-fb-overlap|fix-router"
    r"|use-ascend-\w+|recompute-(norm|activation-function)"
    r"|first-k-dense-replace|pipeline-num-transformer-layers|tokenizer-name-or-path"
    r"|swap-optimizer|o2-optimizer|quant-states|lora-target-modules|loss-compute-mode"
    r"|full-attention-interval|enable-dsa-indexer|mamba-(expand|d-conv|chunk-size)|shared-expert-gate)"
)
_MENDS = {"base_dtype": "it keeps frozen weights in 16 bits, so plan under framework=transformers instead"}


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


def _write(job: Job) -> Export:
    model = transformer_of(job, MODEL_FIELDS)
    check_settings(job, (*SETTINGS, "lora_rank", "lora_targets"), _MENDS)
    flags = [
        *common_flags(job, model),
        *mindspeed_mixer_flags(job, model),
        *_layers(job, model),
        *_kernels(job, model),
        *_layout(job, model),
        *_stages(job, model),
        *_selective(job, model),
        *_techniques(job, model),
    ]
    program = "pretrain_mamba.py" if is_hybrid_stack(model) else "pretrain_gpt.py"
    return as_export(job, VERSION, program, flags, one_queue=True)


def _layers(job: Job, model: Transformer) -> Iterator[Flag]:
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
        yield from routing_flags(job, model, "mindspeed")
        yield "--moe-token-dispatcher-type", "alltoall_seq" if job.train.lora_rank else "alltoall"
        yield "--moe-layer-freq", 1
        if model.moe_positions[0] + model.moe_layers != model.layers:
            raise InputError("model.feed_forwards must have all its dense layers before those with experts")
        if model.moe_positions[0]:
            yield "--first-k-dense-replace", model.moe_positions[0]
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
    yield "--context-parallel-algo", table.MINDSPEED_CP_TYPES[layout.cp_algo]
    if layout.ulysses_degree:
        yield "--ulysses-degree-in-cp", layout.ulysses_degree
    if layout.kp1 > 1 and layout.cp_algo != "ulysses":
        yield ("--use-cp-send-recv-overlap",)
    if (by_heads := ulysses_degree(job)) > 1 and model.query_groups % (by_heads * layout.kp2):
        yield ("--kv-head-repeat-before-uly-alltoall",)


def _stages(job: Job, model: Transformer) -> Iterator[Flag]:
    layer_counts = virtual_stage_layers(job)
    if job.parallelism.schedule == "dualpipe_v":
        yield "--schedules-method", "dualpipev"
    elif job.parallelism.vpp == 1 and len(set(layer_counts)) > 1 and 0 not in layer_counts:
        yield "--num-layer-list", ",".join(map(str, layer_counts))
    else:
        yield from stage_flags(job, model)


def _selective(job: Job, model: Transformer) -> Iterator[Flag]:
    modules = set(recomputed_modules(job, model))
    if others := modules - {"attention", "norm", "activation", "expert_activation"}:
        raise InputError(f"it cannot redo {' or '.join(sorted(others))}, which framework.selective has")
    if "attention" in modules:
        yield "--recompute-granularity", "selective"
    if "norm" in modules:
        yield ("--recompute-norm",)
    if modules & {"activation", "expert_activation"}:
        if model.experts and not {"activation", "expert_activation"} <= set(job.framework.selective):
            raise InputError("framework.selective needs both activation and expert_activation, or neither")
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


def _shape_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if job.framework.chunked_loss and layout.kp1 * layout.kp2 > 1:
        return "framework.chunked_loss needs kp1=1 and kp2=1"
    if job.train.lora_rank and layout.split == "CR":
        return "train.lora_rank needs split=RC"
    mixers = job.model.mixer_names
    if "gated_delta_net" in mixers and layout.kp1 * layout.kp2 > 1:
        return "gated_delta_net needs kp1=1 and kp2=1"
    if "mamba2" in mixers and layout.kp1 > 1:
        return "mamba2 needs kp1=1, since its own mamba_cp_algo is not modelled"
    if "sparse_attention" in mixers and (layout.split == "CR" or not job.framework.flash_attention):
        return "sparse_attention needs split=RC and framework.flash_attention"
    return heads_obstacle(job)


def _adapted_experts_tp(job: Job) -> int | None:
    """Under LoRA it has only the alltoall_seq dispatcher, which splits experts as it does other layers."""
    return job.parallelism.kp2 if job.train.lora_rank and job.model.experts else None


def _experts_obstacle(job: Job) -> str | None:
    tp = _adapted_experts_tp(job)
    if tp and job.parallelism.etp != tp:
        return f"train.lora_rank needs etp = kp2 = {tp}"
    return None


def _batch_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.cp_algo == "hybrid" and layout.split == "CR":
        return "cp_algo=hybrid needs split=RC"
    if job.ep_overlap and job.model.experts and job.train.lora_rank:
        return "train.lora_rank excludes framework.ep_overlap"
    if job.tp_overlap and layout.sequence_parallel and job.train.dtype == "fp8":
        return "train.dtype=fp8 excludes framework.tp_overlap"
    if "sparse_attention" in job.model.mixer_names and layout.kp1 > 1 and layout.cp_algo != "ulysses":
        return "sparse_attention under kp1 needs cp_algo=ulysses"
    return None


def _pipeline_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.pp > 1 and is_hybrid_stack(job.model) and (layout.vpp > 1 or not has_even_stages(job)):
        return "its hybrid stack needs vpp=1, and the same number of layers in every stage"
    if job.ep_overlap and job.model.experts:
        if (
            layout.pp > 1
            and layout.stages != "even"
            and (isinstance(layout.stages, str) or 0 in layout.stages)
        ):
            return "framework.ep_overlap needs a layer in every virtual stage; set parallelism.stages=even"
        if layout.schedule == "interleaved" and job.microbatches < 2 * layout.pp:
            return "framework.ep_overlap needs two micro-batches for each interleaved stage"
    return None


def _state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.shard_group and (layout.ep > 1 or job.train.optimizer == "muon"):
        return "shard_group needs ep=1, and excludes train.optimizer=muon"
    if layout.offload != "none" and has_narrow_moments(job):
        return f"offload={layout.offload} excludes Adam's moments in 8 or 16 bits"
    return None


TRAINER = Trainer(
    reader=Reader(
        reads="a MindSpeed script, list of flags or log",
        recognise=_recognise,
        read=_read,
        presets={"model": "transformer", "framework": "mindspeed"},
        extends="megatron",
    ),
    target=Target(
        version=VERSION,
        write=_write,
        framework="mindspeed",
        switches=(*SWITCHES, "fused_norm", "reuse_fp32_param", "chunked_loss"),
    ),
    launch_rules={
        "shape": _shape_obstacle,
        "experts": _experts_obstacle,
        "batch": _batch_obstacle,
        "pipeline": _pipeline_obstacle,
        "state": _state_obstacle,
    },
    rules_read={
        "experts": _adapted_experts_tp,
        "state": lambda job: job.parallelism.ep > 1,
    },
)
