"""What a reader of traces is told, and what it hands back."""

import warnings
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

    def devices_for(self, path: Path, stated: int | None = None) -> int:
        """Return the devices that were asked for, or else those that the file states."""
        if devices := self.devices or stated:
            return devices
        raise InputError(f"{path} does not say how many devices run it: set devices=")


_OPTIONAL_KEYS = ("groups", "world_size", "startup_calls", "step_calls", "running_totals")


class Trace(NamedTuple):
    graph: Graph
    files: tuple[Path, ...]
    """Every file that was read."""
    notes: tuple[str, ...] = ()
    """What was assumed or inferred, a sentence each."""
    log: CommLog | None = None
    """The calls in order, with their logged times, if the file is a log."""


@dataclass(frozen=True)
class TraceFormat:
    """A format is read either as a graph or as a log, whose graph is the chain of its calls."""

    name: str
    recognises: Callable[[bytes], bool]
    """Given a file's first bytes, unzipped and without a byte-order mark."""
    read_graph: Callable[[Path, Target], Trace] | None = None
    read_log: Callable[[Path, Target], CommLog] | None = None
    """It needs no device count."""
    keys: tuple[str, ...] = ()
    """The optional fields of ``Target`` that it reads. Every log takes ``world_size``."""
    amid_output: bool = False
    """It may begin anywhere in a job's output, so ``recognises`` is given the later bytes too."""

    def read(self, path: Path, target: Target) -> Trace:
        taken = (*self.keys, "world_size") if self.read_log else self.keys
        for key in _OPTIONAL_KEYS:
            if key not in taken and getattr(target, key) != getattr(Target, key):
                warnings.warn(f"{key}= has no effect on {self.name}", stacklevel=1)
        if self.read_log:
            return _chain_of(self.read_log(path, target), path, target)
        assert self.read_graph
        return self.read_graph(path, target)


def _chain_of(log: CommLog, path: Path, target: Target) -> Trace:
    """Settle a log's world size and the device count, and return its chain."""
    calls = log.counts()
    if not calls:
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
    for group in {call.group: None for call in calls}:
        if group.logged_size(world_size) > world_size:
            found = f"the group {group.name} has {group.size} ranks, and the whole run {world_size}"
            raise InputError(f"{path}: {found}; set world_size= to the ranks of the logged run")
    log = replace(log, world_size=world_size)
    return Trace(graph_of(log, devices, target.passes), (path,), tuple(notes), log)
