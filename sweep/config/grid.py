"""A grid of jobs, and Hydra's multirun, which launches them."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments, with_keys
from sweep.config.grammar import MAX_GRID_POINTS, literal
from sweep.config.keys import CommandKeys
from sweep.config.presets import GROUPS, compose, hydra_session, search_path
from sweep.files import write_text
from sweep.passwords import without_passwords

Point = dict[str, Any]
"""A value for each key that a grid sweeps."""

_QUIET = ("hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null")


def with_experiment_grid(schema: type[CommandKeys], arguments: Arguments) -> Arguments:
    """Add the axes that an experiment sweeps. A key on the command line replaces its axis."""
    if "experiment" in arguments.axes:
        for name in arguments.axes["experiment"]:
            if compose(schema.primary, {"experiment": name}, arguments.config_dirs).grid:
                raise InputError(f"experiment={name} is itself a grid: run it alone")
    if "experiment" not in arguments.values:
        return arguments
    grid = compose(schema.primary, arguments.presets, arguments.config_dirs).grid
    swept = with_keys(schema, replace(arguments, multirun=True), grid.items())
    for key in {*schema.command_line_only} & {*swept.values, *swept.axes}:
        raise InputError(
            f"experiment={arguments.values['experiment']} sets {key}: give that on the command line"
        )
    given = arguments.values | arguments.axes
    axes = {key: values for key, values in swept.axes.items() if key not in given}
    return replace(
        arguments,
        values={key: value for key, value in swept.values.items() if key not in given} | arguments.values,
        axes=axes | arguments.axes,
        multirun=arguments.multirun or bool(axes),
    )


def points_of(arguments: Arguments) -> list[Point]:
    """Return a grid's points, in the order in which Hydra numbers its jobs."""
    if math.prod(map(len, arguments.axes.values())) > MAX_GRID_POINTS:
        raise InputError(f"a grid may have {MAX_GRID_POINTS:,} points: give `search` the knobs as lists")
    for key in ("format", "tracking", "search.storage"):
        if key in arguments.axes:
            raise InputError(f"{key} is the same for a whole grid: give it one value")
    return [dict(zip(arguments.axes, values, strict=True)) for values in product(*arguments.axes.values())]


def launch(primary: str, arguments: Arguments, folder: Path, job: Callable[[int], None]) -> None:
    """Have Hydra's launcher call ``job`` with the number of each point, perhaps in another process."""
    if any("sweeper" in word.partition("=")[0] for word in arguments.hydra_words):
        raise InputError("a grid takes no hydra/sweeper: to sample with Optuna, use the search command")
    words = [*_QUIET, search_path(arguments.config_dirs), "++hydra.sweeper.params=null"]
    words += [f"hydra.sweep.dir={literal(str(folder))}", "hydra.job.chdir=false", *arguments.hydra_words]
    if "experiment" in arguments.values:  # it may choose the launcher
        words.append(f"experiment={literal(arguments.values['experiment'])}")
    for key, values in arguments.axes.items():
        words.append(f"{'' if key in GROUPS else '++'}{key}={','.join(map(literal, values))}")
    with hydra_session():
        # This object's class is private to Hydra. The only public way into a multirun is `@hydra.main`,
        # which takes its words from sys.argv and exits the process on an error.
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        try:
            hydra.multirun(
                primary, lambda _: job(HydraConfig.get().job.num), words, with_log_configuration=False
            )
        except RuntimeError as error:
            if 'Could not detect "srun"' not in str(error):
                raise
            raise InputError(
                "Slurm's srun is not on the PATH: start on a login node, or use hydra/launcher=joblib"
            ) from None
        finally:
            _forget_passwords(folder)


def _forget_passwords(folder: Path) -> None:
    """Hydra saves an experiment's keys, and submitit hands each job its arguments in a pickle."""
    for path in folder.glob(".submitit/**/*.pkl"):
        path.unlink()
    for path in folder.glob("multirun.yaml"):
        write_text(path, without_passwords(path.read_text(encoding="utf-8")))
