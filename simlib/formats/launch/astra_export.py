"""A layout, or any graph, as all the files that ASTRA-sim reads."""

import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING

from simlib.formats.astra_cluster import network_text, system_text
from simlib.formats.launch.launcher import Export, Target
from simlib.formats.traces.astra_text import Part, TextWorkload, workload_text
from simlib.formats.traces.chakra_groups import GROUPS_FILE, NETWORK_FILE, groups_text
from simlib.formats.traces.chakra_writer import Traces, check_ranks
from simlib.formats.traces.layer_rows import Row
from simlib.graph.nodes import Graph
from simlib.network.astra_setup import network_of, system_of
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec, Job
from simlib.spec.racks import racked_hardware

if TYPE_CHECKING:
    from simlib.step.phases import Phase, Phases

PREFIX = "workload"
TEXT_FILE = "workload.txt"
SYSTEM_FILE = "system.json"
MEMORY_FILE = "remote_memory.json"
LOGICAL_FILE = "logical_dims.json"


class AstraFiles(Mapping[str, str | bytes]):
    """Each file's content by its name. A rank's trace is made only when asked for, since all are large."""

    def __init__(self, graph: Graph, spec: BackendSpec, hardware: Hardware) -> None:
        check_ranks(graph.devices)
        network = network_of(spec, hardware, graph.devices)
        sizes = tuple(dimension.size for dimension in network)
        # The nodes of a graph have their durations already.
        system = replace(system_of(spec, network), roofline_tflops=None, replay_only=False)
        self.traces = Traces(graph, sizes)
        self.rank_of = {f"{PREFIX}.{rank}.et": rank for rank in range(graph.devices)}
        self.texts = {
            SYSTEM_FILE: system_text(system),
            NETWORK_FILE: network_text(network),
            MEMORY_FILE: json.dumps({"memory-type": "NO_MEMORY_EXPANSION"}) + "\n",
            GROUPS_FILE: groups_text(self.traces.groups),
            LOGICAL_FILE: json.dumps({"logical-dims": list(map(str, sizes))}) + "\n",
        }
        if self.traces.groups:
            warnings.warn(
                f"some groups fill only part of a dimension of the {' × '.join(map(str, sizes))} network, "
                f"and are named in {GROUPS_FILE}: ASTRA-sim of March 2026 follows that, but that of "
                "June 2025 gives each rank one group for all its collectives, and so a wrong time",
                stacklevel=1,
            )

    def __getitem__(self, name: str) -> str | bytes:
        return self.texts[name] if name in self.texts else self.traces.file_of(self.rank_of[name])

    def __iter__(self) -> Iterator[str]:
        return iter([*self.texts, *self.rank_of])

    def __len__(self) -> int:
        return len(self.texts) + len(self.rank_of)


def job_files(job: Job) -> AstraFiles:
    """Return one step of a valid layout. Sizes are whole chunks: a remainder costs ASTRA-sim one more."""
    from simlib.step.phases import Phases  # these load numba, which --help and replay do without
    from simlib.step.plan import Plan
    from simlib.step.unroll import HIDING_SWITCHES, unroll, without_overlap

    check_ranks(job.devices)
    splits = system_of(job.backend, network_of(job.backend, racked_hardware(job), job.devices)).splits
    files = AstraFiles(unroll(job, splits), job.backend, racked_hardware(job))
    phases = Phases(Plan(without_overlap(job)))
    files.texts = {TEXT_FILE: workload_text(_text_workload(phases)), **files.texts}
    open_s, predicted_s = phases.plan.step_time_s(), Plan(job).step_time_s()
    if open_s > predicted_s:
        switches = " and ".join(
            f"framework.{name}" for name in HIDING_SWITCHES if getattr(job.framework, name)
        )
        longer = f"their step is {open_s / predicted_s - 1:.1%} longer"
        warnings.warn(
            f"the traces do not overlap the traffic that {switches} would hide: {longer}", stacklevel=1
        )
    return files


def _text_workload(phases: "Phases") -> TextWorkload:
    """Return one micro-batch on one device. A block takes a row for each collective of its busiest pass."""
    rows = []
    for name, passes in phases.by_block():
        forward, input_grad, weight_grad = (_parts(work.phases) for work in passes)
        count = max(map(len, (forward, input_grad, weight_grad)))
        # The backward passes run from the last row to the first.
        backward = ([Part(0)] * (count - len(parts)) + parts[::-1] for parts in (input_grad, weight_grad))
        for index, (first, second, third) in enumerate(zip_longest(forward, *backward, fillvalue=Part(0))):
            rows.append(Row(name + f"_{index}" * (count > 1), (first, second, third)))
    forward_moves, input_moves, weight_moves = (
        any(row.size_bytes(which) for row in rows) for which in range(3)
    )
    splits_model = forward_moves or input_moves
    return TextWorkload(
        "DATA" if not splits_model else "HYBRID_DATA_MODEL" if weight_moves else "MODEL", rows
    )


def _parts(phases: list["Phase"]) -> list[Part]:
    """Cut a pass after each collective. The format has no sends."""
    parts, time_s = [], 0.0
    for _, kernels_s, exchanges in phases:
        time_s += kernels_s
        for collective, group in exchanges:
            if collective.kind != "send_recv":
                parts.append(Part.of(time_s, collective, group.size))
                time_s = 0.0
    if parts:
        return [*parts[:-1], parts[-1]._replace(time_us=parts[-1].time_us + Part.of(time_s).time_us)]
    return [Part.of(time_s)] if time_s else []


TARGET = Target(version="ASTRA-sim ed5b670 and 518bd51", write=lambda job: Export(job_files(job)))
