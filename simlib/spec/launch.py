"""What a framework cannot launch, among valid layouts. The levels are those of ``rules``.

The rules here are switched by the ``framework.launch`` keys, which any framework may set. A trainer's module
may add rules of its own, and those hold wherever ``framework.launch.trainer`` names it.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from importlib import import_module

from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.job import Job
from simlib.spec.trainers import trainer_module

LaunchRule = Callable[[Job], str | None]
"""Says why a job's layout cannot be launched, or returns None if it can."""


def shape_obstacle(job: Job) -> str | None:
    layout, rules = job.parallelism, job.framework.launch
    if layout.split not in rules.splits:
        return f"it has no split={layout.split}"
    if layout.split == "CR" and min(layout.kp1, layout.kp2) < rules.least_cr_degree:
        return f"split=CR needs both kp1 and kp2 of at least {rules.least_cr_degree}"
    if layout.split == "CR" and job.tp_overlap and not rules.cr_overlap:
        return (
            "under split=CR it overlaps a GEMM's gather or its scatter, and framework.tp_overlap means both"
        )
    if layout.kp1 > 1 and rules.cp_needs_flash and not job.framework.flash_attention:
        return "kp1 > 1 needs framework.flash_attention"
    if job.model.mtp_layers and max(layout.kp1, layout.pp) > 1 and not rules.split_mtp:
        return "model.mtp_layers needs kp1=1 and pp=1"
    if layout.kp2 > 1 and not rules.tensor_parallel:
        return "it has no tensor parallelism (kp2)"
    if layout.kp2 > job.model.query_groups and not rules.shared_query_groups and job.model.has_kv_heads:
        return f"kp2={layout.kp2} exceeds the {job.model.query_groups} kv_heads"
    if layout.pp > 1 and rules.schedules == ():
        return "it has no pipeline (pp)"
    if layout.pp > 1 and job.model.tied_embeddings and not rules.tied_pipeline:
        return "it has no pipeline (pp) for a model with tied embeddings"
    return None


def experts_obstacle(job: Job) -> str | None:
    layout, rules = job.parallelism, job.framework.launch
    if layout.ep > 1 and not rules.expert_parallel:
        return "it has no expert parallelism (ep)"
    if layout.etp > 1 and (
        not rules.expert_tensor_parallel or (rules.folded_experts and job.model.linear_bias)
    ):
        return "it cannot split these experts (etp)"
    if _overlaps_experts(job) and (layout.ep == 1 or (layout.etp > 1 and not rules.overlap_with_etp)):
        return f"framework.ep_overlap needs ep > 1{'' if rules.overlap_with_etp else ' and etp=1'}"
    if layout.redundant_experts and not rules.expert_copies:
        return "it takes no copies of experts; those need framework=generic"
    if layout.placement == "global" and job.model.expert_groups > 1 and not rules.expert_copies:
        return (
            "its router needs each group of experts in consecutive slots, as placement=node_local keeps them"
        )
    return None


def batch_obstacle(job: Job) -> str | None:
    layout, rules = job.parallelism, job.framework.launch
    if job.model.experts and rules.folded_experts and layout.kp2 > 1 and not layout.sequence_parallel:
        return "experts under kp2 need split=RC and sequence_parallel"
    algorithms = ("ring", "ulysses") if layout.cp_algo == "hybrid" else (layout.cp_algo,)
    if layout.kp1 > 1 and not all(algorithm in rules.cp_algos for algorithm in algorithms):
        return f"it has no context parallelism (kp1) with cp_algo={layout.cp_algo}"
    if (
        layout.sequence_parallel
        and not rules.padded_sequence
        and job.train.seq_len % (layout.kp1 * layout.kp2)
    ):
        return f"sequence_parallel needs kp1·kp2 to divide seq_len={job.train.seq_len}"
    shards = 2 * layout.kp1 * layout.kp2
    if rules.paired_shards and layout.kp1 > 1 and job.train.seq_len * layout.micro_batch % shards:
        return f"2·kp1·kp2 = {shards} must divide a micro-batch's tokens"
    degree = ulysses_degree(job)
    splits_kv = degree > 1 and not rules.ulysses_copies_kv and job.model.has_kv_heads
    if splits_kv and job.model.query_groups % (degree * layout.kp2):
        knob = "ulysses_degree" if layout.cp_algo == "hybrid" else "kp1"
        return f"ulysses needs {knob}·kp2 to divide the {job.model.query_groups} kv_heads"
    return None


