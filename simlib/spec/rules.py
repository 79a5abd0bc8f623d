"""Validity. It is arithmetic: degrees divide what they split, and no stage is empty.

The rules come in groups that read different knobs, so that a search can check each group once. Each model
adds its own to the groups. What a framework can launch is narrower, and is in ``launch``.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from operator import attrgetter

from simlib.spec.backends import check_backend
from simlib.spec.counts import divisors, either_side
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.job import Job
from simlib.spec.knobs import knobs_of
from simlib.spec.model import Fault, Model
from simlib.spec.offload import parts_of
from simlib.spec.parallelism import Parallelism
from simlib.spec.replicas import node_shard_groups, strides_of, valid_shard_groups
from simlib.spec.schedules import SCHEDULES
from simlib.spec.switches import deepeps, ep_overlaps

MAX_VIRTUAL_STAGES = 2048
MAX_STAGES_BY_VIRTUAL_STAGES = 2**16
"""The timeline runs some micro-batches for each stage through every virtual stage, so
its work grows with this."""
_NEEDS_CACHE = Fault("lookahead and example_routing need embedding=cache")


def check_job(job: Job) -> None:
    """Refuse a job that no layout can mend."""
    check_backend(job.backend.name)
    if job.devices < 1 or job.train.global_batch < 1 or job.train.seq_len < 1:
        raise InputError("devices, train.global_batch and train.seq_len must each be at least 1")
    if not job.hardware.supports(job.train.dtype):
        raise InputError(f"train.dtype={job.train.dtype}: {job.hardware.name} lacks it; use bf16")
    if job.hardware.hbm_gib <= job.framework.memory.runtime_gib:
        raise InputError(
            f"hardware.hbm_gib={job.hardware.hbm_gib:g} leaves nothing beside the runtime's own memory"
        )
    if job.routing.loads is not None and not job.model.experts:
        raise InputError(f"routing.loads: {job.model.name} has no experts; leave it unset")
    _check_train(job)
    job.model.check(job)


def _check_train(job: Job) -> None:
    train = job.train
    if train.lora_rank is None and (train.base_dtype, train.lora_targets) != ("bf16", "all"):
        key = "lora_targets" if train.base_dtype == "bf16" else "base_dtype"
        raise InputError(
            f"train.{key}={getattr(train, key)} is for LoRA: set train.lora_rank, or leave it unset"
        )
    if (
        train.lora_rank or train.document_len or train.optimizer == "muon"
    ) and job.model.kind != "transformer":
        key = "lora_rank" if train.lora_rank else "document_len" if train.document_len else "optimizer"
        raise InputError(f"train.{key}={getattr(train, key)} needs a transformer, not model={job.model.kind}")


@cache
def idle_knobs(taken: tuple[str, ...]) -> dict[str, object]:
    """Return the knobs that a model does not take, each with the default at which it must stay."""
    optional = (name for name, knob in knobs_of(Parallelism()).items() if knob.optional)
    return {name: getattr(Parallelism, name) for name in optional if name not in taken}


def idle_fault(model: Model, knob: str) -> Fault:
    return Fault(f"a {model.kind} model takes no {knob}: leave parallelism.{knob} unset")


def shape_fault(job: Job) -> Fault | None:
    """Check split, kp1, kp2 and pp, and that the model takes each knob that is set."""
    layout, model = job.parallelism, job.model
    kp1, kp2, pp = layout.kp1, layout.kp2, layout.pp
    if min(kp1, kp2, pp) < 1:
        return Fault(f"kp1={kp1}, kp2={kp2} and pp={pp} must be at least 1")
    if job.devices % (kp1 * kp2 * pp):
        return Fault(
            f"kp1·kp2·pp = {kp1}·{kp2}·{pp} does not divide devices={job.devices}", ("kp2", "kp1", "pp")
        )
    for knob, default in idle_knobs(model.knobs).items():
        if getattr(layout, knob) != default:
            return idle_fault(model, knob)
    return model.shape_fault(job)


def experts_fault(job: Job) -> Fault | None:
    """Check how the experts and the embedding tables lie."""
    layout = job.parallelism
    if layout.embedding == "sharded" and layout.example_routing != "contiguous":
        return _NEEDS_CACHE
    return job.model.experts_fault(job)


def batch_fault(job: Job) -> Fault | None:
    """Check micro_batch, sequence_parallel, cp_algo, ulysses_degree and lookahead, on a valid shape."""
    layout, train = job.parallelism, job.train
    if layout.lookahead != 1 and layout.embedding == "sharded":
        return _NEEDS_CACHE
    if layout.micro_batch < 1:
        return Fault(f"micro_batch={layout.micro_batch} must be at least 1")
    if (degree := layout.ulysses_degree) is not None:
        if layout.cp_algo != "hybrid":
            return Fault(f"ulysses_degree={degree} needs cp_algo=hybrid: set that, or leave the degree unset")
        if degree < 1 or layout.kp1 % degree:
            return Fault(
                f"ulysses_degree={degree} does not divide kp1={layout.kp1}", ("ulysses_degree", "kp1")
            )
    if job.model.has_own_batch:
        return None
    if train.global_batch % (least := job.dp * layout.micro_batch):
        above = (train.global_batch // least + 1) * least
        return Fault(
            f"dp·micro_batch = {job.dp}·{layout.micro_batch} does not divide "
            f"train.global_batch={train.global_batch}, as it would {above}",
            ("micro_batch", "pp", "kp2"),
        )
    return job.model.batch_fault(job)


def schedule_fault(schedule: str, pp: int, vpp: int, microbatches: int) -> str | None:
    """Check that a schedule can run a pipeline of this size, whatever it holds."""
    spec = SCHEDULES.get(schedule)
    if spec is None:
        return f"schedule={schedule} is unknown; {nearest_name(schedule, SCHEDULES)}"
    if not 1 <= pp * vpp <= MAX_VIRTUAL_STAGES or pp * pp * vpp > MAX_STAGES_BY_VIRTUAL_STAGES:
        return (
            f"{pp} stages of {vpp} chunks: the limits are 1 to {MAX_VIRTUAL_STAGES} virtual stages, "
            f"and {MAX_STAGES_BY_VIRTUAL_STAGES} for stages × virtual stages"
        )
    if vpp > 1 and pp == 1:
        return f"{vpp} chunks a stage (vpp) need more than one stage (pp)"
    if vpp != spec.chunks and (spec.chunks or vpp == 1):
        return f"schedule={schedule} needs {spec.chunks or 'at least 2'} chunks a stage (vpp), not {vpp}"
    if microbatches < spec.least_rounds * pp:
        return (
            f"schedule={schedule} needs at least {spec.least_rounds * pp} micro-batches, not {microbatches}"
        )
    if spec.two_way and (pp % 2 or microbatches % 2):
        return (
            f"schedule={schedule} needs even numbers of stages and micro-batches, not {pp} and {microbatches}"
        )
    return None


def pipeline_fault(job: Job) -> Fault | None:
    """Check schedule, vpp and stages, for the layout's pp and number of micro-batches."""
    layout, layers = job.parallelism, job.model.layers
    pp, vpp, stages = layout.pp, layout.vpp, layout.stages
    virtual_stages = pp * vpp
    if text := schedule_fault(layout.schedule, pp, vpp, job.microbatches):
        return Fault(text, ("vpp", "pp"))
    if SCHEDULES[layout.schedule].whole_rounds and job.microbatches % pp:
        return Fault(
            f"{layout.schedule} deadlocks unless pp={pp} divides the {job.microbatches} micro-batches",
            ("micro_batch", "pp"),
        )
    if isinstance(stages, str):
        if virtual_stages > layers + 2 * (stages != "even"):  # the embedding and the head may have one each
            return Fault(f"pp·vpp = {pp}·{vpp} exceeds the {layers} layers", ("vpp", "pp"))
    elif len(stages) != virtual_stages:
        return Fault(
            f"stages lists {len(stages)} virtual stages, and pp·vpp = {pp}·{vpp} = {virtual_stages}; "
            "or set stages=even"
        )
    elif sum(stages) != layers:
        return Fault(f"stages adds up to {sum(stages)} layers, and the model has {layers}")
    elif 0 in stages[1:-1] or min(stages) < 0:
        return Fault("stages leaves a virtual stage empty; only the first and the last may have 0 layers")
    return None


