"""What torchtitan and PyTorch's schedules refuse, beyond what the ``framework.launch`` keys say."""

from collections.abc import Callable, Hashable
from operator import attrgetter

from simlib.formats.launch.megatron.flag_names import HALF_MOMENTS_BYTES
from simlib.spec.job import Job
from simlib.spec.launch import LaunchRule
from simlib.spec.transformer import Transformer

_MASK_BLOCK_TOKENS = 128
"""FlexAttention's mask is made of square blocks of this side, and a rank holds whole rows of them."""


def _shape_obstacle(job: Job) -> str | None:
    kp1, seq_len = job.parallelism.kp1, job.train.seq_len
    if kp1 > 1 and seq_len % (tokens := _MASK_BLOCK_TOKENS * kp1):
        return f"FlexAttention needs {_MASK_BLOCK_TOKENS}·kp1 = {tokens} to divide seq_len={seq_len}"
    return None


def _batch_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if job.deepep and layout.ep > 1 and job.train.dtype == "fp8":
        return "train.dtype=fp8 pads each expert's tokens, which its framework.deepep cannot do"
    if not layout.sequence_parallel:
        return None
    if job.tp_overlap and not job.framework.compiled:
        return "framework.tp_overlap needs framework.compiled=true"
    if layout.kp1 > 1 and job.train.seq_len % (shards := 2 * layout.kp1 * layout.kp2):
        return f"2·kp1·kp2 = {shards} must divide seq_len={job.train.seq_len}"
    return None


def _pipeline_obstacle(job: Job) -> str | None:
    layout, microbatches = job.parallelism, job.microbatches
    if layout.pp == 1:
        return None
    if layout.schedule == "1f1b" and microbatches < layout.pp:
        return f"pp={layout.pp} needs as many micro-batches, and there are {microbatches}"
    if layout.schedule == "interleaved" and microbatches % (rounds := max(1, microbatches // layout.pp)):
        return f"interleaving runs {rounds} equal rounds, which do not divide {microbatches} micro-batches"
    return None


def _state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.shard_group and layout.shard_group % layout.kp1:
        return f"it shards over all context-parallel ranks, so kp1={layout.kp1} must divide shard_group"
    if layout.shard_group and layout.shard_group * layout.kp2 % layout.ep:
        return f"each shard group holds all experts, so ep={layout.ep} must divide shard_group·kp2"
    if layout.offload != "none" and job.framework.optimizer_bytes == HALF_MOMENTS_BYTES:
        return (
            f"offload={layout.offload} excludes 16-bit moments beside fp32 weights, which need a CUDA kernel"
        )
    return _expert_shards_obstacle(job)


def _expert_shards_obstacle(job: Job) -> str | None:
    """With more ranks than experts it shards each matrix by its rows, and FSDP does not pad those."""
    layout, model = job.parallelism, job.model
    if not isinstance(model, Transformer) or not model.experts:
        return None
    replicas = job.dp * layout.kp1
    group = layout.shard_group or replicas
    if layout.ep > 1:
        ranks, shards, width = group * layout.kp2, group * layout.kp2 // layout.ep, model.expert_width
    else:
        ranks, shards, width = replicas, group, model.expert_width // layout.kp2
    if ranks > model.experts and (width % shards or model.hidden % shards):
        return (
            f"it shards each expert over {shards} ranks, which must divide both sides of its "
            f"{width} x {model.hidden} matrices; change ep or shard_group"
        )
    return None


LAUNCH_RULES: dict[str, LaunchRule] = {
    "shape": _shape_obstacle,
    "batch": _batch_obstacle,
    "pipeline": _pipeline_obstacle,
    "state": _state_obstacle,
}
RULES_READ: dict[str, Callable[[Job], Hashable]] = {
    "batch": lambda job: job.parallelism.ep > 1,
    "state": attrgetter("parallelism.kp1", "parallelism.kp2", "parallelism.ep", "dp"),
}
