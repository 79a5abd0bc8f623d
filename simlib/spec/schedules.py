"""The pipeline schedules by name, and the pipelines that each can run."""

from typing import NamedTuple


class ScheduleSpec(NamedTuple):
    module: str
    """The file in ``simlib.pipeline.schedules`` that gives its order."""
    chunks: int | None = 1
    """The chunks on each stage; None for two or more."""
    least_rounds: int = 0
    """It needs this many micro-batches for each stage."""
    two_way: bool = False
    """It feeds a copy of the model from each end, so stages and micro-batches come in pairs."""
    whole_rounds: bool = False
    """It deadlocks unless the stages divide the micro-batches."""


SCHEDULES = {
    "1f1b": ScheduleSpec("one_f_one_b"),
    "interleaved": ScheduleSpec("interleaved", chunks=None),
    "interleaved_low_memory": ScheduleSpec("low_memory", chunks=None, whole_rounds=True),
    "gpipe": ScheduleSpec("gpipe"),
    "zb_h1": ScheduleSpec("zb_h1"),
    "zb_v": ScheduleSpec("zb_v", chunks=2),
    "dualpipe": ScheduleSpec("dualpipe", least_rounds=2, two_way=True),
    "dualpipe_v": ScheduleSpec("dualpipe_v", chunks=2, least_rounds=2),
}
