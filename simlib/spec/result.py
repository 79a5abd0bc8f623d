"""What the simulator says of one layout."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from simlib.spec.parallelism import Parallelism
from simlib.spec.step_record import StepRecord

if TYPE_CHECKING:
    from simlib.spec.arrays import Floats, Ints

FORMAT_VERSION = 1
"""Of every command's result.json, and so of what ``format=json`` prints."""


@dataclass(frozen=True, kw_only=True)
class StageReport:
    """One pipeline stage over a step."""

    layers: int
    time_s: dict[str, float]
    """By part, adding up to the step time."""
    memory_gib: dict[str, float]
    """By part, adding up to the stage's peak."""


class Placed(NamedTuple):
    """A model's experts on their devices. Each array has a row for each MoE layer."""

    placement: "Ints"
    """The expert in each slot."""
    contiguous_loads: "Floats"
    placed_loads: "Floats"
    """A micro-batch's loads over their mean, from the lightest device to the busiest; the mean of many."""
    imbalance: "Floats"
    recorded: bool
    """Whether the loads were recorded, not made up from a skew."""


class Detail(Protocol):
    """The parts of a result that are worked out only when someone asks."""

    def stages(self) -> list[StageReport]: ...

    def experts(self) -> Placed | None:
        """Return where the experts lie and the loads that follow, if the model has any."""

    def gemms(self) -> list[dict[str, object]]:
        """Return a row for each product, if the model is a list of them."""

    def pipeline(self) -> StepRecord:
        """Return the step's timeline, in seconds and GiB."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """A prediction. An invalid layout has only its status, reason and knobs."""

    status: Literal["ok", "oom", "invalid"]
    reason: str | None = None
    """Why the status is not ``ok``."""
    parallelism: Parallelism
    """The layout as it ran, with ``stages`` as the layers in each virtual stage."""
    switches: tuple[str, ...] = ()
    """Which of ``tp_overlap``, ``deepep`` and ``ep_overlap`` took effect."""
    dp: int | None = None
    microbatches: int | None = None
    step_time_s: float | None = None
    step_time_error: float | None = None
    """The error band, as a share of the step time on either side."""
    too_close_within: float | None = None
    """Another layout of the job that is within this share may really be the faster."""
    unvalidated: str | None = None
    """What about the job no measured run covers."""
    tokens_per_s: float | None = None
    unit: str = "tokens"
    """What ``tokens_per_s`` counts for this model."""
    mfu: float | None = None
    """The model's FLOPs, without recomputation, over the cluster's 16-bit peak."""
    peak_memory_gib: float | None = None
    """Allocated on the fullest device."""
    params: int | None = None
    active_params: int | None = None
    trainable_params: int | None = None
    """All of them, or under LoRA those of the adapters."""
    host_memory_gib: float | None = None
    """What is offloaded to the fullest node's host."""
    segment_nodes: int | None = None
    """For a job on several racks, the nodes that must lie together in one: Slurm's ``--segment``."""
    idle_rack_devices: int | None = None
    """The devices of each rack that such segments leave unused. They are not among the job's."""
    expert_imbalance: float | None = None
    """A micro-batch's busiest device's load over the mean, averaged over micro-batches and MoE layers."""
    breakdown_s: dict[str, float] = field(default_factory=dict)
    """Parts that add up to the step time, as a mean over the stages."""
    memory_gib: dict[str, float] = field(default_factory=dict)
    """Parts that add up to the peak memory."""
    unlaunchable: str | None = None
    """Why the job's framework could not launch this layout."""
    warnings: tuple[str, ...] = ()
    detail: Detail | None = field(default=None, compare=False, repr=False)

    @property
    def step_time_band_s(self) -> list[float] | None:
        """The least and the most step time within the error band."""
        time_s, error = self.step_time_s, self.step_time_error
        return None if time_s is None or error is None else [time_s * (1 - error), time_s * (1 + error)]
