"""A job as a torchtitan configuration, which is a Python function, and the script that runs it."""

from functools import partial
from importlib.resources import files
from itertools import accumulate
from math import gcd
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
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.transformer import Transformer

VERSION = "torchtitan 0.3.0"
MODULE = "shardsweep_job"
PARTS = "shardsweep_parts.py"

SCHEDULES = {
    "1f1b": "1F1B",
    "gpipe": "GPipe",
    "interleaved": "Interleaved1F1B",
    "zb_v": "ZBVZeroBubble",
    "dualpipe_v": "DualPipeV",
}
_RESHARD = {1: "never", 2: "never", 3: "always"}
_RECOMPUTE = {"none": "None", "selective": "SelectiveAC.Config()", "full": "FullAC.Config()"}
_FIELDS = (
    *("kv_heads", "head_dim", "tied_embeddings", "experts", "top_k", "expert_ffn_hidden", "shared_experts"),
    *("shared_expert_ffn_hidden", "dense_layers", "expert_groups", "groups_per_token"),
)
_GROUPED_FIELDS = ("qk_norm", "qkv_bias")
_LATENT_FIELDS = ("v_head_dim", "latent_kv_rank", "latent_q_rank", "latent_rope_dim", "mtp_layers")
_MOCK_STEPS = 5
_LOSS_CHUNKS = 8
_SETTINGS = (
    *(*CLASSIC_SETTINGS, "optimizer", "lora_rank", "lora_targets", "base_dtype", "shard_group", "offload"),
    "document_len",  # it always keeps attention within a document
)
_HALF_MOMENTS = 'replace(default_adamw(lr=3e-4), implementation="fused_opt_states_bf16")'
_FILE = '''\
{heading}
from dataclasses import replace

import shardsweep_parts as parts
from torchtitan.components import quantization
from torchtitan.components.lora import LoRAConverter
from torchtitan.components.loss import ChunkedLossWrapper, CrossEntropyLoss
from torchtitan.components.optimizer import default_adamw
from torchtitan.components.tokenizer import HuggingFaceTokenizer
from torchtitan.config import CompileConfig, ParallelismConfig, TrainingConfig
from torchtitan.distributed.activation_checkpoint import FullAC, SelectiveAC
from torchtitan.models.deepseek_v3 import MTPLoss
from torchtitan.trainer import Trainer


def job() -> Trainer.Config:
    """Time a few steps on random tokens."""
{trainer}


def on_text() -> Trainer.Config:
    """Train on --dataloader.dataset for --training.steps, with the tokenizer in --hf_assets_path."""
    from torchtitan.hf_datasets.text_datasets import HuggingFaceTextDataLoader

    return replace(
        job(), tokenizer=HuggingFaceTokenizer.Config(), dataloader=HuggingFaceTextDataLoader.Config()
    )
'''


def _call(function: str, **arguments: object) -> str:
    """Return the source of a call. An argument that is a string is source too."""
    lines = "".join(f"{name}={value},\n" for name, value in arguments.items())
    return f"{function}(\n{indent(lines, '    ')})"


def _write(job: Job) -> Export:
    is_latent = getattr(job.model, "latent_kv_rank", None)
    model = transformer_of(job, (*_FIELDS, *(_LATENT_FIELDS if is_latent else _GROUPED_FIELDS)))
    check_settings(job, _SETTINGS, {})
    if job.train.dtype == "fp16":
        raise InputError("it has no train.dtype=fp16; use bf16")
    if is_latent and model.query_groups != model.heads:
        raise InputError("its latent attention excludes model.kv_heads")
    if not is_latent and model.rope_share not in (None, 1):
        raise InputError("it rotates the whole of each head; set model.rope_share=1, which takes as long")
    if model.expert_groups > 1 and model.experts < 2 * model.expert_groups:
        raise InputError("its router needs two experts or more in each of model.expert_groups")
    source = _FILE.format(
        heading=heading(job, VERSION), trainer=indent(f"return {_trainer(job, model)}", "    ")
    )
    setup = ['export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"']
    words = [("-m", "torchtitan.train"), ("--module", MODULE), ("--config", "job")]
    rest = "--config on_text and its data, or it times random tokens"
    return Export(
        {
            SCRIPT: script(job, VERSION, setup, words, rest, beside=(PARTS,)),
            f"{MODULE}.py": source,
            PARTS: (files(__package__) / "parts.py").read_text(encoding="utf-8"),
        },
        unshown=(PARTS,),
    )


def _family(model: Transformer) -> str:
    """Return the family that runs the model. Llama's has no experts, head_dim or norm on queries and keys."""
    if model.latent_kv_rank:
        return "deepseek_v3"
    is_llama = not (model.experts or model.qk_norm) and model.qk_dim * model.heads == model.hidden
    return "llama3" if is_llama else "qwen3"


