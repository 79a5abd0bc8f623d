import gzip
import json
from pathlib import Path

import pytest

from simlib.formats.astra_cluster import read_network, read_system
from simlib.formats.traces.chakra_records import CommType, NodeType, attribute_bytes, file_bytes, node_bytes
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.graph.runner import run_graph
from simlib.network import backend_for
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from tests.jobs import changed, preset

CASES = Path(__file__).parents[3] / "cases/chakra"
PAIR = BackendSpec(
    name="astra",
    system=read_system(CASES / "dims_p2p_4npu/system.json"),
    network=read_network(CASES / "dims_p2p_4npu/network.yml"),
)


def times(path, spec=PAIR, **keys):
    sizes = tuple(dimension.size for dimension in spec.network or ())
    target = Target(backend=spec, dimensions=lambda devices: sizes or (devices,), **keys)
    graph = format_of(path).read(path, target).graph
    return run_graph(graph, backend_for(spec, preset().hardware, graph.devices))


def end_ns(path, spec=PAIR, **keys):
    return max(rank.end_ns for rank in times(path, spec, **keys))


def compute(number, us=100, attributes=None, **fields):
    fields = {"id": number, "name": f"c{number}", "type": NodeType.COMP, "duration_micros": us} | fields
    return node_bytes(**fields) + attribute_bytes(**attributes or {})


def collective(number, after=(), **attributes):
    head = node_bytes(id=number, name=f"r{number}", type=NodeType.COMM_COLL, data_deps=after)
    return head + attribute_bytes(**{"comm_type": CommType.ALL_REDUCE, "comm_size": 2**20} | attributes)


