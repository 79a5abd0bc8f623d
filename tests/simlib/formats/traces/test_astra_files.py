import json

import pytest

from simlib.formats.astra_cluster import network_text, read_network, read_system, system_text
from simlib.formats.traces.astra_text import Part, TextWorkload, read_trace, read_workload, workload_text
from simlib.formats.traces.layer_rows import Row
from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target
from simlib.network.astra_setup import network_of, system_of
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective
from tests.jobs import job_of

TEXT = """MODEL
2
a -1 100 ALLGATHER 1000 110 ALLREDUCE 2000 120 NONE 0 10
b -1 200 ALLTOALL 3000 210 REDUCESCATTER 4000 220 NONE 0 10
"""
NETWORK = "topology: [ Ring ]\nnpus_count: [ 4 ]\nbandwidth: [ 50.0 ]\nlatency: [ 500.0 ]\n"
SYSTEM = {"preferred-dataset-splits": 4, "collective-optimization": "baseline", "boost-mode": 0}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return save


def nodes(path, backend="analytical"):
    return format_of(path).read(path, Target(devices=4, backend=BackendSpec(name=backend))).graph.nodes_of(0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[(" ", "\t"), ("\n", " \r\n"), ("\n", "\n\n"), (" 10\n", " 10 more\n"), ("MODEL", "\ufeff\nMODEL")],
        *[
            ("MODEL", "model"),
            ("MODEL", "Model of May\n# typed in\nMODEL"),
            ("\nb ", "\n# the top layer\nb "),
            ("MODEL", "MODEL more words"),
            ("ALLGATHER", "AllGather"),
            (" 100 ", " 100.0 "),
        ],
    ],
)
def test_text_as_people_save_it_gives_the_same_graph(saved, old, new):
    assert nodes(saved(TEXT.replace(old, new))) == nodes(saved(TEXT))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" 200 ", " -200 ", "line 4, column 3 is -200"),
        (" 200 ", " nan ", "line 4, column 3"),
        (" 200 ", " 200,5 ", "line 4, column 3 is 200,5: .* without commas"),
        (" ", ";", "line 3 has 1 columns, .* spaces or tabs"),
        ("\nb ", "\nlayer 2 ", "line 4, column 4: 200 is no collective; look for a space"),
        ("2000", "20.5", "line 3, column 8"),
        (" 0 10\nb", " 0\nb", "line 3 has 11 columns"),
        ("\n2\n", "\n1\n", "line 2: the layer count is 1, but 2"),
        ("\n2\n", "\n\n3\n", "line 3: the layer count is 3, but 2"),
        ("ALLTOALL", "ALL2ALL", "line 4, column 4: .* did you mean ALLTOALL"),
        ("MODEL", "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel: 4", "line 1: .* choose from MICRO, DATA"),
        ("MODEL", "HYBRID_DLRM", "line 1: .* last bottom layer"),
        ("MODEL", "HYBRID_DLRM 1", "from 0 to 0"),
        (TEXT, "DATA\n", "no layers"),
        (TEXT, "", "is empty"),
        (TEXT, "step 1 loss 2.0", "no known format"),
    ],
)
def test_faulty_text_is_named_with_its_line(saved, old, new, words):
    with pytest.raises(InputError, match=words):
        nodes(saved(TEXT.replace(old, new)))


def test_a_fraction_of_a_microsecond_is_kept(saved):
    assert nodes(saved(TEXT.replace(" 100 ", " 0.25 ")))[0].work.duration_ns == 250


def test_none_is_an_all_reduce_only_under_astra(saved):
    path = saved(TEXT.replace("ALLGATHER", "NONE"))
    assert nodes(path)[1].name == "COMP_NODE_b_FWD"
    assert nodes(path)[1].after == (0,)
    with pytest.warns(UserWarning, match="line 3: NONE"):
        assert nodes(path, "astra")[1].work.collective == Collective("all_reduce", 1000)


def test_an_all_gather_is_converted_both_ways(saved):
    gather = Collective("all_gather", 4000)
    workload = TextWorkload("MODEL", [Row("fc", (Part.of(1e-4, gather, 4), Part(2), Part(3)), 3)])
    path = saved(workload_text(workload))
    assert path.read_text().splitlines()[2].startswith("fc -1 100 ALLGATHER 1000 ")
    assert read_workload(path) == workload
    assert (nodes(path)[1].work.collective, nodes(path)[1].call) == (gather, ("ALLGATHER", 1000))


def test_too_many_passes_are_refused_at_once(saved):
    with pytest.raises(InputError, match="passes="):
        read_trace(saved(TEXT), Target(devices=2, passes=10**9))


def test_a_derived_cluster_reads_back_as_it_was_written(saved):
    network = network_of(BackendSpec(), job_of().hardware, 256)
    assert read_network(saved(network_text(network))) == network
    system = system_of(BackendSpec(), network)
    assert read_system(saved(system_text(system))) == system


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Ring", "Mesh", "topology is 'Mesh'"),
        ("[ 4 ]", "[ 1 ]", "npus_count is 1"),
        ("[ 4 ]", "[ 4, 2 ]", "npus_count has 2 values"),
        ("[ 4 ]", "[ 2000000000 ]", "over 16,777,216 devices"),
        ("50.0", "50,5", "decimal points"),
        ("latency", "Topology: [ Ring ]\nlatency", "topology twice"),
        ("50.0", "0", "bandwidth is 0"),
        ("latency", "delay", "latency should be a list"),
    ],
)
def test_a_faulty_network_names_its_key(saved, old, new, words):
    with pytest.raises(InputError, match=words):
        read_network(saved(NETWORK.replace(old, new)))


def test_a_key_in_another_spelling_does_not_give_way_to_its_default(saved):
    system = read_system(saved(json.dumps(SYSTEM | {"Endpoint_Delay": 7.0, "replay-only": "0"})))
    assert (system.endpoint_delay_ns, system.replay_only) == (7, False)


@pytest.mark.parametrize(
    "change",
    [
        {"preferred-dataset-splits": None},
        {"collective-optimization": "best"},
        {"all-reduce-implementation": "ring"},
        {"all-gather-implementation": ["direct4"]},
        {"model-shared-bus": 1},
    ],
)
def test_a_faulty_system_names_its_key(saved, change):
    with pytest.raises(InputError, match=next(iter(change))):
        read_system(saved(json.dumps(SYSTEM | change)))


def test_unread_keys_may_differ_only_in_case(saved):
    assert read_system(saved(json.dumps(SYSTEM | {"g": 0, "G": 0.0078}))).splits == 4
