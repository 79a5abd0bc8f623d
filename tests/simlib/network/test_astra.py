import json
import random
import warnings
from dataclasses import replace
from pathlib import Path

import pytest

from simlib.formats.astra_cluster import read_network, read_system
from simlib.formats.traces.astra_text import read_trace
from simlib.formats.traces.trace import Target
from simlib.graph.runner import run_graph
from simlib.network import backend_for
from simlib.spec.astra import AstraSystem, Dimension
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, Dimensions, Group
from tests.jobs import changed, job_of, preset, time_s

CASES = [
    json.loads(line) for line in (Path(__file__).parents[2] / "cases/astra.jsonl").read_text().splitlines()
]
RING = Dimension("Ring", 8, 32.0, 50.0)
SWITCH = Dimension("Switch", 8, 300.0, 700.0)
ASTRA = BackendSpec(name="astra")


def runs(formula):
    return [(case, run) for case in CASES for run in case["runs"] if run["formula"] == formula]


def replayed(case, run, folder):
    texts = {"w.txt": case["workload"], "s.json": json.dumps(case["system"]), "n.yml": case["network"]}
    for name, text in texts.items():
        (folder / name).write_text(text)
    system, network = read_system(folder / "s.json"), read_network(folder / "n.yml")
    spec = replace(ASTRA, system=system, network=network, congestion=run["congestion"])
    trace = read_trace(folder / "w.txt", Target(devices=case["npus"], passes=case["passes"], backend=spec))
    (times,) = run_graph(trace.graph, backend_for(spec, job_of().hardware, case["npus"]))
    return times.end_ns, times.exposed_ns


def backend(*network, names=("ring",), congestion=False, devices=None):
    kinds = dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter", "all_to_all"), names)
    system = AstraSystem(**kinds, splits=4, memory_gb_per_s=1600)
    spec = replace(ASTRA, system=system, network=network, congestion=congestion)
    return backend_for(spec, job_of().hardware, devices or 8 ** len(network))


def test_every_exact_case_is_met_to_the_nanosecond(tmp_path):
    exact = runs("exact")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = {(case["id"], run["congestion"]): replayed(case, run, tmp_path) for case, run in exact}
    assert got == {
        (case["id"], run["congestion"]): (run["total_ns"], run["exposed_comm_ns"]) for case, run in exact
    }
    assert len(got) > 250
    assert not [each for each in caught if "estimate" in str(each.message)]


def test_cases_with_no_closed_form_are_close_and_say_so(tmp_path):
    for case, run in runs("none"):
        with pytest.warns(UserWarning, match="estimate"):
            assert replayed(case, run, tmp_path)[0] == pytest.approx(run["total_ns"], rel=0.06), case["id"]


def test_what_aborts_astra_sim_is_refused(tmp_path):
    for case, run in runs(None):
        with pytest.raises(InputError, match="Ring of 2"):
            replayed(case, run, tmp_path)


@pytest.mark.parametrize(
    ("network", "options", "kind", "words"),
    [
        ((RING, RING), {"congestion": True}, "all_reduce", "one dimension"),
        ((RING,), {"devices": 32}, "all_reduce", "has 8 devices .* not devices=32"),
        ((RING,), {"names": ("ring", "ring")}, "all_reduce", "2 algorithms for a network of 1"),
        ((RING,), {"names": ()}, "all_gather", "all-gather-implementation names 0"),
        ((RING,), {"names": ("halvingDoubling",)}, "all_to_all", "cannot run"),
        (
            (RING._replace(size=6),),
            {"names": ("halvingDoubling",), "devices": 6},
            "all_reduce",
            "power of two",
        ),
        ((RING, RING), {"names": ("oneRing",)}, "all_reduce", "joins all dimensions"),
    ],
)
def test_what_cannot_run_is_named(network, options, kind, words):
    with pytest.raises(InputError, match=words):
        astra = backend(*network, **options)
        astra.time_s(Collective(kind, 1024), Group("g", astra.devices))


def test_a_short_list_skips_the_outer_dimensions_with_a_warning():
    reduce = Collective("all_reduce", 2**20)
    with pytest.warns(UserWarning, match="cost nothing"):
        assert backend(RING, RING).time_s(reduce, Group("g", 64)) == 58448e-9


def test_a_group_runs_on_the_dimensions_that_it_spans():
    both, gather = backend(RING, SWITCH, names=("ring", "ring")), Collective("all_gather", 2**24)
    for stride, dimension in [(1, RING), (8, SWITCH)]:
        alone = backend(dimension).time_s(gather, Group("g", 8))
        assert both.time_s(gather, Group("g", 8, stride)) == alone
        assert both.time_across_s(gather, Dimensions((8, 8), (stride == 1, stride == 8))) == alone
    quarter = backend(SWITCH._replace(size=2), devices=2).time_s(gather, Group("g", 2))
    assert both.time_s(gather, Group("g", 2, 32)) == quarter


def test_part_of_a_mesh_runs_a_ring_on_one_link_unless_the_list_has_one_algorithm():
    mesh, gather = RING._replace(topology="FullyConnected"), Collective("all_gather", 2**24)
    message_ns, group = 30517 + 50, Group("g", 4)  # each of four chunks is 1 MiB from each rank
    two = backend(mesh, SWITCH, names=("direct", "ring"))
    assert round(two.time_s(gather, group) * 1e9) == 4 * (10 + 3 * (message_ns + 10))
    assert round(backend(mesh, names=("direct",)).time_s(gather, group) * 1e9) == 4 * (10 + message_ns + 10)


