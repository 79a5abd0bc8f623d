"""The points of a grid."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

from simlib.spec.errors import InputError
from sweep.config.arguments import Arguments, with_keys
from sweep.config.grammar import MAX_GRID_POINTS
from sweep.config.keys import CommandKeys
from sweep.config.presets import compose

Point = dict[str, Any]
"""A value for each key that a grid sweeps."""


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
