"""``-m``: do a command's work at each point of a grid, and gather what the jobs leave in their folders."""

import pickle
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from pathlib import Path
from time import monotonic
from typing import TypeVar

from sweep.config.arguments import Arguments
from sweep.config.grammar import literal
from sweep.config.grid import points_of
from sweep.files import write_files
from sweep.report.terminal import note

T = TypeVar("T")

MOST_JOBS = 1000
"""Slurm's usual limit on an array."""
MOST_QUICK_JOBS = 8
NOTE_EVERY_S = 1.0
_OUTCOME_FILE = ".outcomes-{}.pickle"

PointWork = Callable[[Arguments, dict[str, str], Path], T]
"""The work at one point, given its arguments, the swept keys' values and a folder."""


def describe_grid(
    primary: str, arguments: Arguments, first: Mapping[str, object], last: Mapping[str, object]
) -> tuple[str, dict[str, object]]:
    """Return a grid's title, and as its parameters the axes and what its first and last points share."""
    axes = {key: ",".join(map(literal, values)) for key, values in arguments.axes.items()}
    params = {key: value for key, value in first.items() if last.get(key) == value} | axes
    return f"{primary} over {', '.join(axes) or 'one job'}", params


def run_points(
    primary: str, arguments: Arguments, folder: Path, work: PointWork[T], is_quick: bool = False
) -> list[T]:
    """Have Hydra's launcher do the work at each point, in the folders 0, 1, …, and return the outcomes.

    Points are dealt out to the launcher's jobs. Quick points share a few, since each job is slow to start.
    """
    from sweep.config.launching import launch, runs_in_turn  # Hydra is slow to import

    count = len(points_of(arguments))
    jobs = 1 if runs_in_turn(primary, arguments) else min(count, MOST_QUICK_JOBS if is_quick else MOST_JOBS)
    launch(primary, arguments, folder, jobs, partial(_run_share, arguments, work, folder, jobs))
    outcomes: dict[int, T] = {}
    for file in (folder / _OUTCOME_FILE.format(job) for job in range(jobs)):
        outcomes |= pickle.loads(file.read_bytes())
        file.unlink()
    return [outcomes[number] for number in range(count)]


def _run_share(arguments: Arguments, work: PointWork[T], grid_folder: Path, jobs: int, job: int) -> None:
    points, outcomes, noted_at = points_of(arguments), {}, -inf
    for number in range(job, len(points), jobs):
        varied = {
            key: value if isinstance(value, str) else literal(value) for key, value in points[number].items()
        }
        if monotonic() - noted_at > NOTE_EVERY_S:
            noted_at = monotonic()
            note(
                " ".join(
                    [f"[{number + 1}/{len(points)}]", *(f"{key}={value}" for key, value in varied.items())]
                )
            )
        outcomes[number] = work(arguments.at(points[number]), varied, grid_folder / str(number))
    write_files({_OUTCOME_FILE.format(job): pickle.dumps(outcomes)}, grid_folder)
