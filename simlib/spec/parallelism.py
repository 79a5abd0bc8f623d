"""A layout: how one job lies on its devices."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, get_args, get_origin

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero
from simlib.spec.schedules import SCHEDULES

Split = Literal["RC", "CR"]
Recompute = Literal["none", "selective", "full"]
CpAlgo = Literal["ring", "ulysses"]
ZeroStage = Literal[0, 1, 2, 3]
Placement = Literal["contiguous", "node_local", "global", "eplb"]
Embedding = Literal["sharded", "cache"]
ExampleRouting = Literal["contiguous", "optimized"]
MAX_LOOKAHEAD = 10**6
Stages = Literal["even", "balanced"] | tuple[CountOrZero, ...]


@dataclass(frozen=True, kw_only=True)
class Parallelism:
    """Every knob of a layout. Data parallelism takes the devices that these leave."""

    split: Split = "RC"
    """RC is context x tensor parallelism, and CR is 2-D tensor parallelism."""
    kp1: Count = 1
    """Divides a GEMM's tokens (RC) or its inner dimension (CR)."""
    kp2: Count = 1
    """Divides a GEMM's weight columns."""
    pp: Count = 1
    vpp: Count = 1
    """Chunks of the model on each stage. One chunk on one stage is a cell."""
    schedule: str = "1f1b"
    """A key of ``SCHEDULES``."""
    micro_batch: Count = 1
    zero: ZeroStage = 0
    """Shard the optimizer (1), also the gradients (2), also the weights (3)."""
    sequence_parallel: bool = False
    cp_algo: CpAlgo = "ring"
    recompute: Recompute = "none"
    recompute_layers: Count | None = None
    """Recompute only the first so many layers of each cell; None for all."""
    stages: Stages = "even"
    """A rule, or the layers in each cell in the model's order."""
    ep: Count = 1
    """Divides a layer's experts, among the devices of a stage."""
    etp: Count = 1
    """Divides each expert's width."""
    placement: Placement = "contiguous"
    """``node_local`` and ``global`` balance the load; the first keeps groups of experts on their nodes."""
    redundant_experts: CountOrZero = 0
    """Spare slots in each layer, for copies of busy experts."""
    embedding: Embedding = "sharded"
    """A recommendation model's tables are sharded over the devices, or cached from servers."""
    lookahead: Annotated[int, Ge(1), Le(MAX_LOOKAHEAD)] = 1
    """Batches in the cache's window, the current one included."""
    example_routing: ExampleRouting = "contiguous"

    @classmethod
    def filled(cls, **knobs: Any) -> "Parallelism":
        """Return a layout in which the knobs that were not given follow those that were.

        >>> layout = Parallelism.filled(kp2=8, pp=4, vpp=2)
        >>> layout.sequence_parallel, layout.schedule
        (True, 'interleaved')
        """
        for knob, value in knobs.items():
            if knob not in KNOBS:
                raise InputError(
                    f"a layout has no knob {knob}; tp is kp2 and cp is kp1; choose from {', '.join(KNOBS)}"
                )
            if knob in _OPTIONS and value not in _OPTIONS[knob]:
                raise InputError(f"{knob}={value}: choose from {', '.join(map(str, _OPTIONS[knob]))}")
        knobs.setdefault("sequence_parallel", True)
        if knobs.get("kp2", 1) == 1 or knobs.get("split") == "CR":
            knobs["sequence_parallel"] = False
        if knobs.get("schedule") in SCHEDULES:
            knobs.setdefault("vpp", SCHEDULES[knobs["schedule"]].chunks or 1)
        knobs.setdefault("schedule", "interleaved" if knobs.get("vpp", 1) > 1 else "1f1b")
        return cls(**knobs)

    def but(self, **knobs: Any) -> "Parallelism":
        """Return this layout with some knobs changed, unchecked, and much faster than ``replace`` does."""
        layout = object.__new__(Parallelism)
        object.__setattr__(layout, "__dict__", self.__dict__ | knobs)
        return layout


KNOBS = tuple(field.name for field in fields(Parallelism))
_OPTIONS = {
    field.name: get_args(field.type) for field in fields(Parallelism) if get_origin(field.type) is Literal
}
STAGE_KNOBS = ("pp", "vpp", "schedule", "stages", "zero", "recompute", "recompute_layers")
"""These act on whole blocks, so no layer reads them."""
