"""What a search is told, and what it answers."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.errors import InputError
from simlib.spec.fields import Count, CountOrZero, NonNegative
from simlib.spec.result import Result


class StudyError(InputError):
    """A stored study cannot be used. That is no fault of one job of a grid."""


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The ``search.`` keys."""

    sampler: Literal["tpe", "gp", "nsga2", "random", "exhaustive"] = "tpe"
    trials: Count = 40
    """How many shapes Optuna tries, over all runs and workers of a study."""
    seed: CountOrZero = 0
    prove: bool = True
    """Afterwards, tune every untried shape that could still win."""
    headroom_gib: NonNegative | None = None
    """Memory that a layout must leave free; None for the error in predicted peaks."""
    study: str | None = None
    """A name under which the trials are kept, to be resumed or shared."""
    storage: str | None = field(default=None, repr=False)
    """The URL of the study's database; None for outputs/studies.db. It may hold a password."""
    heartbeat_s: Annotated[int, Ge(1), Le(3600)] = 3
    """How often a worker says that it is alive."""

    def check(self) -> None:
        if self.storage and not self.study:
            raise InputError("search.storage needs a name for the study: set search.study")
        if self.study and self.sampler == "exhaustive":
            raise InputError("search=exhaustive has no trials to keep: leave search.study unset")


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """The outcome of a search."""

    best: Result
    top: tuple[Result, ...]
    """The best layout of each of the best shapes, fastest first. Without a proof, only of those tried."""
    history: tuple[Result, ...]
    """Each trial's tuned layout, in order."""
    screened: int
    """Valid layouts covered, by the floor or by simulation."""
    proved: bool
    """Whether no layout in the search space is faster than ``best``."""
    pareto: tuple[Result, ...] = ()
    """Of the layouts found, those that no other beats in both step time and memory; fastest first."""
    contiguous: Result | None = None
    """For a model with experts, the best layout that leaves them in order."""
    best_rc: Result | None = None
    """The best RC layout, where the winner is CR by less than its error band. No measured run covers CR."""
    binary_step_time_s: float | None = None
    """The best layout under ``backend.binary``, which the command runs once the search has ended."""
