"""The layouts that Megatron-LM refuses, beyond what the ``framework.launch`` keys say."""

from simlib.formats.launch.launcher import recomputed_modules
from simlib.formats.launch.megatron.flag_names import HALF_MOMENTS_BYTES, MODULES
from simlib.formats.launch.megatron.patterns import is_hybrid_stack
from simlib.spec.job import Job
from simlib.spec.offload import parts_of
from simlib.spec.transformer import Transformer


def has_narrow_moments(job: Job) -> bool:
    """Tell whether Adam keeps its moments in 8 or 16 bits, beside a master weight."""
    optimizer = job.train.optimizer
    return optimizer == "adam_8bit" or (
        optimizer == "adam" and job.framework.optimizer_bytes == HALF_MOMENTS_BYTES
    )


def sizes_obstacle(job: Job) -> str | None:
    """Both trainers check these sizes whatever the layers and the context-parallel algorithm are."""
    model, layout = job.model, job.parallelism
    kp1, kp2 = layout.kp1, layout.kp2
    if isinstance(model, Transformer) and not model.has_kv_heads and model.query_groups % kp2:
        return f"kp2={kp2} must divide the {model.query_groups} kv_heads, although no layer has attention"
    if layout.split == "RC" and kp1 > 1 and job.train.seq_len % (2 * kp1):
        return f"2·kp1 = {2 * kp1} must divide seq_len={job.train.seq_len}"
    return None


def shape_obstacle(job: Job) -> str | None:
    if "sparse_attention" in job.model.mixer_names and not job.framework.flash_attention:
        return "sparse_attention needs framework.flash_attention"
    return sizes_obstacle(job)


def batch_obstacle(job: Job) -> str | None:
    layout, model = job.parallelism, job.model
    if layout.kp1 > 1 and layout.cp_algo != "ulysses" and isinstance(model, Transformer):
        if "sliding_attention" in model.mixer_names:
            return "Transformer Engine's ring has no sliding window, so kp1 needs cp_algo=ulysses"
        if model.attention_sinks:
            return "Transformer Engine's ring has no attention sinks, so kp1 needs cp_algo=ulysses"
    if job.deepep and model.experts and job.routing.padded:
        return "framework.deepep excludes routing.padded"
    if job.ep_overlap and job.model.experts:
        if is_hybrid_stack(job.model):
            return "its hybrid stack excludes framework.ep_overlap"
        if job.model.mtp_layers > 1:
            return "framework.ep_overlap allows model.mtp_layers=1 at most"
    if "sparse_attention" in job.model.mixer_names:
        if layout.kp2 > 1 and not layout.sequence_parallel:
            return "sparse_attention under kp2 needs sequence_parallel"
        if layout.kp1 > 1 and layout.cp_algo != "ring":
            return "sparse_attention only gathers its keys, which is cp_algo=ring"
    return None


def state_obstacle(job: Job) -> str | None:
    layout, optimizer = job.parallelism, job.train.optimizer
    offloaded = parts_of(layout.offload)
    modules = recomputed_modules(job, job.model) if isinstance(job.model, Transformer) else []
    if others := [module for module in modules if module not in MODULES]:
        return f"framework.selective has {others[0]}, and it can recompute only {', '.join(MODULES)}"
    if "gated_norm" in modules and is_hybrid_stack(job.model):
        return "its hybrid stack cannot recompute gated_norm, which framework.selective has"
    if optimizer == "muon" and (layout.zero > 1 or layout.shard_group):
        return "train.optimizer=muon needs zero=0 or 1, and no shard_group"
    if has_narrow_moments(job) and not layout.zero:
        return "Adam's moments in 8 or 16 bits need zero of 1 or more"
    if "optimizer" in offloaded:
        if optimizer != "adam" or has_narrow_moments(job):
            return "offload=optimizer runs only Adam in fp32"
        if layout.zero > 1:
            return "offload=optimizer needs zero=1, since Megatron-FSDP keeps master weights on the device"
    if "activations" in offloaded:
        if not job.framework.offload_overlap:
            return "it always overlaps offload=activations; set framework.offload_overlap=true"
        if is_hybrid_stack(job.model):
            return "its hybrid stack has no offload=activations"
        if layout.pp > 1 or layout.recompute != "none" or job.model.layers == 1:
            return "offload=activations needs pp=1, recompute=none and more than one layer"
        if job.ep_overlap and job.model.experts:
            return "framework.ep_overlap excludes offload=activations"
    return None
