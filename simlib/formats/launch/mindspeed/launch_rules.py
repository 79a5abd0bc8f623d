"""The layouts that MindSpeed-LLM refuses to launch, beyond those that its preset rules out."""

from simlib.formats.launch.launcher import recomputed_modules
from simlib.formats.launch.megatron.launch_rules import has_narrow_moments, sizes_obstacle
from simlib.formats.launch.megatron.patterns import is_hybrid_stack
from simlib.formats.launch.mindspeed.padding import leading_dense_layers, needs_padding, padding_of
from simlib.spec.job import Job
from simlib.spec.launch import has_even_stages
from simlib.spec.transformer import Transformer

_ACTIVATIONS = {"activation", "expert_activation"}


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
    if job.model.experts and job.train.dtype == "fp16":
        return "its grouped GEMM has no fp16, so experts need train.dtype=bf16"
    window = job.model.sliding_window if isinstance(job.model, Transformer) else None
    if window and window < job.train.seq_len and layout.kp1 > 1 and layout.split == "RC":
        return f"it has no context parallelism (kp1) with a sliding window of {window}"
    return sizes_obstacle(job)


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
    if job.tp_overlap and layout.sequence_parallel and job.train.lora_rank and job.model.experts:
        return "under train.lora_rank its framework.tp_overlap is MC2, which excludes experts"
    if "sparse_attention" in job.model.mixer_names and layout.kp1 > 1 and layout.cp_algo != "ulysses":
        return "sparse_attention under kp1 needs cp_algo=ulysses"
    return None


def pipeline_obstacle(job: Job) -> str | None:
    layout, model = job.parallelism, job.model
    if layout.pp == 1 or not isinstance(model, Transformer):
        return None
    if is_hybrid_stack(model) and (layout.vpp > 1 or not has_even_stages(job)):
        return "its hybrid stack needs vpp=1, and the same number of layers in every stage"
    if job.ep_overlap and model.experts and layout.schedule == "interleaved":
        if layout.stages != "even" and (isinstance(layout.stages, str) or 0 in layout.stages):
            return "framework.ep_overlap needs a layer in every virtual stage; set parallelism.stages=even"
        if job.microbatches < 2 * layout.pp:
            return "framework.ep_overlap needs two micro-batches for each interleaved stage"
    return _padding_obstacle(job, model) if needs_padding(job, model) else None


def _padding_obstacle(job: Job, model: Transformer) -> str | None:
    """Empty layers shift the numbers by which MindSpeed gives each layer its kind."""
    layout, dense, padding = job.parallelism, leading_dense_layers(model), padding_of(job)
    is_periodic = len(model.mixer_names) > 1
    if padding is None:
        is_free = not dense and not is_periodic
        return None if is_free else "empty layers must fill up its stages, so give stages=even or a list"
    if dense and padding.span(dense) >= padding.layers // layout.pp:
        return f"the {dense} leading dense layers must be fewer than a stage's layers; lower pp={layout.pp}"
    if is_periodic and padding.span(model.layers) > model.layers:
        return "its layers alternate by their numbers, so only the last virtual stage may be shorter"
    is_overlapped = job.ep_overlap and model.experts and layout.schedule == "interleaved"
    if is_overlapped and min(padding.layer_counts[:-1]) < padding.width:
        return "here framework.ep_overlap lets only the last virtual stage be shorter"
    if job.train.lora_rank and layout.schedule != "dualpipe_v" and 0 in padding.layer_counts:
        return "train.lora_rank needs a layer in every virtual stage"
    return None


def _selective_obstacle(job: Job) -> str | None:
    modules = set(recomputed_modules(job, job.model)) if isinstance(job.model, Transformer) else set()
    if others := modules - {"attention", "norm", *_ACTIVATIONS}:
        return f"it cannot recompute {' or '.join(sorted(others))}, which framework.selective has"
    if modules & _ACTIVATIONS and job.model.experts and not _ACTIVATIONS.issubset(job.framework.selective):
        return "framework.selective needs both activation and expert_activation, or neither"
    return None


def state_obstacle(job: Job) -> str | None:
    layout = job.parallelism
    if layout.shard_group and (layout.ep > 1 or job.train.optimizer == "muon"):
        return "shard_group needs ep=1, and excludes train.optimizer=muon"
    if layout.offload != "none" and has_narrow_moments(job):
        return f"offload={layout.offload} excludes Adam's moments in 8 or 16 bits"
    return _selective_obstacle(job)
