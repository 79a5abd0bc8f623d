"""The values that a search tries for a knob. Each function gets a job with the earlier knobs decided.

They may offer values that break a rule: the search checks each level's rules afterwards.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.counts import divisors
from simlib.spec.offload import OFFLOADS
from simlib.spec.replicas import node_shard_groups, strides_of
from simlib.spec.schedules import SCHEDULES
from simlib.spec.slots import placement_domains

if TYPE_CHECKING:
    from simlib.spec.job import Job

LOOKAHEADS = tuple(2**power for power in range(9))
USUAL_OFFLOADS = ("optimizer_state", "optimizer", "optimizer+weights", "optimizer+weights+activations")
ANY_COUNT = 1
"""As a choice of ``recompute_layers``, this stands for every count short of a whole virtual stage."""


def degrees(job: "Job") -> tuple[int, ...]:
    """Return the degrees that divide the devices which the earlier degrees have left."""
    return divisors(max(1, job.dp))


def distinct_kp1(job: "Job", values: Sequence[int]) -> Sequence[int]:
    """Drop kp1=1 under the CR split, where that equals the RC split with sequence parallelism."""
    layout = job.parallelism
    is_like_rc = layout.split == "CR" and (layout.kp2 == 1 or "sequence_parallel" in job.model.knobs)
    if is_like_rc and "RC" in job.given.get("split", ("RC",)):
        return [kp1 for kp1 in values if kp1 != 1]
    return values


def expert_degrees(job: "Job") -> tuple[int, ...]:
    return divisors(job.devices // job.parallelism.pp) if job.model.experts else (1,)


def redundant_experts(job: "Job") -> tuple[int, ...]:
    """Return no spare slot; or, where experts are placed, also one on each device."""
    is_placed = job.routing.loads is not None or "placement" in job.given
    return (0, job.parallelism.ep) if is_placed and job.parallelism.ep > 1 else (0,)


def placements(job: "Job") -> list[str]:
    """Return the placements that can differ. Only recorded loads give one that is of real use."""
    layout, model = job.parallelism, job.model
    if not layout.redundant_experts and (layout.ep in (1, model.experts) or job.routing.loads is None):
        return ["contiguous"]
    local = job.with_layout(layout.but(placement="node_local"))
    has_local = model.expert_groups > 1 and placement_domains(local)[0] > 1
    return ["contiguous"] * (not layout.redundant_experts) + ["node_local"] * has_local + ["global"]


def lookaheads(job: "Job") -> tuple[int, ...]:
    return LOOKAHEADS if job.parallelism.embedding == "cache" else (1,)


def example_routings(job: "Job") -> tuple[str, ...]:
    return ("contiguous", "optimized") if job.parallelism.embedding == "cache" else ("contiguous",)


def micro_batches(job: "Job") -> tuple[int, ...]:
    return divisors(max(1, job.train.global_batch // job.dp))


def ascending(job: "Job", values: Sequence[int]) -> Sequence[int]:
    return sorted(values)


def distinct_sequence_parallel(job: "Job", values: Sequence[bool]) -> Sequence[bool]:
    """Sequence parallelism is off unless the RC split has tensor-parallel ranks to share a sequence."""
    layout = job.parallelism
    applies = layout.kp2 > 1 and layout.split == "RC" and "sequence_parallel" in job.model.knobs
    return values if applies else (False,)


def distinct_cp_algos(job: "Job", values: Sequence[Any]) -> Sequence[Any]:
    """Drop ``hybrid`` where the degree that it would take makes it a plain ring or plain Ulysses."""
    layout = job.parallelism
    if layout.kp1 == 1:
        return values[:1]
    if "hybrid" not in values or any(job.given.get("ulysses_degree", ())):
        return values
    degree = ulysses_degree(job.with_layout(layout.but(cp_algo="hybrid")))
    same_as = {1: "ring", layout.kp1: "ulysses"}.get(degree)
    return [algo for algo in values if algo != "hybrid" or same_as not in values]


def distinct_ulysses_degrees(job: "Job", values: Sequence[int | None]) -> Sequence[int | None]:
    """Where the user lists other algorithms beside ``hybrid``, pair the degrees with that one alone."""
    is_beside_hybrid = job.parallelism.cp_algo != "hybrid" and "hybrid" in job.given.get("cp_algo", ())
    return (None,) if is_beside_hybrid else values


def schedules(job: "Job") -> tuple[str, ...]:
    return tuple(SCHEDULES) if job.parallelism.pp > 1 else ("1f1b",)


def chunk_counts(job: "Job") -> Sequence[int]:
    """Return the schedule's own vpp, or each at which every virtual stage can hold a block."""
    spec = SCHEDULES.get(job.parallelism.schedule)
    if chunks := spec.chunks if spec else 1:
        return (chunks,)
    blocks = job.model.layers + 2  # the embedding and the head may each have a virtual stage
    return range(2, max(2, blocks // job.parallelism.pp) + 1)


def distinct_chunk_counts(job: "Job", values: Sequence[int]) -> Sequence[int]:
    """Pair a vpp that the user gave only with the schedules that take it, so that no refusal misleads."""
    if "schedule" in job.given or job.parallelism.pp == 1:
        return values
    chunks = SCHEDULES[job.parallelism.schedule].chunks
    return [vpp for vpp in values if (vpp == chunks if chunks else vpp > 1)]


def stage_rules(job: "Job") -> tuple[str, ...]:
    return ("even", "levelled") if job.parallelism.pp > 1 else ("even",)


def distinct_stages(job: "Job", values: Sequence[Any]) -> Sequence[Any]:
    """Replace ``balanced`` with the two rules that it picks from, since only the slower may fit."""
    rules = (rule for value in values for rule in (stage_rules(job) if value == "balanced" else (value,)))
    return list(dict.fromkeys(rules))


def recomputed_layers(job: "Job") -> tuple[int | None, ...]:
    return (None,) if job.parallelism.recompute == "none" else (ANY_COUNT, None)


def shard_groups(job: "Job") -> tuple[int | None, ...]:
    """Return all replicas; and groups of whole nodes where ZeRO has traffic in every pass, which they cut."""
    if job.parallelism.zero < 2 or not job.framework.launch.hybrid_sharding or "zero" not in job.model.knobs:
        return (None,)
    return (None, *node_shard_groups(strides_of(job), job.hardware.devices_per_node))


def offloads(job: "Job") -> tuple[str, ...]:
    """Return those that the framework has. For one that has all, return the usual ones and the leanest."""
    known = job.framework.launch.offloads
    return ("none", *(each for each in OFFLOADS[1:] if each in (USUAL_OFFLOADS if known is None else known)))
