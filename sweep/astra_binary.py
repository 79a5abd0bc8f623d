"""``backend.binary``: hand a whole graph to the user's own build of ASTRA-sim, and read each rank's time."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from simlib.formats.launch.astra_export import (
    LOGICAL_FILE,
    MEMORY_FILE,
    PREFIX,
    SYSTEM_FILE,
    AstraFiles,
    job_files,
)
from simlib.formats.traces.chakra_groups import GROUPS_FILE, NETWORK_FILE
from simlib.formats.traces.trace import Trace
from simlib.graph.nodes import Compute
from simlib.graph.runner import RankTimes
from simlib.spec.errors import InputError
from simlib.spec.hardware import Hardware
from simlib.spec.job import BackendSpec, Job
from simlib.spec.result import Result
from sweep.files import write_csv, write_files

FOLDER, LOG_FILE, RANKS_FILE = "astra-sim", "astra-sim.log", "ranks.csv"
MAX_NAMED = 8
_RESULT = re.compile(rb"sys\[(\d+)\] finished, (\d+) cycles(?:, exposed communication (\d+) cycles)?")


class Finished(NamedTuple):
    """One rank's result line. A cycle is a nanosecond."""

    time_ns: int
    exposed_ns: int | None
    """Old versions print none."""


def timed_by_binary(job: Job, result: Result, folder: Path) -> Result:
    """Return a prediction with the program's step time, if the job names one. Its parts keep their shares."""
    if job.backend.binary is None or not (result.step_time_s and result.tokens_per_s and result.mfu):
        return result
    ranks = run_binary(job_files(job.with_layout(result.parallelism)), job.backend, folder)
    time_s = max(rank.time_ns for rank in ranks) / 1e9
    if not time_s:
        raise InputError(f"{job.backend.binary} gave a step of no time: see {folder / FOLDER / LOG_FILE}")
    ratio = time_s / result.step_time_s
    return replace(
        result,
        step_time_s=time_s,
        tokens_per_s=result.tokens_per_s / ratio,
        mfu=result.mfu / ratio,
        breakdown_s={part: part_s * ratio for part, part_s in result.breakdown_s.items()},
    )


def replayed_by_binary(trace: Trace, spec: BackendSpec, hardware: Hardware, folder: Path) -> list[RankTimes]:
    """Return each rank's time. The program gives none for single nodes."""
    graph = trace.graph
    ranks = run_binary(AstraFiles(graph, spec, hardware), spec, folder)
    times = []
    for members, nodes in graph.programs:
        for rank in members:
            time_ns, exposed_ns = ranks[rank]
            if exposed_ns is None:
                works = (node.work for node in nodes for _ in range(node.repeats))
                busy_ns = sum(
                    work.duration_ns for work in works if isinstance(work, Compute) and not work.on_cpu
                )
                exposed_ns = time_ns - round(busy_ns)
            times.append(
                RankTimes(
                    [rank], nodes, [], time_ns, {"compute": time_ns - exposed_ns, "exposed": exposed_ns}
                )
            )
    return sorted(times, key=lambda each: each.ranks[0])


def run_binary(files: AstraFiles, spec: BackendSpec, run_folder: Path) -> list[Finished]:
    """Run the program in a folder of the run, which keeps its input, its log and each rank's time."""
    folder = (run_folder / FOLDER).absolute()
    command, working_folder = _command(spec, folder, bool(files.traces.groups))
    write_files(files, folder)
    log = folder / LOG_FILE
    _run(command, working_folder, log, spec.timeout_s)
    with log.open("rb") as lines:
        found = (match for line in lines for match in _RESULT.finditer(line))
        finished = {
            int(match[1]): Finished(int(match[2]), int(match[3]) if match[3] else None) for match in found
        }
    ranks = range(files.traces.graph.devices)
    if missing := [rank for rank in ranks if rank not in finished]:
        named = ", ".join(map(str, missing[:MAX_NAMED])) + ", …" * (len(missing) > MAX_NAMED)
        raise InputError(
            f"{command[0]} gave no result for {len(missing)} of {len(ranks)} ranks ({named}), "
            f"which is how ASTRA-sim ends in a deadlock: see {log}"
        )
    write_csv(folder / RANKS_FILE, [{"rank": rank, **finished[rank]._asdict()} for rank in ranks])
    return [finished[rank] for rank in ranks]


def _command(spec: BackendSpec, folder: Path, has_groups: bool) -> tuple[list[str], Path]:
    """Return the command and where to run it. ns-3's configuration has paths from the program's folder."""
    assert spec.binary
    program = spec.binary.absolute()
    if not (program.is_file() and os.access(program, os.X_OK)):
        raise InputError(f"backend.binary={spec.binary} is not a program: name the ASTRA-sim that you built")
    if spec.ns3_config and not spec.ns3_config.is_file():
        raise InputError(f"backend.ns3_config={spec.ns3_config} is not a file: name ns-3's config.txt")
    inputs = folder if spec.ns3_config else Path()
    options = {
        "workload": inputs / PREFIX,
        "system": inputs / SYSTEM_FILE,
        "network": spec.ns3_config.absolute() if spec.ns3_config else inputs / NETWORK_FILE,
        "remote-memory": inputs / MEMORY_FILE,
    }
    if spec.ns3_config:
        options["logical-topology"] = inputs / LOGICAL_FILE
    if has_groups:
        if "empty" in str(inputs):
            raise InputError(
                f"ASTRA-sim reads no groups from {inputs}, as 'empty' is in it: choose another output_dir"
            )
        options["comm-group"] = inputs / GROUPS_FILE
    command = [str(program), *(f"--{name}-configuration={path}" for name, path in options.items())]
    return command, program.parent if spec.ns3_config else folder


def _run(command: list[str], working_folder: Path, log: Path, timeout_s: float) -> None:
    """Run the program in a process group of its own, so that a wrapper script's children end with it."""
    with log.open("wb") as output:
        output.write(os.fsencode(f"# in {working_folder}: {shlex.join(command)}\n"))
        output.flush()
        process = subprocess.Popen(
            command,
            cwd=working_folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    try:
        status = process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"{command[0]} had not finished after backend.timeout_s={timeout_s:g}: raise that, or see {log}"
        ) from None
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status:
        how = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"failed with status {status}"
        raise InputError(f"{command[0]} {how}: see {log}")
