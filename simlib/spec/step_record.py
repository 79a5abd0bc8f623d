"""What the timeline says of one pipeline step. Times and memory are in the units that it was given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Event(NamedTuple):
    stage: int
    letter: str
    """F for forward, B for backward, or I and W for its input-gradient and weight-gradient halves."""
    chunk: int
    microbatch: int
    start: float
    end: float
    memory: float
    """On the stage, once the operation has ended."""


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    end_time: float
    bubbles: dict[str, float]
    """``real``, which is the sum of ``ideal``, ``imbalance``, ``communication`` and ``recomputation``."""
    peak_memory: list[float]
    static_memory: list[float]
    microbatches: int
    shown_microbatches: int
    """A very long step's events are those of a step with this many micro-batches."""
    events: Callable[[], list[Event]]
