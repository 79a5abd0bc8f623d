"""What the Trainer refuses under both FSDP and DeepSpeed, beyond what the ``framework.launch`` keys say."""

from simlib.spec.job import Job
from simlib.spec.offload import parts_of
from simlib.spec.transformer import Transformer


def attention_of(job: Job) -> str:
    """Return the job's ``attn_implementation``. PyTorch's own ``sdpa`` skips only the causal half."""
    model = job.model
    if not job.framework.flash_attention:
        return "eager"
    if isinstance(model, Transformer) and model.attention_sinks:
        return "flex_attention"
    window = model.sliding_window if isinstance(model, Transformer) else None
    is_masked = job.train.document_len or (window and window <= job.train.seq_len)
    return "flash_attention_2" if is_masked else "sdpa"


def job_obstacle(job: Job) -> str | None:
    """Say why this job could not start under either trainer."""
    train = job.train
    if train.dtype == "fp8":
        return "it has no train.dtype=fp8; use bf16"
    if train.base_dtype == "fp8":
        return "it cannot train through weights of train.base_dtype=fp8; use nf4 or bf16"
    if train.base_dtype == "nf4" and job.model.experts:
        return "bitsandbytes does not quantise the experts' stacked matrices; use train.base_dtype=bf16"
    mixers = job.model.mixers if isinstance(job.model, Transformer) else ()
    if job.parallelism.kp1 > 1 and {"gated_delta_net", "mamba2"}.intersection(mixers):
        return "its context parallelism (kp1) covers only attention, and this model has recurrent layers"
    return None


def offload_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    offloaded = parts_of(layout.offload)
    if "activations" in offloaded and layout.recompute != "full":
        return "offload=activations moves the inputs of recomputed layers, so it needs recompute=full"
    if "optimizer" in offloaded and job.train.optimizer in ("adam_8bit", "muon"):
        return f"train.optimizer={job.train.optimizer} does not run on the host (offload=optimizer)"
    return None
