"""How a search ends."""

from dataclasses import asdict, dataclass

from simlib.spec.errors import InputError
from simlib.spec.result import Result

_FIGURES = ("step_time_s", "step_time_error", "tokens_per_s", "mfu", "peak_memory_gib", "host_memory_gib")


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
    recommended: Result | None = None
    """The layout to launch. It is None only if each one that fits places experts for made-up loads."""
    why_not_fastest: str | None = None
    """A sentence, if ``recommended`` is not ``best``."""

    def rows(self) -> list[dict[str, object]]:
        """Return the top layouts and the recommended one as flat rows, such as ``pandas.DataFrame`` takes."""
        results = [*self.top, *[self.recommended] * (self.recommended not in self.top)]
        return [
            {"recommended": result == self.recommended, "tp": layout.tp, "cp": layout.cp, "dp": result.dp}
            | {name: getattr(result, name) for name in _FIGURES}
            | asdict(layout)
            for result in filter(None, results)
            for layout in [result.parallelism]
        ]
