"""How a search ends."""

from dataclasses import dataclass

from simlib.spec.errors import InputError
from simlib.spec.result import Result


class StudyError(InputError):
    """A stored study cannot be used. That is no fault of one job of a grid."""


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
