"""The layouts that MindSpeed-LLM refuses to launch, beyond those that its preset rules out."""

from simlib.formats.launch.megatron.launch_rules import has_narrow_moments, heads_obstacle
from simlib.formats.launch.megatron.patterns import is_hybrid_stack
from simlib.spec.job import Job
from simlib.spec.launch import has_even_stages


def shape_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if job.framework.chunked_loss and layout.kp1 * layout.kp2 > 1:
        return "framework.chunked_loss needs kp1=1 and kp2=1"
    if job.train.lora_rank and layout.split == "CR":
        return "train.lora_rank needs split=RC"
    mixers = job.model.mixer_names
    if "gated_delta_net" in mixers and layout.kp1 * layout.kp2 > 1:
        return "gated_delta_net needs kp1=1 and kp2=1"
    if "mamba2" in mixers and layout.kp1 > 1:
        return "mamba2 needs kp1=1, since its own mamba_cp_algo is not modelled"
    if "sparse_attention" in mixers and (layout.split == "CR" or not job.framework.flash_attention):
        return "sparse_attention needs split=RC and framework.flash_attention"
    return heads_obstacle(job)


def adapted_experts_tp(job: Job) -> int | None:
    """Under LoRA it has only the alltoall_seq dispatcher, which splits experts as it does other layers."""
    return job.parallelism.kp2 if job.train.lora_rank and job.model.experts else None


def experts_obstacle(job: Job) -> str | None:
    tp = adapted_experts_tp(job)
    if tp and job.parallelism.etp != tp:
        return f"train.lora_rank needs etp = kp2 = {tp}"
    return None


def batch_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.cp_algo == "hybrid" and layout.split == "CR":
        return "cp_algo=hybrid needs split=RC"
    if job.ep_overlap and job.model.experts and job.train.lora_rank:
        return "train.lora_rank excludes framework.ep_overlap"
    if job.tp_overlap and layout.sequence_parallel and job.train.dtype == "fp8":
        return "train.dtype=fp8 excludes framework.tp_overlap"
    if "sparse_attention" in job.model.mixer_names and layout.kp1 > 1 and layout.cp_algo != "ulysses":
        return "sparse_attention under kp1 needs cp_algo=ulysses"
    return None


def pipeline_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.pp > 1 and is_hybrid_stack(job.model) and (layout.vpp > 1 or not has_even_stages(job)):
        return "its hybrid stack needs vpp=1, and the same number of layers in every stage"
    if job.ep_overlap and job.model.experts:
        if (
            layout.pp > 1
            and layout.stages != "even"
            and (isinstance(layout.stages, str) or 0 in layout.stages)
        ):
            return "framework.ep_overlap needs a layer in every virtual stage; set parallelism.stages=even"
        if layout.schedule == "interleaved" and job.microbatches < 2 * layout.pp:
            return "framework.ep_overlap needs two micro-batches for each interleaved stage"
    return None


def state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.shard_group and (layout.ep > 1 or job.train.optimizer == "muon"):
        return "shard_group needs ep=1, and excludes train.optimizer=muon"
    if layout.offload != "none" and has_narrow_moments(job):
        return f"offload={layout.offload} excludes Adam's moments in 8 or 16 bits"
    return None
