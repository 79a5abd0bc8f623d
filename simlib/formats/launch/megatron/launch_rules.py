"""The layouts that Megatron-LM refuses, beyond what the ``framework.launch`` keys say."""

from simlib.formats.launch.megatron.flag_names import HALF_MOMENTS_BYTES
from simlib.spec.job import Job
from simlib.spec.offload import parts_of


def has_narrow_moments(job: Job) -> bool:
    """Tell whether Adam keeps its moments in 8 or 16 bits, beside a master weight."""
    optimizer = job.train.optimizer
    return optimizer == "adam_8bit" or (
        optimizer == "adam" and job.framework.optimizer_bytes == HALF_MOMENTS_BYTES
    )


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
        if layout.pp > 1 or layout.recompute != "none" or job.model.layers == 1:
            return "offload=activations needs pp=1, recompute=none and more than one layer"
        if job.framework.ep_overlap and job.model.experts:
            return "framework.ep_overlap excludes offload=activations"
    return None
