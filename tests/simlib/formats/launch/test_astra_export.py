import json
from collections import Counter
from functools import partial

import pytest

from simlib import InputError, Parallelism, simulate
from simlib.formats.astra_cluster import read_network, read_system
from simlib.formats.launch.astra_export import AstraFiles, job_files
from simlib.formats.traces.astra_text import read_workload
from simlib.formats.traces.chakra import read_trace
from simlib.formats.traces.chakra_records import CommType, NodeType, attributes_of, read_nodes
from simlib.formats.traces.trace import Target
from simlib.graph.nodes import Compute, Graph, Join, Node
from simlib.graph.runner import run_graph
from simlib.network import backend_for, dimensions_of
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, Group
from simlib.workloads.gemms import GemmList
from tests.jobs import changed, job_of

pytestmark = pytest.mark.filterwarnings("ignore:some groups fill only part")

OVERLAPS = ("tp_overlap", "dp_overlap", "zero_prefetch", "ep_overlap", "p2p_overlap")
M, N, K = 16384, 8192, 4096


def small(model="llama3_8b", devices=8, batch=4, layers=4, changes=None, **knobs):
    """Return a job with no overlap, on nodes of four and a network slow enough to matter."""
    job = job_of(
        "llama3_8b" if model == "gemms" else model,
        devices=devices,
        batch=batch,
        hardware__devices_per_node=4,
        hardware__inter_node_gbit_per_device=50.0,
        **{f"framework__{name}": False for name in OVERLAPS},
    )
    gemms = GemmList(name="gemms", shapes=((M, N, K), (M, K, N)))
    job = changed(job, model=gemms) if model == "gemms" else changed(job, model__layers=layers)
    return changed(job, **changes or {}).with_layout(Parallelism.filled(**knobs))


def written(files, folder):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def replayed_s(folder, job):
    target = Target(backend=job.backend, dimensions=partial(dimensions_of, job.backend, job.hardware))
    graph = read_trace(folder / "workload.0.et", target).graph
    return (
        max(each.end_ns for each in run_graph(graph, backend_for(job.backend, job.hardware, job.devices)))
        / 1e9
    )


SENDS_OVERLAP = {"framework__p2p_overlap": True}
JOBS = {
    "tp pp zero1": lambda: small(kp2=2, pp=2, zero=1, recompute="selective"),
    "ring cp zero3": lambda: small(
        kp1=4, kp2=2, batch=1, layers=2, zero=3, recompute="full", recompute_layers=1
    ),
    "ulysses zero2": lambda: small(kp1=2, cp_algo="ulysses", layers=2, zero=2),
    "interleaved tied": lambda: small(
        pp=4, vpp=2, batch=8, layers=8, changes={"model__tied_embeddings": True}
    ),
    "zero bubble": lambda: small(pp=4, schedule="zb_h1", batch=8, changes=SENDS_OVERLAP),
    "dualpipe": lambda: small(pp=4, devices=4, schedule="dualpipe", batch=8, changes=SENDS_OVERLAP),
    "moe": lambda: small(
        "mixtral_8x7b", layers=2, pp=2, kp2=2, ep=2, etp=2, zero=1, changes={"routing__skew": 0.5}
    ),
    "gemms RC": lambda: small("gemms", kp1=2, kp2=4),
    "gemms CR": lambda: small("gemms", split="CR", kp1=2, kp2=2),
}


@pytest.mark.parametrize("backend", ["analytical", "astra"])
@pytest.mark.parametrize("name", JOBS)
def test_a_replay_of_the_export_is_within_five_percent_of_simulate(name, backend, tmp_path):
    job = changed(JOBS[name](), backend=BackendSpec(name=backend))
    result = simulate(job)
    assert result.status != "invalid", result.reason
    assert replayed_s(written(job_files(job), tmp_path), job) == pytest.approx(result.step_time_s, rel=0.05)


def test_the_traces_hold_the_traffic_so_a_faster_network_shortens_their_replay(tmp_path):
    job = small("gemms", kp2=8)
    folder = written(job_files(job), tmp_path)
    faster = changed(job, hardware__inter_node_gbit_per_device=800.0)
    assert replayed_s(folder, faster) < 0.5 * replayed_s(folder, job)


