"""How far a prediction can be trusted, from the errors on measured runs that its constants had not seen."""

from simlib.spec.job import Job


def is_validated(job: Job) -> bool:
    return job.hardware.chip in job.framework.accuracy.chips and job.parallelism.split == "RC"


def error_share(job: Job) -> float:
    """Return the share of the step time within which four measured runs in five lay."""
    accuracy = job.framework.accuracy
    error = accuracy.experts_error if job.model.experts else accuracy.dense_error
    return error if is_validated(job) else max(error, accuracy.unvalidated_error)


def caveat(job: Job) -> str | None:
    """Say what about a job no measured run covers."""
    if job.parallelism.split == "CR":
        return "no measured run covers the CR split"
    if not is_validated(job):
        return f"few or no measured runs cover {job.framework.name} on {job.hardware.name}: `calibrate` fits yours"
    return None


def default_headroom_gib(job: Job) -> float:
    """Return the memory to leave free so that a layout fits despite the error in its predicted peak."""
    return job.framework.accuracy.memory_error * job.hardware.hbm_gib
