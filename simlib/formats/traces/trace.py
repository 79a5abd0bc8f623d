"""What a reader of traces is told, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from simlib.graph.chain import graph_of
from simlib.graph.log import CommLog
from simlib.graph.nodes import Graph
from simlib.spec.errors import InputError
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
    world_size: int | None = None
    """The ranks of the logged run, in place of what the log states or implies."""
    startup_calls: int | None = None
    step_calls: int | None = None
    """With ``startup_calls``, the boundaries of a verbose log, in place of the inferred ones."""
    running_totals: bool = False
    """A verbose log's times are running totals for each name."""


class Trace(NamedTuple):
    graph: Graph
    files: tuple[Path, ...]
    """Every file that was read."""
    notes: tuple[str, ...] = ()
    """What was assumed or inferred, a sentence each."""
    log: CommLog | None = None
    """The calls in order, with their logged times, if the file is a log."""


class TraceFormat(NamedTuple):
    name: str
    recognises: Callable[[bytes], bool]
    """Given a file's first bytes, unzipped."""
    read: Callable[[Path, Target], Trace]
    read_log: Callable[[Path, Target], CommLog] | None = None
    """Of a format that holds a log. It needs no device count."""

    @classmethod
    def of_logs(
        cls, name: str, recognises: Callable[[bytes], bool], read_log: Callable[[Path, Target], CommLog]
    ) -> "TraceFormat":
        """Return a format whose graph is the chain of its calls."""
        return cls(name, recognises, lambda path, to: trace_of(read_log(path, to), path, to), read_log)


def trace_of(log: CommLog, path: Path, target: Target) -> Trace:
    """Settle a log's world size and the device count, and return its chain."""
    if not log.counts():
        raise InputError(f"{path} holds no communication: record a run on two devices or more")
    world_size = target.world_size or log.world_size or target.devices
    if world_size is None:
        raise InputError(f"{path} does not say how many devices ran it: set world_size= or devices=")
    devices, notes = target.devices or world_size, list(log.notes)
    if not (target.world_size or log.world_size):
        notes.append(f"The world size is not in the log, and is taken as {devices}; world_size= sets it.")
    if devices != world_size:
        notes.append(
            f"The log of {world_size} ranks runs on {devices}: whole buffers and computation keep their size,"
            " and shards are rescaled."
        )
    log = replace(log, world_size=world_size)
    return Trace(graph_of(log, devices, target.passes), (path,), tuple(notes), log)