@pytest.mark.parametrize("name", ["ring cp zero3", "interleaved tied", "moe"])
def test_the_traces_keep_the_rules_of_both_versions(name, tmp_path):
    job = JOBS[name]()
    folder = written(job_files(job), tmp_path)
    groups, sizes = json.loads((folder / "comm_groups.json").read_text()), [4, 2]
    assert [dimension.size for dimension in read_network(folder / "network.yml")] == sizes
    assert json.loads((folder / "logical_dims.json").read_text()) == {"logical-dims": ["4", "2"]}
    splits, stage_devices = read_system(folder / "system.json").splits, job.devices // job.parallelism.pp
    messages, orders = {NodeType.COMM_SEND: Counter(), NodeType.COMM_RECV: Counter()}, {}
    for rank in range(job.devices):
        path, seen, order = folder / f"workload.{rank}.et", set(), []
        assert path.read_bytes().startswith(b"\x07\x0a\x051.0.0")
        for _, node in read_nodes(path, lambda node: node, {}):
            assert node.id not in seen and not node.ctrl_deps
            assert seen.issuperset(node.data_deps) and len(set(node.data_deps)) == len(node.data_deps)
            seen.add(node.id)
            values, types = attributes_of(node), {each.name: each.WhichOneof("value") for each in node.attr}
            assert types["is_cpu_op"] == "bool_val"
            if node.type == NodeType.COMP:
                continue
            assert types["comm_size"] == "int64_val" and values["comm_size"] > 0 and not values["is_cpu_op"]
            if node.type != NodeType.COMM_COLL:
                messages[node.type][
                    tuple(values[f"comm_{key}"] for key in ("src", "dst", "tag", "size"))
                ] += 1
                continue
            assert values["comm_size"] % splits == 0
            if "pg_name" in values:
                members = groups[values["pg_name"]]
                assert rank in members and len({member // stage_devices for member in members}) == 1 < len(
                    members
                )
            else:
                assert len(values["involved_dim"]) == len(sizes) and any(values["involved_dim"])
            order.append((values["comm_type"], values["comm_size"]))
        assert order and orders.setdefault(rank // stage_devices, order) == order
    sent, received = messages.values()
    assert sent == received and set(sent.values()) == {1}


@pytest.mark.filterwarnings("error")
def test_groups_that_fill_dimensions_need_no_file_and_a_gather_has_one_ranks_size(tmp_path):
    folder = written(job_files(small("gemms", kp1=2, kp2=4)), tmp_path)
    assert json.loads((folder / "comm_groups.json").read_text()) == {}
    found = [values for _, values in read_nodes(folder / "workload.5.et", attributes_of, {})]
    gather, *_, sync = (values for values in found if "comm_type" in values)
    assert (gather["comm_type"], gather["comm_size"]) == (CommType.ALL_GATHER, 2 * M * N // 8)
    assert (gather["involved_dim"], sync["involved_dim"]) == ((True, False), (False, True))


def test_what_the_traces_cannot_hold_is_said():
    with pytest.warns(UserWarning, match="June 2025 gives each rank one group"):
        job_files(small("gemms", kp2=2))
    with pytest.warns(UserWarning, match=r"framework.dp_overlap would hide: their step is [\d.]+% longer"):
        job_files(small(kp2=4, changes={"framework__dp_overlap": True}))


@pytest.mark.parametrize(
    ("kp1", "kp2", "kind", "collectives"),
    [
        (
            2,
            4,
            "HYBRID_DATA_MODEL",
            [("ALLGATHER", M * N // 4), ("ALLREDUCE", M * K), ("ALLREDUCE", K * N // 2)],
        ),
        (1, 8, "MODEL", [("ALLGATHER", M * N // 4), ("ALLREDUCE", 2 * M * K), ("NONE", 0)]),
        (8, 1, "DATA", [("NONE", 0), ("NONE", 0), ("ALLREDUCE", 2 * K * N)]),
    ],
)
def test_the_text_has_exact_sizes_and_microseconds(kp1, kp2, kind, collectives, tmp_path):
    files = job_files(small("gemms", kp1=kp1, kp2=kp2))
    workload = read_workload(written({"text": files["workload.txt"]}, tmp_path) / "text")
    assert (workload.kind, [row.name for row in workload.rows]) == (kind, ["layer0", "layer1"])
    assert [part[1:] for part in workload.rows[0].parts] == collectives
    at_peak_us = 2 * M * N * K / 8 / 312e6
    assert all(at_peak_us < time_us < 1.8 * at_peak_us for time_us, *_ in workload.rows[0].parts)


def test_a_repeated_ring_of_sends_is_written_as_sends_and_receives(tmp_path):
    job = changed(small(), devices=4)
    ring = Join(Collective("send_recv", 2**24), Group("ring", 4))
    graph = Graph.uniform(4, [Node("ring", ring, repeats=3), Node("after", Compute(5000), (0,), repeats=2)])
    folder = written(AstraFiles(graph, job.backend, job.hardware), tmp_path)
    (whole,) = run_graph(graph, backend_for(job.backend, job.hardware, 4))
    assert replayed_s(folder, job) == pytest.approx(whole.end_ns / 1e9)


@pytest.mark.parametrize(
    ("devices", "batch", "cause"),
    [(1, 1, "2 to 4096 devices"), (8192, 8192, "2 to 4096 devices"), (8, 2**20, "lower train.global_batch")],
)
def test_a_job_past_the_limits_is_refused(devices, batch, cause):
    with pytest.raises(InputError, match=cause):
        job_files(small(devices=devices, batch=batch))
