"""What a reader of traces is told, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from simlib.graph.nodes import Graph
from simlib.spec.job import BackendSpec


@dataclass(frozen=True, kw_only=True)
class Target:
    """The run that a trace is read for."""

    devices: int | None = None
    """None leaves the count to the file."""
    passes: int = 1
    backend: BackendSpec = BackendSpec()  # noqa: RUF009 (it is frozen)
    dimensions: Callable[[int], tuple[int, ...]] = lambda devices: (devices,)
    """From a count of devices to the sizes of their network's dimensions, innermost first."""
    groups: Path | None = None
    """ASTRA-sim's file of communicator groups. None looks beside the trace."""


class Trace(NamedTuple):
    graph: Graph
    files: tuple[Path, ...]
    """Every file that was read."""
    notes: tuple[str, ...] = ()
    """What was assumed or inferred, a sentence each."""


class TraceFormat(NamedTuple):
    name: str
    recognises: Callable[[bytes], bool]
    """Given a file's first bytes, unzipped."""
    read: Callable[[Path, Target], Trace]
