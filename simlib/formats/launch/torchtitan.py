"""A job as a torchtitan configuration, which is a Python function, and the script that runs it."""

from itertools import accumulate
from operator import attrgetter
from textwrap import indent

from simlib.formats.launch.launcher import (
    CLASSIC_SETTINGS,
    SCRIPT,
    Export,
    Target,
    check_settings,
    heading,
    script,
    shard_copies,
    transformer_of,
    virtual_stage_layers,
)
from simlib.formats.launch.megatron.flag_names import HALF_MOMENTS_BYTES
from simlib.formats.launch.trainer import Trainer
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.transformer import Transformer

VERSION = "torchtitan (commit b5bcd76, August 2026)"
MODULE = "shardsweep_job"

_SCHEDULES = {
    "1f1b": "1F1B",
    "gpipe": "GPipe",
    "interleaved": "Interleaved1F1B",
    "zb_v": "ZBVZeroBubble",
    "dualpipe_v": "DualPipeV",
}
_RESHARD = {1: "never", 2: "never", 3: "always"}
_RECOMPUTE = {"none": "None", "selective": "SelectiveAC.Config()", "full": "FullAC.Config()"}
_GROUPED_FIELDS = ("kv_heads", "head_dim", "tied_embeddings", "qk_norm")
_EXPERT_FIELDS = ("experts", "top_k", "expert_ffn_hidden")
_LATENT_FIELDS = (
    *("kv_heads", "head_dim", "v_head_dim", "latent_kv_rank", "latent_q_rank", "latent_rope_dim"),
    *("shared_experts", "dense_layers", "expert_groups", "groups_per_token", "mtp_layers"),
)
_SETTINGS = (
    *(*CLASSIC_SETTINGS, "optimizer", "lora_rank", "lora_targets", "base_dtype", "shard_group", "offload"),
    "document_len",  # it always keeps attention within a document
)
_HALF_MOMENTS = 'replace(default_adamw(lr=3e-4), implementation="fused_opt_states_bf16")'
_FILE = """\
{heading}
# Set the tokenizer, the data, the optimizer and the rotary base to your own.
from dataclasses import replace

from torchtitan.components import quantization
from torchtitan.components.data import ConcatThenSplitPackingConfig, GrainDataLoader
from torchtitan.components.lora import LoRAConverter
from torchtitan.components.loss import ChunkedLossWrapper, CrossEntropyLoss
from torchtitan.components.optimizer import default_adamw
from torchtitan.config import CompileConfig, ParallelismConfig, TrainingConfig
from torchtitan.distributed.activation_checkpoint import FullAC, SelectiveAC
from torchtitan.hf_datasets.text_datasets import DATASETS
from torchtitan.models import {family} as family
from torchtitan.models.common import ComplexRoPE, CosSinRoPE, Embedding, Linear
from torchtitan.trainer import Trainer


def model_spec():
{model}


def job() -> Trainer.Config:
{trainer}
"""


def _call(function: str, **arguments: object) -> str:
    """Return the source of a call. An argument that is a string is source too."""
    lines = "".join(f"{name}={value},\n" for name, value in arguments.items())
    return f"{function}(\n{indent(lines, '    ')})"


def _write(job: Job) -> Export:
    is_latent = getattr(job.model, "latent_kv_rank", None)
    model = transformer_of(job, (*_EXPERT_FIELDS, *(_LATENT_FIELDS if is_latent else _GROUPED_FIELDS)))
    check_settings(job, _SETTINGS, {})
    if job.train.dtype == "fp16":
        raise InputError("it has no train.dtype=fp16; use bf16")
    if model.latent_kv_rank and (not model.experts or model.query_groups != model.heads):
        raise InputError("its latent attention needs model.experts, and excludes model.kv_heads")
    family, layers = _latent_layers(job, model) if model.latent_kv_rank else _grouped_layers(job, model)
    source = _FILE.format(
        heading=heading(job, VERSION),
        family=family,
        model=indent("\n".join([*layers, *_model(job, model, family)]), "    "),
        trainer=indent(f"return {_trainer(job, model)}", "    "),
    )
    setup = ['export PYTHONPATH="$(dirname "$0")${PYTHONPATH:+:$PYTHONPATH}"']
    words = [("-m", "torchtitan.train"), ("--module", MODULE), ("--config", "job")]
    rest = f"what {MODULE}.py leaves open"
    return Export({SCRIPT: script(job, VERSION, setup, words, rest), f"{MODULE}.py": source})


def _rope(kind: str, width: int, job: Job) -> str:
    return f"{kind}RoPE.Config(dim={width}, max_context_length={job.train.seq_len})"


def _shape(job: Job, model: Transformer) -> dict[str, object]:
    shape = {"n_layers": model.layers, "dim": model.hidden, "n_heads": model.heads, "attn_backend": '"flex"'}
    if not model.experts:
        return shape | {"hidden_dim": model.ffn_hidden}
    return shape | {
        "moe_hidden_dim": model.expert_width,
        "num_experts": model.experts,
        "moe_comm_backend": '"deepep"' if job.framework.deepep and job.parallelism.ep > 1 else '"standard"',
    }


