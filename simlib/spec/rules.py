"""Every validity rule. Validity is arithmetic: degrees divide what they split, and no stage is empty.

The rules come in groups that read different knobs, so that a search can check each group once.
What a framework can launch is narrower, and is in ``launch``.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import gcd, isqrt, lcm
from typing import NamedTuple

from simlib.spec.errors import InputError, nearest_name
from simlib.spec.gemm_list import GemmList
from simlib.spec.job import Job
from simlib.spec.model import Transformer
from simlib.spec.parallelism import Parallelism
from simlib.spec.schedules import SCHEDULES

MAX_STAGES = 512
MAX_CELLS = 2048


class Fault(NamedTuple):
    """A broken rule with its numbers, and the knobs that could mend it."""

    text: str
    knobs: tuple[str, ...] = ()


def check_job(job: Job) -> None:
    """Refuse a job that no layout can mend."""
    if not job.hardware.supports(job.train.dtype):
        raise InputError(f"train.dtype={job.train.dtype}: {job.hardware.name} lacks it; use bf16")
    if job.hardware.hbm_gib <= job.framework.memory.runtime_gib:
        raise InputError(
            f"hardware.hbm_gib={job.hardware.hbm_gib:g} leaves nothing beside the runtime's own memory"
        )
    if job.model.kind == "dlrm" and job.train.seq_len != 1:
        raise InputError(f"train.seq_len={job.train.seq_len}: an example of {job.model.name} is no sequence")
    if job.routing.loads is not None and not job.model.experts:
        raise InputError(f"routing.loads: {job.model.name} has no experts; leave it unset")
    if isinstance(job.model, Transformer):
        _check_transformer(job.model, job)


def _check_transformer(model: Transformer, job: Job) -> None:
    if model.heads % model.query_groups:
        raise InputError(f"model.kv_heads={model.kv_heads} must divide model.heads={model.heads}")
    if model.head_dim is None and model.hidden % model.heads:
        raise InputError(
            f"model.heads={model.heads} must divide model.hidden={model.hidden}, or set model.head_dim"
        )
    if model.latent_kv_rank and model.latent_rope_dim >= model.qk_dim:
        raise InputError(
            f"model.latent_rope_dim={model.latent_rope_dim} must be under head_dim={model.qk_dim}"
        )
    if model.experts:
        _check_experts(model, job)


def _check_experts(model: Transformer, job: Job) -> None:
    loads = job.routing.loads
    if model.top_k > model.experts:
        raise InputError(f"model.top_k={model.top_k} exceeds model.experts={model.experts}")
    if model.dense_layers >= model.layers:
        raise InputError(f"model.dense_layers={model.dense_layers} leaves no MoE layer of {model.layers}")
    if model.experts % model.expert_groups or (model.groups_per_token or 1) > model.expert_groups:
        raise InputError(
            f"model.expert_groups={model.expert_groups} must divide the {model.experts} experts, "
            "and be at least model.groups_per_token"
        )
    if loads is not None and (
        len(loads) not in (model.moe_layers, model.layers) or len(loads[0]) != model.experts
    ):
        raise InputError(
            f"routing.loads has {len(loads)} layers of {len(loads[0])} experts, "
            f"and {model.name} has {model.moe_layers} MoE layers of {model.experts}"
        )


def shape_fault(job: Job) -> Fault | None:
    """Check split, kp1, kp2 and pp."""
    layout, model = job.parallelism, job.model
    kp1, kp2, pp = layout.kp1, layout.kp2, layout.pp
    if min(kp1, kp2, pp) < 1:
        return Fault(f"kp1={kp1}, kp2={kp2} and pp={pp} must be at least 1")
    if job.devices % (kp1 * kp2 * pp):
        return Fault(
            f"kp1·kp2·pp = {kp1}·{kp2}·{pp} does not divide devices={job.devices}", ("kp2", "kp1", "pp")
        )
    for knob in model.idle_knobs:
        if getattr(layout, knob) != getattr(Parallelism, knob):
            return Fault(f"model={model.kind} takes no {knob}: leave parallelism.{knob} unset")
    if isinstance(model, GemmList):
        return _gemms_fault(model, job)
    return _transformer_shape_fault(model, job) if isinstance(model, Transformer) else None


def _gemms_fault(model: GemmList, job: Job) -> Fault | None:
    layout = job.parallelism
    two_d = layout.split == "CR"
    row_parts = job.dp * (lcm(layout.kp1, layout.kp2) if two_d else layout.kp1)
    for number, (m, n, k) in enumerate(model.shapes, 1):
        for name, size, parts in (
            ("m", m, row_parts),
            ("n", n, layout.kp2),
            ("k", k, layout.kp1 if two_d else 1),
        ):
            if size % parts:
                return Fault(
                    f"GEMM {number}: {name}={size} does not divide into {parts} parts", ("kp2", "kp1")
                )
    return None


def _transformer_shape_fault(model: Transformer, job: Job) -> Fault | None:
    layout = job.parallelism
    kp1, kp2 = layout.kp1, layout.kp2
    if model.heads % kp2:
        return Fault(f"kp2={kp2} does not divide the {model.heads} attention heads", ("kp2",))
    if model.query_groups % kp2 and kp2 % model.query_groups:
        return Fault(f"kp2={kp2} is no divisor or multiple of the {model.query_groups} kv_heads", ("kp2",))
    if model.ffn_hidden % kp2 and model.moe_layers < model.layers:
        return Fault(f"kp2={kp2} does not divide ffn_hidden={model.ffn_hidden}", ("kp2",))
    if model.experts and model.shared_ffn_hidden % kp2:
        return Fault(
            f"kp2={kp2} does not divide the shared experts' width of {model.shared_ffn_hidden}", ("kp2",)
        )
    if layout.split == "CR" and model.hidden % kp1:
        return Fault(f"kp1={kp1} does not divide hidden={model.hidden}, as split=CR needs", ("kp1",))
    if job.train.seq_len % kp1:
        return Fault(f"kp1={kp1} does not divide seq_len={job.train.seq_len}", ("kp1",))
    return None


def experts_fault(job: Job) -> Fault | None:
    """Check ep, etp, placement and redundant_experts, for the layout's pp; and the embedding's knobs."""
    layout, model = job.parallelism, job.model
    if layout.embedding == "cache" and model.kind != "dlrm":
        return Fault(f"{model.name} has no embedding tables to cache: leave parallelism.embedding unset")
    if layout.embedding == "sharded" and (layout.lookahead, layout.example_routing) != (1, "contiguous"):
        return Fault("lookahead and example_routing need embedding=cache")
    ep, etp, spare = layout.ep, layout.etp, layout.redundant_experts
    if not isinstance(model, Transformer) or not model.experts:
        is_plain = (ep, etp, spare, layout.placement) == (1, 1, 0, "contiguous")
        return (
            None if is_plain else Fault(f"{model.name} has no experts: leave ep, etp and the placement unset")
        )
    stage_devices = job.devices // layout.pp
    if min(ep, etp) < 1 or stage_devices % (ep * etp):
        return Fault(f"ep·etp = {ep}·{etp} does not divide a stage's {stage_devices} devices", ("ep", "etp"))
    if model.expert_width % etp:
        return Fault(f"etp={etp} does not divide an expert's width of {model.expert_width}", ("etp",))
    if spare and layout.placement == "contiguous":
        return Fault(f"redundant_experts={spare} needs placement=global or node_local")
    if (model.experts + spare) % ep:
        return Fault(
            f"ep={ep} does not divide {model.experts} experts + {spare} redundant",
            ("ep", "redundant_experts"),
        )
    if (model.experts + spare) // ep > model.experts // placement_domains(job)[0]:
        return Fault(f"redundant_experts={spare} would put two copies on one device", ("redundant_experts",))
    return None


def expert_nodes(job: Job) -> int:
    """Return the nodes, or supernodes, over which one expert-parallel group lies in equal parts."""
    hardware, layout = job.hardware, job.parallelism
    in_node = max(1, hardware.devices_per_node * hardware.nodes_per_supernode // layout.etp)
    return 1 if layout.ep <= in_node else layout.ep // gcd(layout.ep, in_node)


def placement_domains(job: Job) -> tuple[int, int]:
    """Return into how many parts a placement cuts the devices, and how many groups of experts they share."""
    model = job.model
    groups = model.expert_groups if model.expert_groups > 1 else model.experts
    stays_local = job.parallelism.placement == "node_local" or (
        job.parallelism.placement == "eplb" and model.expert_groups > 1
    )
    parts = gcd(expert_nodes(job), groups) if stays_local else 1
    return (parts, groups) if parts > 1 else (1, 1)


def batch_fault(job: Job) -> Fault | None:
    """Check micro_batch, sequence_parallel and cp_algo, on a valid shape."""
    layout, train = job.parallelism, job.train
    kp1, kp2 = layout.kp1, layout.kp2
    if layout.micro_batch < 1:
        return Fault(f"micro_batch={layout.micro_batch} must be at least 1")
    if job.model.has_own_batch:
        return None
    if train.global_batch % (least := job.dp * layout.micro_batch):
        above = (train.global_batch // least + 1) * least
        return Fault(
            f"dp·micro_batch = {job.dp}·{layout.micro_batch} does not divide "
            f"train.global_batch={train.global_batch}, as it would {above}",
            ("micro_batch", "pp", "kp2"),
        )
    if not isinstance(job.model, Transformer):
        return None
    if layout.split == "CR" and train.seq_len % kp2:
        return Fault(f"kp2={kp2} does not divide seq_len={train.seq_len}, as split=CR needs", ("kp2",))
    if kp1 > 1 and layout.cp_algo == "ring" and train.seq_len % (2 * kp1):
        return Fault(f"2·kp1 = {2 * kp1} does not divide seq_len={train.seq_len}, as a ring needs", ("kp1",))
    if layout.cp_algo == "ulysses" and job.model.heads % (kp1 * kp2):
        return Fault(
            f"kp1·kp2 = {kp1}·{kp2} does not divide the {job.model.heads} heads, as ulysses needs",
            ("kp1", "kp2"),
        )
    return None


def schedule_fault(schedule: str, pp: int, vpp: int, microbatches: int) -> str | None:
    """Check that a schedule can run a pipeline of this size, whatever it holds."""
    spec = SCHEDULES.get(schedule)
    if spec is None:
        return f"schedule={schedule} is unknown; {nearest_name(schedule, SCHEDULES)}"
    if not 1 <= pp * vpp <= MAX_CELLS or pp > MAX_STAGES:
        return f"{pp} stages of {vpp} chunks: the limits are {MAX_STAGES} stages and 1 to {MAX_CELLS} cells"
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
    cells = pp * vpp
    if text := schedule_fault(layout.schedule, pp, vpp, job.microbatches):
        return Fault(text, ("vpp", "pp"))
    if SCHEDULES[layout.schedule].whole_rounds and job.microbatches % pp:
        return Fault(
            f"{layout.schedule} deadlocks unless pp={pp} divides the {job.microbatches} micro-batches",
            ("micro_batch", "pp"),
        )
    if isinstance(stages, str):
        if cells > layers + 2 * (stages == "balanced"):  # the embedding and the head may each have a cell
            return Fault(f"pp·vpp = {pp}·{vpp} exceeds the {layers} layers", ("vpp", "pp"))
    elif len(stages) != cells:
        return Fault(
            f"stages lists {len(stages)} cells, and pp·vpp = {pp}·{vpp} = {cells}; or set stages=even"
        )
    elif sum(stages) != layers:
        return Fault(f"stages adds up to {sum(stages)} layers, and the model has {layers}")
    elif 0 in stages[1:-1] or min(stages) < 0:
        return Fault("stages leaves a cell empty; only the embedding's and the head's may have 0 layers")
    return None


def state_fault(job: Job) -> Fault | None:
    """Check zero, recompute and recompute_layers."""
    layout = job.parallelism
    if layout.recompute_layers is not None and layout.recompute == "none":
        return Fault(f"recompute_layers={layout.recompute_layers} needs recompute=full or selective")
    return None


Rule = Callable[[Job], Fault | None]
RULES: dict[str, Rule] = {
    "shape": shape_fault,
    "experts": experts_fault,
    "batch": batch_fault,
    "pipeline": pipeline_fault,
    "state": state_fault,
}


def first_fault(job: Job) -> Fault | None:
    return (
        shape_fault(job) or experts_fault(job) or batch_fault(job) or pipeline_fault(job) or state_fault(job)
    )


def broken_rule(job: Job) -> str | None:
    """Say why a layout is invalid, with the nearest values that make it valid; None if it is valid."""
    fault = first_fault(job)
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
        values: Iterable[int] = range(1, min(job.model.layers, MAX_CELLS) + 1)
    elif knob == "redundant_experts":
        values = range(-job.model.experts % job.parallelism.ep, job.model.experts + 1, job.parallelism.ep)
    else:
        values = divisors(job.train.global_batch if knob == "micro_batch" else job.devices)
    jobs = ((v, job.with_layout(job.parallelism.but(**{knob: v}))) for v in values)
    valid = [v for v, changed in jobs if not any(rule(changed) for rule in rules)]
    nearest = [v for v in valid if v < now][-1:] + [v for v in valid if v > now][:1]
    return f"{knob}={' or '.join(map(str, nearest))}" if nearest else None


@lru_cache(maxsize=1024)
def divisors(number: int) -> tuple[int, ...]:
    """Return a number's divisors in ascending order.

    >>> divisors(12)
    (1, 2, 3, 4, 6, 12)
    """
    small = [d for d in range(1, isqrt(number) + 1) if number % d == 0]
    return tuple(sorted({*small, *(number // d for d in small)}))
