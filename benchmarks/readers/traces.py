"""The readers of logs, traces and workloads."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.log_reading import write_log
from benchmarks.readers.case import Case, gzipped
from benchmarks.readers.writers import Write, bomb, save
from simlib.formats.astra_cluster import read_network, read_system
from simlib.formats.traces.aicb_writer import HEADER
from simlib.formats.traces.chakra_records import NodeType, attribute_bytes, file_bytes, node_bytes
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target

CALL = "comm op: all_reduce | time (ms): 0.25 | msg size: {}.0 B\n"
SUMMARY_HEAD = "Comm. Op  Message Size  Count  Total Latency(ms)\nall_reduce\n"
SUMMARY_ROW = "    {}.0 KB  10  12.00  1.20  223.70  195.73\n"
AICB_ROW = "CommType.all_reduce,CommGroup.dp_group,8,{},backward,None,None,,1.25,3.5,6.1,{}\n"
AICB_STEP_END = "CommType.epoch_end,None,None,0,,None,None,,900,None,None,1\n"
LAYER = "layer -1 100 ALLGATHER 262144 110 ALLREDUCE 524288 120 ALLREDUCE 1048576 0\n"
ASTRA, SIMAI = "HYBRID_DATA_MODEL", "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 all_gpus: 16"
KERNEL = {"Collective name": "allreduce", "In msg nelems": 9, "Out msg nelems": 9, "dtype": "Float"}
NETWORK = "topology: [Ring]\nnpus_count: [{}]\nbandwidth: [50]\nlatency: [500]\n"
SYSTEM = '{{"preferred-dataset-splits": {}, "collective-optimization": "baseline"}}'


def read(path: Path, devices: int | None = 16) -> object:
    return format_of(path).read(path, Target(devices=devices))


def text(make: Callable[[], str]) -> Write:
    return lambda folder: save(folder / "file", make())


def huge(head: str, size_bytes: int) -> Write:
    """The file is sparse, so it takes no room."""

    def write(folder: Path) -> Path:
        os.truncate(save(folder / "file", head), size_bytes)
        return folder / "file"

    return write


def verbose(folder: Path, times: int) -> Path:
    write_log(folder / "file", 100_000 * times)
    return folder / "file"


def changing_sizes(steps: int) -> str:
    """No step is like another, as where tokens are routed to experts."""
    calls = (CALL.format(size) + "time (ms) | fwd: 1.00\n" * (size % 2) for size in range(2 * steps))
    return "".join(calls)


def summary(rows: int) -> str:
    return SUMMARY_HEAD + "".join(map(SUMMARY_ROW.format, range(rows)))


def aicb(steps: int) -> str:
    return f"{HEADER}\n" + ("".join(AICB_ROW.format(size, 1) for size in range(999)) + AICB_STEP_END) * steps


def layers(first_line: str, rows: int) -> str:
    return f"{first_line}\n{rows}\n{LAYER * rows}"


def profile(events: int) -> str:
    """One event in a hundred is a collective."""
    other = {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 1.5e12, "dur": 12.5}
    others = json.dumps(other | {"args": {"External id": 7, "Input Dims": [[4096, 8192]] * 2}}) + ",\n"
    kernel = other | {"cat": "kernel", "name": "ncclDevKernel", "args": KERNEL}
    body = ",\n".join([others * 99 + json.dumps(kernel)] * (events // 100))
    return f'{{"distributedInfo": {{"world_size": 16}}, "traceEvents": [{body}]}}'


def chakra(folder: Path, ranks: int, nodes: int) -> Path:
    """Every tenth node is a collective of all ranks, by the name of a group."""
    joins = node_bytes(type=NodeType.COMM_COLL) + attribute_bytes(comm_type=0, comm_size=2**20, pg_name="1")
    computes = node_bytes(type=NodeType.COMP, duration_micros=100)
    content = file_bytes(
        node_bytes(id=at, name=f"node {at}", data_deps=range(at)[-1:]) + (computes if at % 10 else joins)
        for at in range(nodes)
    )
    for rank in range(ranks):
        (folder / f"w.{rank}.et").write_bytes(content)
    (folder / "comm_groups.json").write_text(json.dumps({"1": list(range(ranks))}))
    return folder / "w.0.et"


def empty_records(folder: Path) -> Path:
    return gzipped(folder / "w.0.et", file_bytes([]), b"\0", 2**24)


def recomputing(rows: int) -> str:
    """Every row runs the forward pass again from the first."""
    return layers(f"{SIMAI} checkpoint_initiates: {rows} {' '.join(map(str, range(rows)))}", rows)


CASES = [
    Case(
        "DeepSpeed log",
        "100,000 lines",
        verbose,
        read,
        (
            bomb("file", "", "\n"),
            bomb("file", "", "step 1 loss 2.0\n"),
            bomb("file", "", CALL.format(1)),
            text(lambda: "step 1 loss 2.0\n" * 2**25),
            huge(CALL.format(1), 2**34 + 1),
            huge(CALL.format(1), 2**30),
        ),
    ),
    Case(
        "DeepSpeed log, no two steps alike",
        "5,000 steps",
        lambda folder, times: save(folder / "file", changing_sizes(5000 * times)),
        read,
        (text(partial(changing_sizes, 2**17)),),
    ),
    Case(
        "DeepSpeed summary",
        "1,000 rows",
        lambda folder, times: save(folder / "file", summary(1000 * times)),
        read,
        (text(partial(summary, 2**18)), bomb("file", SUMMARY_HEAD, "x\n")),
    ),
    Case(
        "AICB CSV",
        "10,000 rows",
        lambda folder, times: save(folder / "file", aicb(10 * times)),
        read,
        (
            text(lambda: f"{HEADER}\n" + AICB_ROW.format(8, 2**24) * 2),
            text(lambda: f"{HEADER}\n" + "x\n" * 2**24),
            text(lambda: f"{HEADER}\n" + ("x," * 999 + "\n") * 2**14),
            huge(HEADER, 2**26 + 1),
        ),
    ),
    Case(
        "AICB CSV, with counts",
        "a row that counts 1,600,000 calls",
        lambda folder, times: save(folder / "file", f"{HEADER}\n{AICB_ROW.format(8, 1_600_000 * times)}"),
        read,
        (),
    ),
    Case(
        "PyTorch profile",
        "100,000 events",
        lambda folder, times: save(folder / "file", profile(100_000 * times)),
        read,
        (
            huge('{"traceEvents": [', 2**30 + 1),
            bomb("file", '{"traceEvents": [', "[],"),
            text(lambda: '{"traceEvents": ' + "[" * 2**20),
        ),
    ),
    Case(
        "Chakra traces",
        "8 ranks of 10,000 nodes",
        lambda folder, times: chakra(folder, 8, 10_000 * times),
        partial(read, devices=None),
        (empty_records, bomb("w.0.et", "\x07\n\x051.0.0", "\0")),
    ),
    Case(
        "Chakra traces, many ranks",
        "1,024 ranks of 20 nodes",
        lambda folder, times: chakra(folder, 1024 * times, 20),
        partial(read, devices=None),
        (),
    ),
    Case(
        "ASTRA-sim text",
        "1,000 layers",
        lambda folder, times: save(folder / "file", layers(ASTRA, 1000 * times)),
        read,
        (
            text(partial(layers, ASTRA, 2**18)),
            bomb("file", layers(ASTRA, 1), "\n"),
            text(lambda: "w" * 2**16),
        ),
    ),
    Case(
        "SimAI text",
        "2,000 layers",
        lambda folder, times: save(folder / "file", layers(SIMAI, 2000 * times)),
        read,
        (text(partial(layers, SIMAI, 2**18)), text(partial(recomputing, 2000))),
    ),
    Case(
        "ASTRA-sim network.yml",
        "4 keys and 10 unknown ones",
        lambda folder, times: save(
            folder / "file", NETWORK.format(8) + "".join(f"k{n}: 1\n" for n in range(10 * times))
        ),
        read_network,
        (
            text(lambda: NETWORK.format(2**30)),
            text(lambda: "a: [" + "1," * 2**18 + "]"),
            text(
                lambda: "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99))
            ),
        ),
    ),
    Case(
        "ASTRA-sim system.json",
        "400 bytes",
        lambda folder, times: save(folder / "file", SYSTEM.format(4).ljust(400 * times)),
        read_system,
        (text(lambda: SYSTEM.format(2**30)), bomb("file", "{", " ")),
    ),
]