def state_fault(job: Job) -> Fault | None:
    """Check the techniques: the knobs of the state and memory levels."""
    layout = job.parallelism
    if layout.recompute_layers is not None and layout.recompute == "none":
        return Fault(f"recompute_layers={layout.recompute_layers} needs recompute=full or selective")
    if layout.offload != "none":
        parts = parts_of(layout.offload)
        if "weights" in parts and layout.zero != 3:
            return Fault(f"offload={layout.offload} fetches the weights for every pass, which needs zero=3")
        if "optimizer" in parts and job.train.optimizer == "muon":
            return Fault("train.optimizer=muon needs the device's GEMMs: leave the optimizer there")
    if layout.shard_group is not None:
        if layout.shard_group not in valid_shard_groups(strides := strides_of(job)):
            experts = f", in groups that hold all ep·etp = {strides.expert} parts" * (strides.expert > 1)
            return Fault(
                f"shard_group={layout.shard_group} does not divide "
                f"the {strides.dense_replicas} replicas{experts}",
                ("shard_group",),
            )
        if layout.zero == 0:
            return Fault(f"shard_group={layout.shard_group} needs zero=1, 2 or 3")
    return None


def _read_by_state(job: Job) -> Hashable:
    if "shard_group" in job.given:
        groups = valid_shard_groups(strides_of(job))
    elif job.framework.launch.hybrid_sharding:
        groups = node_shard_groups(strides_of(job), job.hardware.devices_per_node)
    else:
        groups = ()
    return job.parallelism.pp > 1, groups, job.ep_overlap


