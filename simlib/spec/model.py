"""What every kind of model tells the rules, the search and the reports."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple

from simlib.spec.fields import MAX_COUNT, HashOnce

if TYPE_CHECKING:
    from simlib.spec.job import Job

MAX_LAYERS = 10_000
MAX_EXPERTS = 2**14
MAX_MTP_LAYERS = 16


class Fault(NamedTuple):
    """A broken rule with its numbers, and the knobs that could mend it."""

    text: str
    knobs: tuple[str, ...] = ()


class Model(HashOnce):
    """The base of each workload's frozen dataclass, whose fields are the ``model.`` keys.

    That class gives ``kind``, ``name`` and ``layers``. The rest has defaults, for a model with no experts.
    """

    knobs: ClassVar[tuple[str, ...]] = ("pp", "micro_batch", "recompute", "zero", "offload")
    """The optional knobs that it takes, and ``sequence_parallel``. No ``micro_batch`` means one a step."""
    unit: ClassVar[str] = "tokens"
    """What its throughput counts."""
    has_own_batch: ClassVar[bool] = False
    """Whether its sizes include the batch, whatever ``train`` says."""

    experts: int = 0
    expert_groups: int = 1
    mtp_layers: int = 0
    tied_embeddings: bool = False
    linear_bias: bool = False

    if TYPE_CHECKING:  # each may be a field or a property

        @property
        def kind(self) -> str: ...
        @property
        def name(self) -> str: ...
        @property
        def layers(self) -> int: ...

    @property
    def query_groups(self) -> int:
        return MAX_COUNT

    @property
    def has_kv_heads(self) -> bool:
        """Whether any layer is split by ``query_groups``."""
        return False

    @property
    def mixer_names(self) -> tuple[str, ...]:
        """Each kind of mixer in the model, once."""
        return ()

    def check(self, job: "Job") -> None:
        """Raise ``InputError`` if no layout can mend the job."""

    def shape_fault(self, job: "Job") -> Fault | None:
        """Check that kp1 and kp2 divide what they split."""
        return None

    def experts_fault(self, job: "Job") -> Fault | None:
        """Check ep, etp, placement and redundant_experts, for the layout's pp."""
        layout = job.parallelism
        if (layout.ep, layout.etp, layout.redundant_experts, layout.placement) != (1, 1, 0, "contiguous"):
            return Fault(f"{self.name} has no experts: leave ep, etp and the placement unset")
        return None

    def batch_fault(self, job: "Job") -> Fault | None:
        """Check that a micro-batch divides as a valid shape needs."""
        return None