@pytest.mark.filterwarnings("ignore:a group crosses")
@pytest.mark.parametrize(
    ("size", "stride"), [(2, 1), (4, 2), (8, 2), (3, 4), (5, 2), (16, 1), (4, 16), (7, 3)]
)
def test_a_named_ring_ends_when_its_messages_do(size, stride):
    """Follow every message of the four chunks: a rank sends the next once it has received the last."""
    astra, share_bytes = backend(RING, SWITCH, names=("ring", "ring")), 2**18
    send = Collective("send_recv", share_bytes)
    offsets = [(size - 1) * stride] + [stride] * (size - 1)
    arrivals_ns = [round(astra.time_s(send, Group("g", 2, offset)) * 1e9) for offset in offsets]
    ends_ns = [0] * size
    for _ in range(4 * (size - 1)):
        ends_ns = [max(ends_ns[rank], ends_ns[rank - 1] + arrivals_ns[rank]) + 10 for rank in range(size)]
    gather = Collective("all_gather", 4 * size * share_bytes)
    assert round(astra.time_s(gather, Group("g", size, stride)) * 1e9) == max(ends_ns) + 4 * 10


def test_a_ring_that_leaves_its_node_for_free_is_pointed_out():
    with pytest.warns(UserWarning, match="inner links only"):
        backend(RING, SWITCH, names=("ring", "ring")).time_s(Collective("all_reduce", 999), Group("g", 32, 2))


def test_a_send_is_one_message_on_the_innermost_dimension_that_differs():
    both, send = backend(RING, SWITCH, names=("ring", "ring")), Collective("send_recv", 2**20)
    times_ns = [round(both.time_s(send, Group("g", 2, stride)) * 1e9) for stride in (1, 5, 16, 17)]
    assert times_ns == [30517 + 50, 30517 + 3 * 50, 3255 + 2 * 700, 30517 + 50]


def test_an_all_gather_that_astra_sim_hangs_on_costs_as_the_smallest_that_ends():
    times = {backend(RING).time_s(Collective("all_gather", 8 * size), Group("g", 8)) for size in (0, 1, 3, 4)}
    assert len(times) == 1


def test_a_congested_switch_stores_and_forwards_so_that_direct_beats_ring():
    reduce, group = Collective("all_to_all", 2**30), Group("g", 8)
    ring, direct = (backend(SWITCH, names=(name,), congestion=True) for name in ("ring", "direct"))
    assert ring.time_s(reduce, group) == pytest.approx(2 * backend(SWITCH).time_s(reduce, group), rel=0.01)
    reduce = Collective("all_reduce", 2**30)
    assert ring.time_s(reduce, group) > 1.5 * direct.time_s(reduce, group)


@pytest.mark.parametrize("name", ["a100", "h100", "ascend_910b"])
def test_whole_dimensions_of_a_derived_cluster_are_near_the_formulas(name):
    hardware = preset(f"hardware={name}").hardware
    astra, formulas = (backend_for(spec, hardware, 512) for spec in (ASTRA, BackendSpec()))
    for kind in ("all_reduce", "all_gather", "reduce_scatter"):
        for size, stride in [(8, 1), (64, 8), (512, 1)]:
            times = [
                each.time_s(Collective(kind, 2**30), Group("g", size, stride)) for each in (astra, formulas)
            ]
            assert 0.6 < times[0] / times[1] < 1.5, (kind, size, stride)


@pytest.mark.parametrize("name", ["a100", "h100", "ascend_910b"])
@pytest.mark.parametrize(("devices", "congestion"), [(512, False), (8, False), (8, True)])
def test_a_derived_all_to_all_is_near_the_formulas(name, devices, congestion):
    hardware, everyone = preset(f"hardware={name}").hardware, Collective("all_to_all", 2**30)
    specs = replace(ASTRA, congestion=congestion), BackendSpec()
    for size, stride in [(8, 1), (64, 8), (512, 1)]:
        if size * stride <= devices:
            astra_s, formulas_s = (
                backend_for(spec, hardware, devices).time_s(everyone, Group("g", size, stride))
                for spec in specs
            )
            assert 0.6 < astra_s / formulas_s < 1.5, (size, stride)


def test_any_group_of_any_cluster_has_a_time():
    rng = random.Random(0)
    for name in ["a100", "ascend_910b", "ascend_910c"] * 60:
        size, stride = rng.randint(2, 40), rng.choice([1, 2, 3, 8, 64])
        astra = backend_for(ASTRA, preset(f"hardware={name}").hardware, size * stride * rng.choice([1, 3, 4]))
        for kind in ("all_reduce", "all_gather", "all_to_all", "send_recv"):
            assert (
                0 < astra.time_s(Collective(kind, 2 ** rng.uniform(-1, 34)), Group("g", size, stride)) < 1e3
            )


def test_a_step_is_near_the_analytical_one():
    job, knobs = job_of(devices=32), {"kp2": 4, "pp": 2, "zero": 1}
    assert time_s(changed(job, backend=ASTRA), **knobs) == pytest.approx(time_s(job, **knobs), rel=0.05)