def _grouped_layers(job: Job, model: Transformer) -> tuple[str, list[str]]:
    """Llama's builder has no experts and no head_dim, so other shapes take Qwen3's."""
    shape = _shape(job, model) | {"n_kv_heads": model.query_groups}
    if not (model.experts or model.qk_norm) and model.qk_dim * model.heads == model.hidden:
        rope = _rope("Complex", model.qk_dim, job)
        return "llama3", [_call("layers = family._build_llama3_layers", **shape, rope=rope)]
    shape |= {"head_dim": model.qk_dim, "rope": _rope("CosSin", model.qk_dim, job)}
    if model.experts:
        lines = [_call("layers = family._build_qwen3_moe_layers", **shape, top_k=model.top_k)]
    else:
        lines = [_call("layers = family._build_qwen3_layers", **shape)]
    return "qwen3", lines + ["for layer in layers:\n    layer.attention.qk_norm = None"] * (not model.qk_norm)


def _latent_layers(job: Job, model: Transformer) -> tuple[str, list[str]]:
    is_grouped = model.expert_groups > 1
    layers = _call(
        "layers = family._build_dsv3_layers",
        **_shape(job, model),
        n_dense_layers=model.dense_layers,
        dense_hidden_dim=model.ffn_hidden,
        q_lora_rank=model.latent_q_rank or 0,
        kv_lora_rank=model.latent_kv_rank,
        qk_nope_head_dim=model.qk_dim - model.latent_rope_dim,
        qk_rope_head_dim=model.latent_rope_dim,
        v_head_dim=model.v_dim,
        mscale=1.0,
        num_shared_experts=model.shared_experts,
        router_top_k=model.top_k,
        router_score_func='"sigmoid"',
        router_num_expert_groups=model.expert_groups if is_grouped else None,
        router_num_limited_groups=(model.groups_per_token or model.expert_groups) if is_grouped else None,
        non_blocking_capacity_factor=None,
        rope=_rope("Complex", model.latent_rope_dim, job),
    )
    unshared = f"for layer in layers[{model.dense_layers}:]:\n    layer.moe.shared_experts = None"
    return "deepseek_v3", [layers] + [unshared] * (not model.shared_experts)


def _model(job: Job, model: Transformer, family: str) -> list[str]:
    hidden, vocab = model.hidden, model.vocab
    head_init = "_LINEAR_INIT" if family == "qwen3" else f"_output_linear_init({hidden})"
    table_init = "_EMBEDDING_SKIP_INIT" if model.tied_embeddings else "_EMBEDDING_INIT"
    mtp = f"family._build_mtp_layers(layers[-1], dim={hidden}, num_mtp_layers={model.mtp_layers})"
    config = _call(
        "model = type(spec.model)",
        dim=hidden,
        vocab_size=vocab,
        enable_weight_tying=model.tied_embeddings,
        tok_embeddings=_call(
            "Embedding.Config", num_embeddings=vocab, embedding_dim=hidden, param_init=f"family.{table_init}"
        ),
        norm=f"replace(spec.model.norm, normalized_shape={hidden})",
        lm_head=_call(
            "Linear.Config", in_features=hidden, out_features=vocab, param_init=f"family.{head_init}"
        ),
        layers="layers",
        **({"mtp_layers": mtp} if model.mtp_layers else {}),
    )
    lines = ['spec = family.model_registry("debugmodel")', config]
    if job.train.dtype == "fp8":
        converters = {"Linear": {"filter_fqns": ["lm_head", "router.gate"]}}
        if model.experts:
            converters["GroupedExperts"] = {}
        for kind, options in converters.items():
            name = f"quantization.Float8{kind}Converter.Config"
            converter = _call(name, **options, model_compile_enabled=job.framework.compiled)
            lines.append(f"model = {converter}.build().convert(model)")
    if job.train.lora_rank:
        adapters = _call(
            "LoRAConverter.Config", rank=job.train.lora_rank, target_modules=_adapted(job, model)
        )
        lines.append(f"model = {adapters}.build().convert(model)")
    return [*lines, 'return replace(spec, flavor="shardsweep", model=model)']


def _adapted(job: Job, model: Transformer) -> list[str]:
    """Return its names for the matrices that get adapters."""
    names = ["wqkv", "wo"]
    if model.latent_kv_rank:
        names = [*(("wq_a", "wq_b") if model.latent_q_rank else ("wq",)), "wkv_a", "wkv_b", "wo"]
    if job.train.lora_targets == "attention":
        return names
    if model.experts:
        raise InputError("it has no adapters for experts; set train.lora_targets=attention")
    return [*names, "w1", "w2", "w3"]


