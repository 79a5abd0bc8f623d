"""The flags that Megatron-LM and MindSpeed have in common, written from a job."""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

from simlib.formats.launch.launcher import (
    CLASSIC_SETTINGS,
    SCRIPT,
    Export,
    script,
    shard_copies,
    virtual_stage_layers,
)
from simlib.formats.launch.megatron import flag_names as table
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.launch import syncs_without_overlap
from simlib.spec.transformer import Transformer

Flag = tuple[object, ...]
"""A flag's name, and then its values."""

MODEL_FIELDS = (
    *("kv_heads", "head_dim", "tied_embeddings", "gated_mlp", "norm", "qkv_bias", "linear_bias"),
    *("learned_positions", "dropout", "qk_norm", "sliding_window", "full_attention_every"),
    *("latent_kv_rank", "latent_q_rank", "latent_rope_dim", "v_head_dim", "mtp_layers"),
    *("experts", "top_k", "expert_ffn_hidden", "shared_experts", "dense_layers"),
    *("expert_groups", "groups_per_token", "shared_expert_ffn_hidden", "shared_expert_gate"),
    *("mixers", "feed_forwards", "attention_gate", "attention_chunk"),
    *(key.removeprefix("model.") for key in table.LINEAR_COUNTS | table.INDEX_COUNTS),
    *(key.removeprefix("model.") for key in table.MAMBA_COUNTS | table.MINDSPEED_MAMBA_COUNTS),
)
SETTINGS = (*CLASSIC_SETTINGS, "document_len", "optimizer", "ulysses_degree", "shard_group", "offload")
SWITCHES = (
    *("flash_attention", "tp_overlap", "dp_overlap", "gather_overlap", "p2p_overlap", "ep_overlap"),
    *("selective", "gradient_bytes", "reduce_bytes", "bucket_params", "vocab_multiple", "optimizer_bytes"),
)
TRIAL = "--mock-data --tokenizer-type NullTokenizer --lr 1e-5 --train-iters 20 --eval-iters 0"
"""What a run needs besides the job, so that a layout can be timed before it has data."""


def as_export(
    job: Job,
    version: str,
    program: str,
    flags: Iterable[Flag],
    one_queue: bool,
    notes: Iterable[str] = (),
    trial: str = "",
) -> Export:
    """Return a script that runs a few steps on mock data, unless its arguments name a data set.

    ``one_queue`` makes kernels start in the order of their launch, which overlap relies on. ``notes`` are
    comments for the user, and ``trial`` has further flags for the run on mock data.
    """
    lines = [tuple(map(str, flag)) for flag in flags]
    setup = [
        *(f"# {note}" for note in notes),
        "export CUDA_DEVICE_MAX_CONNECTIONS=1" if one_queue else "unset CUDA_DEVICE_MAX_CONNECTIONS",
        "# Unless the arguments name a data set, time a few steps on mock data. Later flags win.",
        'if [[ "$*" != *data-path* && "$*" != *data-args-path* ]]; then',
        f'  set -- {f"{TRIAL} {trial}".strip()} "$@"',
        "fi",
    ]
    rest = "the data, tokenizer, learning rate, length and any rope scaling"
    if job.train.lora_rank:
        rest = f"the checkpoint, {rest}"
    text = script(job, version, setup, [(program,), *lines], f"{rest} for a real run")
    return Export({SCRIPT: text}, tuple(word for line in lines for word in line))


def common_flags(job: Job, model: Transformer) -> Iterator[Flag]:
    yield from count_flags(job, table.COUNTS)
    yield from ((flag,) for key, (flag, value) in table.SWITCHES.items() if attrgetter(key)(job) == value)
    yield from _block(job, model)
    yield from _latent_attention(job, model) if model.latent_kv_rank else _attention(model)
    if model.experts:
        yield from _experts(job, model)
    yield from _precision(job)
    yield from _optimizer(job)
    yield from _state(job)
    yield "--log-interval", 1
    yield ("--log-throughput",)


def count_flags(job: Job, flags: Mapping[str, str]) -> Iterator[Flag]:
    return ((flag, value) for key, flag in flags.items() if (value := attrgetter(key)(job)))


def _block(job: Job, model: Transformer) -> Iterator[Flag]:
    if model.linear_bias and not model.qkv_bias:
        raise InputError("model.linear_bias=true also gives a bias to QKV; set model.qkv_bias=true")
    if model.learned_positions and model.mtp_layers:
        raise InputError("model.mtp_layers excludes model.learned_positions")
    yield "--normalization", table.NORMS[model.norm]
    if model.norm_eps:
        yield "--norm-epsilon", model.norm_eps
    yield "--position-embedding-type", "learned_absolute" if model.learned_positions else "rope"
    if model.rope_base and not model.learned_positions:
        yield "--rotary-base", round(model.rope_base)  # it takes only whole numbers
    if model.rope_share not in (None, 1) and not (model.learned_positions or model.latent_kv_rank):
        yield "--rotary-percent", model.rope_share
    yield "--max-position-embeddings", model.learned_positions or job.train.seq_len
    yield "--attention-dropout", table.DROPOUT * model.dropout
    yield "--hidden-dropout", table.DROPOUT * model.dropout
    if model.qkv_bias and not model.linear_bias:
        yield ("--add-qkv-bias",)


