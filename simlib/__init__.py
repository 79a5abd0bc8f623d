"""The simulator: ``simulate(job)`` predicts the step time and memory of one layout."""

from typing import TYPE_CHECKING, Any

from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.job import Job
from simlib.spec.parallelism import Parallelism
from simlib.spec.result import Result

if TYPE_CHECKING:
    from simlib.simulator import simulate

__all__ = ["InputError", "Job", "NothingFitsError", "Parallelism", "Result", "simulate"]


def __getattr__(name: str) -> Any:
    """Import numba only when ``simulate`` is first wanted, so that reading a config is quick."""
    if name == "simulate":
        from simlib.simulator import simulate

        globals()[name] = simulate
        return simulate
    raise AttributeError(f"module 'simlib' has no attribute {name!r}")