def pipeline_obstacle(job: Job) -> str | None:
    layout, rules = job.parallelism, job.framework.launch
    if layout.pp == 1:
        return None
    if rules.schedules is not None and layout.schedule not in rules.schedules:
        return f"it has no schedule={layout.schedule}"
    if rules.whole_rounds and layout.schedule == "interleaved" and job.microbatches % layout.pp:
        return f"interleaving needs pp={layout.pp} to divide the {job.microbatches} micro-batches"
    if layout.schedule in rules.bare_schedules and (layout.kp1 > 1 or job.model.tied_embeddings):
        return f"its schedule={layout.schedule} needs kp1=1 and untied embeddings"
    if (
        rules.whole_rounds
        and layout.vpp > 1
        and layout.pp == 2
        and not (rules.interleaved_pair and job.framework.p2p_overlap)
    ):
        return "interleaving on two stages needs overlapped sends"
    if _overlaps_experts(job) and layout.vpp == 1:
        return "framework.ep_overlap needs vpp > 1 in a pipeline"
    if not rules.short_pipeline and job.microbatches < layout.pp:
        return f"pp={layout.pp} needs as many micro-batches, and there are {job.microbatches}"
    if not rules.uneven_stages and not has_even_stages(job):
        return "it needs the same number of layers in every virtual stage"
    return None


def _overlaps_experts(job: Job) -> bool:
    return job.ep_overlap and job.framework.launch.folded_experts and job.model.experts > 0


def syncs_without_overlap(job: Job) -> bool:
    """Say whether a layout leaves its framework no ``dp_overlap``, however that is set."""
    rules = job.framework.launch
    return job.parallelism.schedule in rules.bare_schedules or (
        not rules.overlap_with_sync and _overlaps_experts(job)
    )


def has_even_stages(job: Job) -> bool:
    layout = job.parallelism
    if isinstance(layout.stages, str):
        return layout.stages == "even" and job.model.layers % (layout.pp * layout.vpp) == 0
    return len(set(layout.stages)) == 1


def state_obstacle(job: Job) -> str | None:
    layout, rules = job.parallelism, job.framework.launch
    if layout.zero not in (stages := rules.zero_with_pipeline if layout.pp > 1 else rules.zero):
        pipeline, allowed = "with" if layout.pp > 1 else "without", " or ".join(map(str, stages))
        return f"it has no zero={layout.zero} {pipeline} a pipeline, only {allowed}"
    if _overlaps_experts(job) and not rules.overlap_with_recompute:
        if layout.recompute == "full":
            return "framework.ep_overlap excludes recompute=full"
        if layout.recompute == "selective" and "experts" in job.framework.selective:
            return "framework.ep_overlap excludes experts in framework.selective"
    if layout.recompute not in rules.recompute:
        return f"it has no recompute={layout.recompute}"
    if layout.recompute_layers is not None and layout.recompute not in rules.partial_recompute:
        return f"its recompute={layout.recompute} covers all layers, so it takes no recompute_layers"
    if layout.offload != "none" and rules.offloads is not None and layout.offload not in rules.offloads:
        return f"it has no offload={layout.offload}, only {' or '.join(('none', *rules.offloads))}"
    if "optimizer" in layout.offload and rules.offloads is not None and not layout.zero:
        return f"offload={layout.offload} needs zero of 1 or more"
    if layout.shard_group and not rules.hybrid_sharding:
        return "it has no hybrid sharding (shard_group)"
    return None


_KEYED_RULES: dict[str, LaunchRule] = {
    "shape": shape_obstacle,
    "experts": experts_obstacle,
    "batch": batch_obstacle,
    "pipeline": pipeline_obstacle,
    "state": state_obstacle,
}


@cache
def _rules(module: str | None, levels: tuple[str, ...]) -> list[LaunchRule]:
    """Return the rules of some levels: at each, the keyed one and then that of the trainer's module."""
    own: Mapping[str, LaunchRule] = import_module(module).TRAINER.launch_rules if module else {}
    if unknown := own.keys() - _KEYED_RULES.keys():
        raise ValueError(f"{module} has launch rules for {sorted(unknown)}: the levels are {_LEVELS}")
    return [rule for level in levels for rule in (_KEYED_RULES[level], own.get(level)) if rule]


def _first_obstacle(levels: tuple[str, ...], job: Job) -> str | None:
    trainer = job.framework.launch.trainer
    for rule in _rules(trainer and trainer_module(trainer), levels):
        if text := rule(job):
            return text
    return None


OBSTACLES: dict[str, LaunchRule] = {level: partial(_first_obstacle, (level,)) for level in _KEYED_RULES}
"""The launch rules of each level. Of other levels they read only what ``READ_FROM_EARLIER_LEVELS`` and
``read_by_trainer`` name."""
_LEVELS = tuple(OBSTACLES)


@cache
def _reads(module: str | None) -> Mapping[str, Callable[[Job], Hashable]]:
    return import_module(module).TRAINER.rules_read if module else {}


def read_by_trainer(level: str, job: Job) -> Hashable:
    """Return what else the trainer's own rules of one level read of the earlier levels."""
    trainer = job.framework.launch.trainer
    read = _reads(trainer and trainer_module(trainer)).get(level)
    return read and read(job)


def launch_obstacle(job: Job) -> str | None:
    """Say why the job's framework could not launch its valid layout; None if it could."""
    text = _first_obstacle(_LEVELS, job)
    return text and f"{job.framework.name} cannot launch this layout: {text}"
