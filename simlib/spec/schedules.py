"""The pipeline schedules by name, and the pipelines that each can run."""

from typing import NamedTuple


class ScheduleSpec(NamedTuple):
    reference: str
    """Its subclass of ``Schedule``, as "module:Class". The module is imported on first use."""
    chunks: int | None = 1
    """The chunks on each stage; None for two or more."""
    least_rounds: int = 0
    """It needs this many micro-batches for each stage."""
    two_way: bool = False
    """It feeds a copy of the model from each end, so stages and micro-batches come in pairs."""
    whole_rounds: bool = False
    """It deadlocks unless the stages divide the micro-batches."""


SCHEDULES = {
    "1f1b": ScheduleSpec("simlib.pipeline.schedules.one_f_one_b:OneFOneB"),
    "interleaved": ScheduleSpec("simlib.pipeline.schedules.interleaved:Interleaved", chunks=None),
    "interleaved_low_memory": ScheduleSpec(
        "simlib.pipeline.schedules.low_memory:InterleavedLowMemory", chunks=None, whole_rounds=True
    ),
    "gpipe": ScheduleSpec("simlib.pipeline.schedules.gpipe:GPipe"),
    "zb_h1": ScheduleSpec("simlib.pipeline.schedules.zb_h1:ZeroBubbleH1"),
    "zb_v": ScheduleSpec("simlib.pipeline.schedules.zb_v:ZeroBubbleV", chunks=2),
    "dualpipe": ScheduleSpec("simlib.pipeline.schedules.dualpipe:DualPipe", least_rounds=2, two_way=True),
    "dualpipe_v": ScheduleSpec("simlib.pipeline.schedules.dualpipe_v:DualPipeV", chunks=2, least_rounds=2),
}
