"""The layouts that Megatron-LM refuses, beyond what the ``framework.launch`` keys say."""

from simlib.formats.launch.megatron.flag_names import HALF_MOMENTS_BYTES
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


def heads_obstacle(job: Job) -> str | None:
    """The trainers check their attention's sizes even where no layer has attention."""
    model, kp2 = job.model, job.parallelism.kp2
    if isinstance(model, Transformer) and not model.has_kv_heads and model.query_groups % kp2:
        return f"kp2={kp2} must divide the {model.query_groups} kv_heads, although no layer has attention"
    return None


def shape_obstacle(job: Job) -> str | None:
    if "sparse_attention" in job.model.mixer_names and not job.framework.flash_attention:
        return "sparse_attention needs framework.flash_attention"
    return heads_obstacle(job)


def batch_obstacle(job: Job) -> str | None:
    layout = job.parallelism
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
        if is_hybrid_stack(job.model):
            return "its hybrid stack has no offload=activations"
        if layout.pp > 1 or layout.recompute != "none" or job.model.layers == 1:
            return "offload=activations needs pp=1, recompute=none and more than one layer"
        if job.ep_overlap and job.model.experts:
            return "framework.ep_overlap excludes offload=activations"
    return None
