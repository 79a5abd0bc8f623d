"""The pipeline schedules by name, and the pipelines that each can run."""

from typing import NamedTuple


class ScheduleSpec(NamedTuple):
    module: str
    """The file in ``simlib.pipeline.schedules`` that gives its order."""
    chunks: int | None = 1
    """The chunks on each stage; None for two or more."""


SCHEDULES = {
    "1f1b": ScheduleSpec("one_f_one_b"),
    "interleaved": ScheduleSpec("interleaved", chunks=None),
}
