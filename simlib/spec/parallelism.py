"""A layout: how one job lies on its devices."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from simlib.spec import choices, switches
from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero
from simlib.spec.knobs import Knob, knobs_of
from simlib.spec.offload import in_order
from simlib.spec.racks import spans_racks
from simlib.spec.schedules import SCHEDULES

Split = Literal["RC", "CR"]
Recompute = Literal["none", "selective", "full"]
CpAlgo = Literal["ring", "ulysses", "hybrid"]
ZeroStage = Literal[0, 1, 2, 3]
Placement = Literal["contiguous", "node_local", "global", "eplb"]
Embedding = Literal["sharded", "cache"]
ExampleRouting = Literal["contiguous", "optimized"]
MAX_LOOKAHEAD = 10**6
OTHER_NAMES = {"tp": "kp2", "cp": "kp1"}
Stages = Literal["even", "levelled", "balanced"] | tuple[CountOrZero, ...]


@dataclass(frozen=True, kw_only=True)
class Parallelism:
    """Every knob of a layout. Data parallelism takes the devices that these leave.

    Each field's ``Knob`` says when a search decides it, and among which values. Nothing else lists them.
    """

    split: Annotated[Split, Knob("shape", optional=True)] = "RC"
    """RC is context × tensor parallelism, and CR is 2-D tensor parallelism."""
    kp1: Annotated[
        Count, Knob("shape", choices.degrees, choices.distinct_kp1, after="kp2", optional=True)
    ] = 1
    """Context parallelism, also named ``cp``. Under CR it divides each GEMM's inner dimension."""
    kp2: Annotated[Count, Knob("shape", choices.degrees, optional=True)] = 1
    """Tensor parallelism, also named ``tp``. It divides each GEMM's weight columns."""
    pp: Annotated[Count, Knob("shape", choices.degrees, optional=True, changes_layers=spans_racks)] = 1
    """Pipeline stages."""
    vpp: Annotated[
        Count, Knob("pipeline", choices.chunk_counts, choices.distinct_chunk_counts, "schedule")
    ] = 1
    """Virtual stages on each device."""
    schedule: Annotated[str, Knob("pipeline", choices.schedules)] = "1f1b"
    """The pipeline's order of work; by default ``interleaved`` if vpp > 1."""
    micro_batch: Annotated[Count, Knob("batch", choices.micro_batches, choices.ascending, optional=True)] = 1
    zero: Annotated[ZeroStage, Knob("state", optional=True)] = 0
    """Shard the optimizer (1), also the gradients (2), also the weights (3)."""
    sequence_parallel: Annotated[
        bool, Knob("batch", lambda _: (True, False), choices.distinct_sequence_parallel)
    ] = False
    """On by default under RC with kp2 > 1."""
    cp_algo: Annotated[CpAlgo, Knob("batch", distinct=choices.distinct_cp_algos, optional=True)] = "ring"
    """``hybrid`` is Ulysses within groups of ranks, and a ring across the groups."""
    recompute: Annotated[Recompute, Knob("memory", optional=True)] = "none"
    recompute_layers: Annotated[Count | None, Knob("memory", choices.recomputed_layers)] = None
    """Recompute only the first n layers of each virtual stage, like Megatron's ``block``; by default all."""
    stages: Annotated[Stages, Knob("pipeline", choices.stage_rules, choices.distinct_stages)] = "even"
    """``levelled`` evens out the work, counting the embedding and the head, and ``balanced`` takes the
    faster rule. A list such as ``[7,9,9,7]`` gives each virtual stage's layers.
    """
    ep: Annotated[Count, Knob("experts", choices.expert_degrees)] = 1
    """Expert parallelism, among the devices of a stage."""
    etp: Annotated[Count, Knob("experts", choices.expert_degrees)] = 1
    """Tensor parallelism within each expert."""
    placement: Annotated[
        Placement,
        Knob(
            "experts",
            choices.placements,
            after="redundant_experts",
            changes_layers=switches.placement_changes_layers,
        ),
    ] = "contiguous"
    """``global`` and ``node_local`` balance the experts' load; the second keeps each group on its nodes."""
    redundant_experts: Annotated[CountOrZero, Knob("experts", choices.redundant_experts)] = 0
    """Further slots in each layer, for copies of busy experts. Only ``framework=generic`` launches them."""
    embedding: Annotated[Embedding, Knob("experts", optional=True)] = "sharded"
    """A recommendation model's tables are sharded over the devices, or cached from servers."""
    lookahead: Annotated[int, Ge(1), Le(MAX_LOOKAHEAD), Knob("batch", choices.lookaheads, optional=True)] = 1
    """Batches in the cache's window, the current one included."""
    example_routing: Annotated[ExampleRouting, Knob("experts", choices.example_routings, optional=True)] = (
        "contiguous"
    )

    ulysses_degree: Annotated[
        Count | None, Knob("batch", lambda _: (None,), choices.distinct_ulysses_degrees, optional=True)
    ] = None
    """Under ``cp_algo=hybrid``, the ranks in each Ulysses group; by default as many as fit in a node."""
    shard_group: Annotated[Count | None, Knob("state", choices.shard_groups)] = None
    """Hybrid sharding: the replicas that shard one copy of the state; by default all."""
    offload: Annotated[str, Knob("memory", choices.offloads, optional=True)] = "none"
    """What the host holds, joined by ``+``: ``optimizer`` (which runs there) or ``optimizer_state`` (which
    is only parked there), ``weights``, ``activations``.
    """

    tp_overlap: Annotated[bool | None, Knob("batch", switches.tp_overlaps)] = None
    """Like the next two, this overrides the framework's switch of the same name, unless it is None."""
    deepep: Annotated[bool | None, Knob("batch", switches.deepeps)] = None
    ep_overlap: Annotated[
        bool | None, Knob("batch", switches.ep_overlaps, changes_layers=lambda _: False)
    ] = None

    def __post_init__(self) -> None:
        if self.offload != "none":
            object.__setattr__(self, "offload", in_order(self.offload))

    @property
    def tp(self) -> int:
        """The tensor-parallel degree: kp2, or under the CR split kp1 · kp2."""
        return self.kp2 * (self.kp1 if self.split == "CR" else 1)

    @property
    def cp(self) -> int:
        """The context-parallel degree: kp1, or under the CR split 1."""
        return self.kp1 if self.split == "RC" else 1

    @classmethod
    def filled(cls, **knobs: Any) -> "Parallelism":
        """Return a layout in which the knobs that were not given follow those that were.

        >>> layout = Parallelism.filled(tp=8, pp=4, vpp=2)
        >>> layout.kp2, layout.sequence_parallel, layout.schedule
        (8, True, 'interleaved')
        """
        known, knobs = knobs_of(cls()), _with_own_names(knobs)
        for knob, value in knobs.items():
            if knob not in known:
                raise InputError(f"a layout has no knob {knob}; choose from {', '.join(KNOBS)}")
            if (options := known[knob].options) and value not in options:
                raise InputError(f"{knob}={value}: choose from {', '.join(map(str, options))}")
        knobs.setdefault("sequence_parallel", True)
        if knobs.get("kp2", 1) == 1 or knobs.get("split") == "CR":
            knobs["sequence_parallel"] = False
        if knobs.get("schedule") in SCHEDULES:
            knobs.setdefault("vpp", SCHEDULES[knobs["schedule"]].chunks or 1)
        knobs.setdefault("schedule", "interleaved" if knobs.get("vpp", 1) > 1 else "1f1b")
        return cls(**knobs)

    def but(self, **knobs: Any) -> "Parallelism":
        """Return this layout with some knobs changed, unchecked, and much faster than ``replace`` does."""
        layout = object.__new__(type(self))
        if "tp" in knobs or "cp" in knobs:
            knobs = _with_own_names(knobs)
        object.__setattr__(layout, "__dict__", self.__dict__ | knobs)
        return layout


def _with_own_names(knobs: dict[str, Any]) -> dict[str, Any]:
    """Return knobs with ``tp`` and ``cp`` as kp2 and kp1."""
    for alias, knob in OTHER_NAMES.items():
        if alias in knobs and knobs.get(knob, knobs[alias]) != knobs[alias]:
            raise InputError(
                f"{alias}={knobs[alias]} and {knob}={knobs[knob]} name one knob: give one of them"
            )
    return {OTHER_NAMES.get(name, name): value for name, value in knobs.items()}


KNOBS = tuple(field.name for field in fields(Parallelism))