@pytest.fixture
def traces(tmp_path):
    """Write four ranks' files, from one list of nodes or from one for each, and return the first."""

    def write(*lists, edit=lambda content: content):
        for rank, nodes in enumerate(lists * (4 // len(lists))):
            (tmp_path / f"w.{rank}.et").write_bytes(edit(file_bytes(nodes)))
        return tmp_path / "w.0.et"

    return write


@pytest.mark.parametrize("name", ["text_hybrid_4npu", "dims_p2p_4npu", "groups_p2p_4npu"])
def test_every_rank_takes_astra_sims_time(name):
    folder = CASES / name
    expected = json.loads((folder / "expected.json").read_text())
    spec = BackendSpec(
        name="astra",
        system=read_system(folder / "system.json"),
        network=read_network(folder / "network.yml"),
        congestion=expected["backend"] == "congestion_aware",
    )
    assert expected["2026-03"] == {
        str(rank): {"total_ns": each.end_ns, "exposed_ns": each.exposed_ns}
        for each in times(folder / "w.2.et", spec)
        for rank in each.ranks
    }


def test_the_bytes_are_those_of_chakras_own_library():
    reduce = collective(1, [0]).replace(b"\x12\x02r1", b"\x12\x01r")
    assert file_bytes([compute(0, name="c"), reduce]) == bytes.fromhex(
        "070a05312e302e30 0712016318043864 2a08011201721807 2a0100"
        "520d0a09636f6d6d5f747970654800 520f0a09636f6d6d5f73697a6548808040"
    )
    assert attribute_bytes(involved_dim=(True, False)).hex().endswith("5f64696de201040a020100")


def test_dimensions_come_from_the_network_beside_the_trace_under_any_backend():
    by_dimension, by_group = (
        end_ns(CASES / name / "w.0.et", BackendSpec()) for name in ("dims_p2p_4npu", "groups_p2p_4npu")
    )
    assert by_dimension == by_group > 350_000


def test_the_network_changes_communication_and_not_compute():
    slow = changed(PAIR, network=tuple(dimension._replace(gib_per_s=1.0) for dimension in PAIR.network))
    fast, slowed = (times(CASES / "dims_p2p_4npu/w.0.et", spec)[0] for spec in (PAIR, slow))
    assert fast.parts_ns["compute"] == slowed.parts_ns["compute"]
    assert slowed.exposed_ns > 5 * fast.exposed_ns


@pytest.mark.parametrize("edit", [gzip.compress, lambda content: content[8:]], ids=["gzip", "no metadata"])
def test_a_file_in_another_form_loses_nothing(traces, edit):
    assert end_ns(traces([compute(0), compute(1, 30)], edit=edit)) == 130_000


ON_CPU = {"is_cpu_op": True}


@pytest.mark.parametrize(
    "nodes",
    [
        [compute(0), compute(1, 30, ON_CPU, ctrl_deps=[0])],
        [compute(0, data_deps=[7]), compute(7, 30, ON_CPU)],
        [compute(0), compute(1, 30, ON_CPU, data_deps=[0, 0])],
        [compute(0), compute(1, 30, ON_CPU) + b"\x28\x00\xf8\x01\x05"],
        [compute(0), compute(1, type=NodeType.METADATA, data_deps=[0]), compute(2, 30, data_deps=[1])],
        [compute(0), collective(1, [0], comm_type=CommType.BROADCAST) + node_bytes(duration_micros=30)],
    ],
    ids=["ctrl_deps", "later record", "twice", "unpacked, unknown field", "metadata node", "broadcast"],
)
def test_a_doubtful_dependency_is_honoured(traces, nodes):
    assert end_ns(traces(nodes)) == 130_000


def test_a_barrier_waits_for_the_slowest_rank(traces):
    after = [collective(1, [0], comm_type=CommType.BARRIER), compute(2, 500, data_deps=[1])]
    ends = [each.end_ns for each in times(traces([compute(0, 1), *after], [compute(0, 900), *after]))]
    assert 1_400_000 < min(ends) == max(ends) < 1_450_000


def test_a_size_of_any_integer_type_is_read(traces):
    head = node_bytes(type=NodeType.COMM_COLL) + attribute_bytes(comm_type=0)
    unsigned = head + node_bytes(attr=[{"name": "comm_size", "uint64_val": 2**20}])
    assert end_ns(traces([unsigned])) == end_ns(traces([collective(0)])) > 20_000


def test_cpu_time_is_exposed_and_shown_apart(traces):
    (rank,) = times(traces([compute(0), compute(1, 30, ON_CPU, data_deps=[0])]))
    assert (rank.exposed_ns, rank.parts_ns["cpu"], rank.parts_ns["communication"]) == (30_000, 30_000, 0)


def test_passes_repeat_the_trace(traces):
    assert end_ns(traces([compute(0)]), passes=3) == 300_000


SEND = node_bytes(id=1, type=NodeType.COMM_SEND)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (compute(1, data_deps=[9]), "waits for node 9, which is not in the file"),
        (compute(1, data_deps=[1]), "cycle 1 → 1"),
        (compute(0), "the id of an earlier node"),
        (compute(1, type=NodeType.MEM_LOAD), "remote memory"),
        (compute(1, type=0), "type 0"),
        (collective(1, is_cpu_op=True), "is_cpu_op"),
        (collective(1, comm_type=CommType.GATHER), "GATHER"),
        (collective(1, comm_size=-1), "comm_size -1"),
        (collective(1, involved_dim=(False, False)), "one of them true"),
        (collective(1, involved_dim=(True,)), "a flag for each dimension"),
        (collective(1, pg_name="3"), "name the file with groups="),
        (SEND + attribute_bytes(comm_dst=4, comm_size=8), "comm_dst 4"),
        (SEND + attribute_bytes(comm_src=2, comm_dst=1, comm_size=8), "comm_src 2 in the trace of rank 0"),
        (b"\xff\xff", "is not a Chakra node"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_node_is_named_with_its_byte(traces, second, cause):
    with pytest.raises(InputError, match=rf"w\.0\.et, byte 17: .*{cause}"):
        times(traces([compute(0), second, compute(5)]))


def test_a_cut_or_bare_file_is_named_with_its_byte(traces):
    with pytest.raises(InputError, match="byte 17: the record is cut short"):
        times(traces([compute(0), collective(1)], edit=lambda content: content[:-17]))
    with pytest.raises(InputError, match="byte 8: the trace ends with no nodes"):
        times(traces([]))


def test_ranks_that_disagree_on_a_size_are_named(traces):
    with pytest.raises(InputError, match=r"w\.1\.et, byte 8: .* 64 bytes, where rank 0 has .* 1048576 bytes"):
        times(traces([collective(0)], [collective(0, comm_size=64)]))


def test_the_roofline_times_a_node_by_its_operations(traces):
    spec = changed(PAIR, system__roofline_tflops=100.0)
    counted = compute(0) + node_bytes(attr=[{"name": "num_ops", "int64_val": 10**12}])
    assert end_ns(traces([counted]), spec) == 10**7
    moving = counted + node_bytes(attr=[{"name": "tensor_size", "uint64_val": 32 * 10**9}])
    assert end_ns(traces([moving]), spec) == 2 * 10**7
    with pytest.raises(InputError, match=r"byte 8: .* no num_ops"):
        times(traces([compute(0)]), spec)


def test_groups_that_wait_for_each_other_are_named(traces, tmp_path):
    groups = tmp_path / "ring.json"
    groups.write_text(json.dumps({str(rank + 1): [rank, (rank + 1) % 4] for rank in range(4)}))
    lists = (
        [collective(0, pg_name=str(rank + 1)), collective(1, [0], pg_name=str((rank - 1) % 4 + 1))]
        for rank in range(4)
    )
    with pytest.raises(InputError, match=r"stuck: rank 0 runs r0 .* waits for rank 1"):
        times(traces(*lists), groups=groups)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [("[]", "each group's ranks"), ('{"1": [0, 9]}', "from 0 to 3"), ('{"1": [1, 2]}', "with rank 0")],
)
def test_a_faulty_groups_file_is_named(traces, tmp_path, groups, cause):
    (tmp_path / "comm_groups.json").write_text(groups)
    with pytest.raises(InputError, match=cause):
        times(traces([collective(0, pg_name="1")]))


def test_the_traces_and_the_devices_must_agree(traces):
    path = traces([compute(0)])
    for devices in (2, 8):
        with pytest.raises(InputError, match="set devices=4"):
            times(path, devices=devices)
    path.with_name("w.1.et").unlink()
    with pytest.raises(InputError, match=r"w\.1\.et is missing"):
        times(path)
    with pytest.raises(InputError, match=r"PREFIX\.RANK\.et"):
        times(path.rename(path.with_name("trace.bin")))
