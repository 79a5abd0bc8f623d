"""Floors: lower bounds on the step time, from cheap and loose to close. They let a search skip most layouts.

They only add up the blocks' records, so they hold for any layer and any technique.
"""

from simlib.floor.layout import (
    Floor,
    loaded_floor,
    mean_floor,
    most_layers,
    recomputing_only_slows,
    stage_floor,
    work_floor,
    work_in_parts,
)
from simlib.floor.pipelines import pipeline_floors_s
from simlib.step.plan import usable_gib

__all__ = [
    "Floor",
    "loaded_floor",
    "mean_floor",
    "most_layers",
    "pipeline_floors_s",
    "recomputing_only_slows",
    "stage_floor",
    "usable_gib",
    "work_floor",
    "work_in_parts",
]