def _stored_dtype(job: Job) -> str:
    """Return the one type in which it stores all weights, frozen or trained, and their moments."""
    train = job.train
    if train.optimizer not in ("adam", "adam_bf16"):
        raise InputError(f"it has no setting for train.optimizer={train.optimizer}; use adam or adam_bf16")
    is_half = train.optimizer == "adam_bf16"
    if train.lora_rank and train.base_dtype != ("bf16" if is_half else "fp32"):
        raise InputError(
            "it stores frozen weights as it does the adapters; set train.base_dtype=bf16 "
            "train.optimizer=adam_bf16, or train.base_dtype=fp32 train.optimizer=adam"
        )
    return "bfloat16" if is_half else "float32"


def _optimizer(job: Job) -> str:
    state_bytes = job.framework.optimizer_bytes
    if state_bytes not in (12, HALF_MOMENTS_BYTES):
        raise InputError(f"framework.optimizer_bytes must be 12, or {HALF_MOMENTS_BYTES} for 16-bit moments")
    return "default_adamw(lr=3e-4)" if state_bytes == 12 else _HALF_MOMENTS


def _loss(job: Job, model: Transformer) -> str:
    kind = "family.MTPLoss" if model.mtp_layers else "CrossEntropyLoss"
    loss = f"{kind}.Config(global_vocab_size={model.vocab})"
    if not job.framework.chunked_loss:
        return loss
    if model.mtp_layers:
        raise InputError("framework.chunked_loss excludes model.mtp_layers")
    return f"ChunkedLossWrapper.Config(loss_fn={loss})"


def _trainer(job: Job, model: Transformer) -> str:
    layout, train, framework = job.parallelism, job.train, job.framework
    overlaps = framework.tp_overlap and layout.sequence_parallel
    copies = shard_copies(job)
    return _call(
        "Trainer.Config",
        model_spec="model_spec()",
        loss=_loss(job, model),
        optimizer=_optimizer(job),
        dataloader='GrainDataLoader.Config(dataset=ConcatThenSplitPackingConfig(dataset=DATASETS["c4"]))',
        training=_call(
            "TrainingConfig",
            max_context_length=train.seq_len,
            num_tokens_per_microbatch_per_dp_rank=layout.micro_batch * train.seq_len,
            num_tokens_per_train_step=train.global_batch * train.seq_len,
            dtype=f'"{_stored_dtype(job)}"',
            enable_cpu_offload=layout.offload != "none",
            mixed_precision_param='"bfloat16"',
            mixed_precision_reduce='"float32"',
            disable_cuda_graphs=True,
        ),
        parallelism=_call(
            "ParallelismConfig",
            data_parallel_replicate_degree=copies,
            data_parallel_shard_degree=job.dp // copies,
            fsdp_reshard_after_forward=f'"{_RESHARD[layout.zero]}"',
            tensor_parallel_degree=layout.kp2,
            enable_sequence_parallel=layout.sequence_parallel,
            context_parallel_degree=layout.kp1,
            expert_parallel_degree=layout.ep,
            pipeline_parallel_degree=layout.pp,
            **(_pipeline(job) if layout.pp > 1 else {}),
        ),
        activation_checkpoint=_RECOMPUTE[layout.recompute],
        compile=f"CompileConfig(enable={framework.compiled}, enable_async_tensor_parallel={overlaps})",
    )


def _pipeline(job: Job) -> dict[str, object]:
    layer_counts = virtual_stage_layers(job)
    parts = [
        [f"layers.{layer}" for layer in range(end - count, end)]
        for count, end in zip(layer_counts, accumulate(layer_counts), strict=True)
    ]
    parts[0].insert(0, "tok_embeddings")
    parts[-1] += ["norm", "lm_head"]
    return {
        "pipeline_parallel_schedule": f'"{_SCHEDULES[job.parallelism.schedule]}"',
        "num_pp_microbatches": job.microbatches,
        "module_fqns_per_model_part": "[\n" + "".join(f"    {part},\n" for part in parts) + "]",
    }


def _batch_obstacle(job: Job) -> str | None:
    if job.tp_overlap and job.parallelism.sequence_parallel and not job.framework.compiled:
        return "framework.tp_overlap needs framework.compiled=true"
    return None


def _state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.shard_group and layout.shard_group % layout.kp1:
        return f"it shards over all context-parallel ranks, so kp1={layout.kp1} must divide shard_group"
    if layout.offload != "none" and job.framework.optimizer_bytes == HALF_MOMENTS_BYTES:
        return (
            f"offload={layout.offload} excludes 16-bit moments beside fp32 weights, which need a CUDA kernel"
        )
    return None


TRAINER = Trainer(
    target=Target(
        version=VERSION,
        write=_write,
        framework="torchtitan",
        switches=("compiled", "tp_overlap", "deepep", "chunked_loss", "optimizer_bytes"),
    ),
    launch_rules={"batch": _batch_obstacle, "state": _state_obstacle},
    rules_read={"state": attrgetter("parallelism.kp1")},
)