def _model(job: Job, model: Transformer) -> str:
    optional: dict[str, object] = {"n_mtp_layers": model.mtp_layers} if model.mtp_layers else {}
    if model.experts:
        optional |= {"n_dense_layers": model.dense_layers, "moe": _experts(job, model)}
    return _call(
        "parts.model_spec",
        family=f'"{_family(model)}"',
        dim=model.hidden,
        vocab_size=model.vocab,
        n_layers=model.layers,
        hidden_dim=model.ffn_hidden,
        tied=model.tied_embeddings,
        norm_eps=model.norm_eps or 1e-5,
        rope=_call("dict", max_seq_len=job.train.seq_len, theta=model.rope_base or 10000.0),
        attention=_attention(model),
        **optional,
        converters=f"[{', '.join(_converters(job, model))}]",
    )


def _attention(model: Transformer) -> str:
    if model.latent_kv_rank:
        return _call(
            "dict",
            n_heads=model.heads,
            q_lora_rank=model.latent_q_rank or 0,
            kv_lora_rank=model.latent_kv_rank,
            qk_nope_head_dim=model.qk_dim - model.latent_rope_dim,
            qk_rope_head_dim=model.latent_rope_dim,
            v_head_dim=model.v_dim,
        )
    return _call(
        "dict",
        n_heads=model.heads,
        n_kv_heads=model.query_groups,
        head_dim=model.qk_dim,
        qk_norm=model.qk_norm,
        qkv_bias=model.qkv_bias,
    )


def _experts(job: Job, model: Transformer) -> str:
    is_grouped = model.expert_groups > 1
    return _call(
        "dict",
        num_experts=model.experts,
        top_k=model.top_k,
        hidden_dim=model.expert_width,
        shared_hidden_dim=model.shared_ffn_hidden,
        comm_backend='"deepep"' if job.framework.deepep and job.parallelism.ep > 1 else '"standard"',
        score_func=f'"{model.router_score or ("sigmoid" if model.latent_kv_rank else "softmax")}"',
        route_norm=model.router_normalized is not False,
        route_scale=model.router_scale or 1.0,
        num_expert_groups=model.expert_groups if is_grouped else None,
        num_limited_groups=(model.groups_per_token or model.expert_groups) if is_grouped else None,
    )


def _converters(job: Job, model: Transformer) -> list[str]:
    """Return the configs that swap the model's matrices for those of fp8 and of LoRA, in that order."""
    train, converters = job.train, []
    if train.dtype == "fp8":
        fp8 = partial(_call, model_compile_enabled=job.framework.compiled)
        converters.append(
            fp8("quantization.Float8LinearConverter.Config", filter_fqns=["lm_head", "router.gate"])
        )
        if model.experts:
            converters.append(fp8("quantization.Float8GroupedExpertsConverter.Config"))
    if train.lora_rank:
        adapted = _adapted(job, model)
        converters.append(_call("LoRAConverter.Config", rank=train.lora_rank, target_modules=adapted))
    return converters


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
    kind = "MTPLoss" if model.mtp_layers else "CrossEntropyLoss"
    loss = f"{kind}.Config(global_vocab_size={model.vocab})"
    if not job.framework.chunked_loss:
        return loss
    if model.mtp_layers:
        raise InputError("framework.chunked_loss excludes model.mtp_layers")
    layout = job.parallelism
    tokens = job.train.seq_len // (layout.kp1 * (layout.kp2 if layout.sequence_parallel else 1))
    return f"ChunkedLossWrapper.Config(loss_fn={loss}, num_chunks={gcd(_LOSS_CHUNKS, tokens)})"


def _trainer(job: Job, model: Transformer) -> str:
    layout, train, framework = job.parallelism, job.train, job.framework
    overlaps = framework.tp_overlap and layout.sequence_parallel
    copies = shard_copies(job)
    return _call(
        "Trainer.Config",
        model_spec=_model(job, model),
        loss=_loss(job, model),
        optimizer=_optimizer(job),
        tokenizer=f"parts.MockTokenizer.Config(vocab_size={model.vocab})",
        dataloader=f"parts.MockData.Config(document_len={train.document_len or train.seq_len})",
        metrics="parts.StepReport.Config()",
        training=_call(
            "TrainingConfig",
            steps=_MOCK_STEPS,
            seq_len=train.seq_len,
            local_batch_size=layout.micro_batch * (job.microbatches if layout.pp > 1 else 1),
            global_batch_size=train.global_batch,
            dtype=f'"{_stored_dtype(job)}"',
            enable_cpu_offload=layout.offload != "none",
            mixed_precision_param='"bfloat16"',
            mixed_precision_reduce='"float32"',
            disable_cuda_graphs=True,
        ),
        parallelism=_call(
            "ParallelismConfig",
            spmd_backend='"partial_dtensor"',  # its default needs the FSDP of a later torch than 2.13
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
        "pipeline_parallel_schedule": f'"{SCHEDULES[job.parallelism.schedule]}"',
        "pipeline_parallel_microbatch_size": job.parallelism.micro_batch,
        "module_fqns_per_model_part": "[\n" + "".join(f"    {part},\n" for part in parts) + "]",
    }


TARGET = Target(
    version=VERSION,
    write=_write,
    framework="torchtitan",
    switches=("compiled", "tp_overlap", "deepep", "chunked_loss", "optimizer_bytes"),
    files=(f"{MODULE}.py", PARTS),
)
