"""A damaged file gives a time or a clear error, from its reader through to the run of its graph."""

import gzip
import json
import shutil
from functools import partial
from math import isfinite, prod
from pathlib import Path

import pytest

from simlib.formats.astra_cluster import read_network, read_system
from simlib.formats.table import read_table
from simlib.formats.traces.aicb_writer import HEADER, write_workload
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.graph.runner import run_graph
from simlib.network import backend_for, dimensions_of
from simlib.spec.job import BackendSpec
from tests.fuzzing import fuzz
from tests.jobs import preset

ROOT = Path(__file__).parents[4]
CHAKRA = ROOT / "tests/cases/chakra"
LOG = "".join((ROOT / "examples/replay/zero2.log").read_text().splitlines(keepends=True)[1:20])
ROWS = "3\n" + "fc -1 100 ALLTOALL 4096 110 ALLGATHER 512 120 ALLREDUCE 1024 0\n" * 3
SUMMARY = """\
Comm. Op   Message Size  Count  Total Latency(ms)  Avg Latency(ms)  tput_avg (Gbps)  busbw_avg (Gbps)
all_gather | [Caller Func: f]
           16.0 MB       10     12.00              1.00             223.70           195.73
barrier
           0B            1      0.10               0.10             0.00             0.00
Comm. Op   Message Size  Count  Total comm lat(ms) Total straggler(ms)
all_gather
           16.0 MB       10     7.00               2.00             1.00             0.20
"""
AICB = f"""{HEADER}
CommType.broadcast,CommGroup.dp_group,4,100,x,None,0,,2.5,None,None,1
CommType.epoch_end,None,None,0,,None,None,,9,None,None,1
CommType.computation,CommGroup.all,None,((2, 3), (3, 4)),x,None,None,,5,None,None,1
CommType.all_gather,CommGroup.ep_dp_group,2,4.0 KB,x,None,None,,1,None,None,2
CommType.all_reduce,CommGroup.tp_group,2,64,x,None,None,,1,None,None,1
CommType.all_to_all,CommGroup.ep_group,2,128,x,None,None,overlap,1,None,None,1
CommType.isend,CommGroup.pp_group,2,128,x,None,None,send_next,1,None,None,1
CommType.epoch_end,None,None,0,,None,None,,20,None,None,3
"""


def profile(*events):
    keys = ("cat", "name", "ts", "dur", "args")
    events = [{"ph": "X"} | dict(zip(keys, each, strict=True)) for each in events]
    return json.dumps({"distributedInfo": {"world_size": 8}, "traceEvents": events}).replace(', "', ',\n"')


LABELS = {"Collective name": "allgather", "In msg nelems": 10, "Out msg nelems": 40, "dtype": "Half"}
LABELS |= {"Group size": 4, "Process Group Ranks": "[1, 3, 5, 7]", "External id": 1}
TEXTS = {
    "deepspeed": LOG,
    "deepspeed_summary": SUMMARY,
    "aicb": AICB,
    "astra": f"HYBRID_DLRM 1\n{ROWS}",
    "simai": "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 pp: 2 ga: 2 all_gpus: 16 checkpoints: 1 0 "
    f"checkpoint_initiates: 1 2 pp_comm: 512\n{ROWS.replace('TOALL', 'TOALL_EP')}",
    "kineto": profile(("cpu", "ProfilerStep#1", 0, 99, {}), ("kernel", "ncclDevKernel", 9, 50, LABELS)),
    "older kineto": profile(
        ("cpu_op", "c10d::_allgather_base_", 0, 9, {"Input Dims": [[40], [2, 5]]}),
        ("cpu", "nccl:_all_gather_base", 1, 5, {"Input Dims": [[2, 5]], "Input type": ["float"]}),
        ("kernel", "ncclKernel_AllGather", 20, 70, {}),
    ),
}


def replay(path, devices=None, spec=BackendSpec()):  # noqa: B008 (it is frozen)
    hardware = preset().hardware
    target = Target(devices=devices, backend=spec, dimensions=partial(dimensions_of, spec, hardware))
    trace = format_of(path).read(path, target)
    for rank in run_graph(trace.graph, backend_for(spec, hardware, trace.graph.devices)):
        assert isfinite(rank.end_ns)
        assert rank.end_ns >= 0
    if trace.log:
        write_workload(path.with_name("out.csv"), trace.log, trace.graph.devices)


@pytest.mark.parametrize("name", TEXTS)
def test_a_damaged_text(tmp_path, name):
    (tmp_path / "trace").write_text(TEXTS[name])
    fuzz(tmp_path / "trace", partial(replay, devices=32 if name in ("astra", "deepspeed") else None))


def test_damaged_gzip(tmp_path):
    (tmp_path / "trace").write_bytes(gzip.compress(SUMMARY.encode(), mtime=0))
    fuzz(tmp_path / "trace", replay)


@pytest.mark.parametrize(
    ("case", "name"), [("dims", "w.1.et"), ("groups", "w.0.et"), ("groups", "comm_groups.json")]
)
def test_a_damaged_chakra_set(tmp_path, case, name):
    folder = shutil.copytree(CHAKRA / f"{case}_p2p_4npu", tmp_path / "copy")
    fuzz(folder / name, lambda _: replay(folder / "w.2.et"))


@pytest.mark.parametrize("name", ["system.json", "network.yml"])
def test_a_damaged_cluster(tmp_path, name):
    def read(_):
        system, network = read_system(folder / "system.json"), read_network(folder / "network.yml")
        spec = BackendSpec(name="astra", system=system, network=network)
        replay(folder / "workload.txt", prod(each.size for each in network), spec)

    folder = shutil.copytree(CHAKRA / "text_hybrid_4npu", tmp_path / "copy")
    fuzz(folder / name, read)


def test_a_damaged_table(tmp_path):
    def read(path):
        table = read_table(path, comment="#")
        for line, cells in table.records_below(min(1, len(table.rows) - 1)):
            table.number(cells.get("time_s", ""), line, "time_s")

    (tmp_path / "table").write_text('Runs\n# made up\n;name;Time (s)\n;"a;b";1,5\n;c;1.234,125\n')
    fuzz(tmp_path / "table", read)
