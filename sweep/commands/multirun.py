"""``-m``: do a command's work at each point of a grid, and gather what the jobs leave in their folders."""

import pickle
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from sweep.config.arguments import Arguments
from sweep.config.grammar import literal
from sweep.config.grid import launch, points_of
from sweep.files import write_files
from sweep.report.terminal import note

T = TypeVar("T")

_OUTCOME_FILE = ".outcome.pickle"

PointWork = Callable[[Arguments, dict[str, str], Path], T]
"""The work at one point, given its arguments, the swept keys' values and a folder."""


def describe_grid(
    primary: str, arguments: Arguments, first: Mapping[str, object], last: Mapping[str, object]
) -> tuple[str, dict[str, object]]:
    """Return a grid's title, and as its parameters the axes and what its first and last points share."""
    axes = {key: ",".join(map(literal, values)) for key, values in arguments.axes.items()}
    params = {key: value for key, value in first.items() if last.get(key) == value} | axes
    return f"{primary} over {', '.join(axes) or 'one job'}", params


def run_points(primary: str, arguments: Arguments, folder: Path, work: PointWork[T]) -> list[T]:
    """Have Hydra's launcher do the work at each point, in the folders 0, 1, …, and return the outcomes."""
    launch(primary, arguments, folder, partial(_run_point, arguments, work, folder))
    files = [folder / str(number) / _OUTCOME_FILE for number in range(len(points_of(arguments)))]
    outcomes = [pickle.loads(file.read_bytes()) for file in files]
    for file in files:
        file.unlink()
    return outcomes


def _run_point(arguments: Arguments, work: PointWork[T], grid_folder: Path, number: int) -> None:
    points = points_of(arguments)
    varied = {
        key: value if isinstance(value, str) else literal(value) for key, value in points[number].items()
    }
    note(" ".join([f"[{number + 1}/{len(points)}]", *(f"{key}={value}" for key, value in varied.items())]))
    folder = grid_folder / str(number)
    outcome = work(arguments.at(points[number]), varied, folder)
    write_files({_OUTCOME_FILE: pickle.dumps(outcome)}, folder)
