"""Lower bounds on the step time, from cheap and loose to close. They let a search skip most layouts."""

from simlib.floor.layout import largest_cell, mean_floor, stage_floor, work_floor
from simlib.floor.pipelines import PipelineChoice, pipeline_floors_s
from simlib.step.plan import usable_gib

__all__ = [
    "PipelineChoice",
    "largest_cell",
    "mean_floor",
    "pipeline_floors_s",
    "stage_floor",
    "usable_gib",
    "work_floor",
]