def _read_by_batch(job: Job) -> Hashable:
    layout = job.parallelism
    return layout.split, layout.kp1, layout.kp2, layout.pp, layout.embedding, deepeps(job), ep_overlaps(job)


Rule = Callable[[Job], Fault | None]
RULES: dict[str, Rule] = {
    "shape": shape_fault,
    "experts": experts_fault,
    "batch": batch_fault,
    "pipeline": pipeline_fault,
    "state": state_fault,
}
READ_FROM_EARLIER_LEVELS: dict[str, Callable[[Job], Hashable]] = {
    "shape": lambda _: None,
    "experts": attrgetter("parallelism.pp"),
    "batch": _read_by_batch,
    "pipeline": lambda job: (job.parallelism.pp, job.parallelism.kp1 > 1, job.microbatches, job.ep_overlap),
    "state": _read_by_state,
}
"""All that a level's choices, rules and launch rules may read of the knobs that other levels decide.

A search lists a level once for each value of this.
"""


def broken_rule(job: Job) -> str | None:
    """Say why a layout is invalid, with the nearest values that make it valid; None if it is valid."""
    fault = (
        shape_fault(job) or experts_fault(job) or batch_fault(job) or pipeline_fault(job) or state_fault(job)
    )
    if fault is None:
        return None
    groups = list(RULES.values())
    so_far = groups[: 1 + next(index for index, rule in enumerate(groups) if rule(job))]
    for rules in (groups, so_far):  # if no one knob mends everything, mend at least this much
        if mends := [mend for knob in fault.knobs if (mend := _nearest_valid(job, knob, rules))]:
            break
    return f"{fault.text}; the nearest that work: {', or '.join(mends)}" if mends else fault.text


def _nearest_valid(job: Job, knob: str, rules: list[Rule]) -> str | None:
    """Return the closest value of one knob on either side under which the layout passes the rules."""
    now = getattr(job.parallelism, knob)
    if knob == "vpp":
        values: Iterable[int] = range(1, min(job.model.layers, MAX_VIRTUAL_STAGES) + 1)
    elif knob == "redundant_experts":
        values = range(-job.model.experts % job.parallelism.ep, job.model.experts + 1, job.parallelism.ep)
    else:
        values = divisors(job.train.global_batch if knob == "micro_batch" else job.devices)
    jobs = ((v, job.with_layout(job.parallelism.but(**{knob: v}))) for v in values)
    nearest = either_side(now, (v for v, changed in jobs if not any(rule(changed) for rule in rules)))
    return f"{knob}={nearest}" if nearest else None
