"""NCCL's own log under ``NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=COLL``: a line for each call, with no times.

The calls are those of the process that logs first. A size is count × type, which is one rank's piece in an
all-gather or a reduce-scatter. The world size is the largest communicator or the number of processes. Smaller
groups are taken to be consecutive ranks that do not grow, so a data-parallel group across nodes is predicted
too fast. A send to and a receive from every rank of a group make one all-to-all.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simlib.formats.limits import PROFILE_BYTES
from simlib.formats.lines import read_lines
from simlib.formats.traces.deepspeed import without_colours
from simlib.formats.traces.trace import Target, TraceFormat
from simlib.graph.boundaries import JUDGED_CALLS, Batch, Stepper
from simlib.graph.log import CallKind, CommLog, LoggedCall, LoggedGroup
from simlib.graph.recorder import Recorder
from simlib.spec.errors import InputError
from simlib.spec.job import MAX_DEVICES

_MARK = re.compile(r"NCCL\sINFO\s\w{1,40}:\sopCount\s")
_CALL = re.compile(
    r"(?<![\w.-])([\w.-]{1,255}+:\d{1,9}):\d{1,9} \[(\d{1,4})\] NCCL INFO (\w{1,40}): opCount \w+ "
    r"sendbuff \S+ recvbuff \S+ (?:acc \S+ )?count (\d{1,15}) datatype (\d{1,3}) op \d+ root (-?\d{1,9}) "
    r"comm (\S+) \[nranks=(\d{1,9})\]"
)
_ELEMENT_BYTES = (1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1)
"""By ``ncclDataType_t``: six integer types, fp16, fp32, fp64, bf16 and two fp8 types."""
NCCL_CALLS: dict[str, CallKind] = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "send": "send",
    "recv": "recv",
}
"""The kind of each of NCCL's functions, by its name in lower case."""
_COUNTED_FOR_EACH_RANK = ("all_gather", "reduce_scatter", "all_to_all", "gather", "scatter")
_SEND_RECV = "SendRecv"
"""The name given to an all-to-all that is made of a send and a receive for each rank."""


class _Call(NamedTuple):
    process: str
    op: str
    size_bytes: int
    peer: int
    communicator: str
    ranks: int


def read_log(path: Path, target: Target) -> CommLog:
    """Return the calls of the process that logs first. A first pass finds how many ranks there are."""
    first, least_ranks = _survey(path)
    world_size = target.world_size or least_ranks
    own = (call for _, call in _calls(path) if call and call.process == first and call.ranks > 1)
    recorder = Recorder(path)
    stepper = Stepper(recorder, target.startup_calls, target.step_calls)
    numbers = (recorder.number(_logged(call, world_size)) for call in _with_all_to_alls(own))
    while batch := list(islice(numbers, JUDGED_CALLS)):
        stepper.add(Batch(np.array(batch), np.full(len(batch), np.nan), np.zeros(len(batch)), []))
    notes = (
        f"The calls are those of {first}. They have no times, so no computation lies between them.",
        "The log names no group's members, so a group is taken to be consecutive ranks.",
        *stepper.finish(),
    )
    if not target.world_size:
        notes += (f"The world size, {world_size}, is the least that the log allows; world_size= sets it.",)
    return recorder.finish(world_size, notes)


def _calls(path: Path) -> Iterator[tuple[int, _Call | None]]:
    """Yield each call with its line, or None for one that is garbled. Ranks' lines may run together."""
    for number, printed in read_lines(path, PROFILE_BYTES):
        if "opCount" not in printed:
            continue
        line = " ".join(without_colours(printed).split())
        found = _CALL.findall(line)
        for process, device, op, count, datatype, peer, communicator, ranks in found:
            if int(datatype) >= len(_ELEMENT_BYTES) or not 1 <= int(ranks) <= MAX_DEVICES:
                raise InputError(
                    f"{path}, line {number}: datatype is {datatype} and nranks is {ranks}; "
                    f"give a datatype below {len(_ELEMENT_BYTES)}, and 1 to {MAX_DEVICES:,} ranks"
                )
            size_bytes = int(count) * _ELEMENT_BYTES[int(datatype)]
            yield number, _Call(f"{process} [{device}]", op, size_bytes, int(peer), communicator, int(ranks))
        if len(found) < len(_MARK.findall(line)):
            yield number, None


def _survey(path: Path) -> tuple[str, int]:
    """Return the first process, and the larger of the count of processes and the largest communicator."""
    processes: dict[str, None] = {}
    ranks = garbled = first_garbled = 0
    for number, call in _calls(path):
        if call is None:
            garbled, first_garbled = garbled + 1, first_garbled or number
            continue
        processes[call.process], ranks = None, max(ranks, call.ranks)
        if len(processes) > MAX_DEVICES:
            raise InputError(f"{path} has calls of over {MAX_DEVICES:,} processes: give one rank's log")
    if not processes:
        where = f"{path}, line {first_garbled}" if garbled else str(path)
        raise InputError(
            f"{where}: no whole call, from HOST:PID:TID to [nranks=N], is found; "
            "give the output of a run with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=COLL"
        )
    if garbled:
        where = f"{path}, line {first_garbled}" + f" and {garbled - 1} more" * (garbled > 1)
        warnings.warn(f"{where}: a call is cut off or garbled, and is left out", stacklevel=1)
    return next(iter(processes)), max(ranks, len(processes))


def _with_all_to_alls(calls: Iterable[_Call]) -> Iterator[_Call]:
    """Join a send to and a receive from every rank, its own included, which is PyTorch's all-to-all."""
    for (_, is_p2p), run in groupby(calls, lambda call: (call.communicator, call.op in ("Send", "Recv"))):
        if not is_p2p:
            yield from run
            continue
        held: dict[tuple[str, int], _Call] = {}
        for call in run:
            if (call.op, call.peer) in held or len(held) > 2 * MAX_DEVICES:
                yield from held.values()
                held = {}
            held[call.op, call.peer] = call
            if len(held) == 2 * call.ranks:
                sent_bytes = sum(each.size_bytes for each in held.values() if each.op == "Send")
                yield call._replace(op=_SEND_RECV, size_bytes=sent_bytes)
                held = {}
        yield from held.values()


def _logged(call: _Call, world_size: int) -> LoggedCall:
    kind: CallKind | None = "all_to_all" if call.op == _SEND_RECV else NCCL_CALLS.get(call.op.lower())
    group = LoggedGroup(size=call.ranks)
    if call.ranks != world_size:
        group = LoggedGroup(f"of {call.ranks} ranks", call.ranks, grows=False)
    is_shard = kind in _COUNTED_FOR_EACH_RANK and call.op != _SEND_RECV
    return LoggedCall(call.op, call.size_bytes, kind, group, is_shard)


FORMAT = TraceFormat(
    "NCCL's debug log",
    lambda head: bool(_MARK.search(without_colours(head.decode(errors="replace")))),
    read_log=read_log,
    keys=("startup_calls", "step_calls"),
    amid_output=True,
)