def _attention(model: Transformer) -> Iterator[Flag]:
    if model.v_dim != model.qk_dim or model.latent_q_rank or model.latent_rope_dim:
        raise InputError("model.v_head_dim, latent_q_rank and latent_rope_dim need model.latent_kv_rank")
    if model.head_dim:
        yield "--kv-channels", model.head_dim
    if model.kv_heads:
        yield ("--group-query-attention",)
        yield "--num-query-groups", model.kv_heads
    if model.qk_norm:
        yield ("--qk-l2-norm" if model.qk_norm_kind == "weightless" else "--qk-layernorm",)


def _latent_attention(job: Job, model: Transformer) -> Iterator[Flag]:
    if model.query_groups != model.heads or model.qk_norm or model.attention_gate:
        raise InputError("latent attention excludes model.kv_heads, model.qk_norm and model.attention_gate")
    yield ("--multi-latent-attention",)
    yield from count_flags(job, table.LATENT_COUNTS)
    yield "--qk-head-dim", model.qk_dim - model.latent_rope_dim
    yield "--qk-pos-emb-head-dim", model.latent_rope_dim
    yield "--v-head-dim", model.v_dim
    yield ("--qk-layernorm",)  # here, the norms of the latent vectors


def _experts(job: Job, model: Transformer) -> Iterator[Flag]:
    yield from count_flags(job, table.EXPERT_COUNTS)
    yield ("--moe-grouped-gemm",)
    if model.shared_experts:
        if model.linear_bias:
            raise InputError("its shared experts have no bias; set model.linear_bias=false")
        yield "--moe-shared-expert-intermediate-size", model.shared_ffn_hidden
    if model.expert_groups > 1:
        yield "--moe-router-num-groups", model.expert_groups
        yield "--moe-router-group-topk", model.groups_per_token or model.expert_groups


def _precision(job: Job) -> Iterator[Flag]:
    dtype, framework = job.train.dtype, job.framework
    if framework.gradient_bytes != framework.reduce_bytes:
        raise InputError(
            "it reduces gradients as it keeps them; make framework.reduce_bytes = gradient_bytes"
        )
    yield ("--fp16" if dtype == "fp16" else "--bf16",)
    if dtype == "fp8":
        yield "--fp8-format", "hybrid"
        yield "--fp8-recipe", "tensorwise"  # delayed scaling excludes some selective recomputation
    if framework.gradient_bytes == 4:
        yield ("--accumulate-allreduce-grads-in-fp32",)
    elif dtype != "fp16":
        yield ("--grad-reduce-in-bf16",)


def _optimizer(job: Job) -> Iterator[Flag]:
    """Each trainer has its own flags for the types of Adam's moments."""
    optimizer, state_bytes, half = (
        job.train.optimizer,
        job.framework.optimizer_bytes,
        table.HALF_MOMENTS_BYTES,
    )
    if optimizer == "adam_bf16":
        raise InputError(
            "it always keeps master weights, and train.optimizer=adam_bf16 has none; "
            f"for 16-bit moments beside them set train.optimizer=adam framework.optimizer_bytes={half}"
        )
    if state_bytes != 12 and (state_bytes, optimizer) != (half, "adam"):
        raise InputError(f"framework.optimizer_bytes must be 12, or {half} with train.optimizer=adam")
    if optimizer == "muon":
        if job.train.dtype == "fp16":
            raise InputError("train.optimizer=muon excludes train.dtype=fp16; use bf16")
        yield "--optimizer", "muon"
        yield "--muon-tp-mode", "blockwise"  # each rank orthogonalises its own piece of a matrix


def _state(job: Job) -> Iterator[Flag]:
    layout, framework = job.parallelism, job.framework
    if layout.zero:
        yield ("--use-distributed-optimizer",)
    if layout.shard_group:
        yield "--num-distributed-optimizer-instances", shard_copies(job)
    if framework.dp_overlap and layout.schedule != "dualpipe_v" and not syncs_without_overlap(job):
        yield ("--overlap-grad-reduce",)
        if framework.gather_overlap and layout.zero:
            yield ("--overlap-param-gather",)
    if not framework.p2p_overlap:
        yield ("--no-overlap-p2p-communication",)
    if layout.recompute == "full":
        yield "--recompute-granularity", "full"
        yield "--recompute-method", "block" if layout.recompute_layers else "uniform"
        yield "--recompute-num-layers", layout.recompute_layers or 1


def stage_flags(job: Job, model: Transformer) -> Iterator[Flag]:
    layer_counts = virtual_stage_layers(job)
    if len(set(layer_counts)) > 1:
        yield "--pipeline-model-parallel-layout", table.layout_text(layer_counts, model.mtp_layers)
    elif job.parallelism.vpp > 1:
        yield "--num-layers-per-virtual-pipeline-stage", layer_counts[0]
