"""How far a prediction can be trusted, from the errors on measured runs that its constants had not seen."""

from simlib.spec.job import Job
from simlib.spec.mixers import MEASURED_MIXERS


def error_share(job: Job) -> float:
    """Return the share of the step time within which four measured runs in five lay."""
    accuracy = job.framework.accuracy
    error = accuracy.experts_error if job.model.experts else accuracy.dense_error
    return max(error, accuracy.unvalidated_error) if caveat(job) else error


def caveat(job: Job) -> str | None:
    """Say what about a job no measured run covers."""
    if job.parallelism.split == "CR":
        return "no measured run covers the CR split"
    if job.parallelism.embedding == "cache":
        return "no measured run covers embedding=cache"
    if job.model.kind != "transformer" and (job.model.kind, job.framework.name) != ("dlrm", "torchrec"):
        return f"no measured run covers model={job.model.kind}, whose error may be far outside the band"
    if mixers := [name for name in job.model.mixer_names if name not in MEASURED_MIXERS]:
        return f"no measured run covers {' or '.join(mixers)} layers"
    if job.parallelism.schedule not in ("1f1b", "interleaved") and job.parallelism.pp > 1:
        return f"no measured run covers schedule={job.parallelism.schedule}"
    if job.model.experts and job.parallelism.zero >= 2:
        return "most measured runs of experts with sharded gradients were much slower than we predict"
    if job.parallelism.placement != "contiguous":
        return "no measured run covers a placement of experts"
    if job.hardware.chip not in job.framework.accuracy.chips:
        return f"few or no published runs cover {job.framework.name} on {job.hardware.name}"
    return None


def default_headroom_gib(job: Job) -> float:
    """Return the memory to leave free so that a layout fits despite the error in its predicted peak."""
    return job.framework.accuracy.memory_error * job.hardware.hbm_gib
