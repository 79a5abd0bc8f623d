"""What every backend must do."""

from typing import get_args

import pytest

from simlib.graph.nodes import Compute, Graph, Join, Node
from simlib.graph.runner import run_graph
from simlib.network import backend_for
from simlib.spec.backends import BACKENDS
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, CollectiveKind, Dimensions, Group
from tests.jobs import changed, job_of

SIZE_BYTES = 2**22
REDUCE = Collective("all_reduce", SIZE_BYTES)
IN_NODE, ACROSS = Group("g", 2), Group("g", 2, 2)


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Two nodes of two devices."""
    hardware = changed(job_of().hardware, devices_per_node=2)
    try:
        backend = backend_for(BackendSpec(name=request.param), hardware, 4)
        backend.time_s(REDUCE, IN_NODE)
    except InputError as error:
        if "libns3-dev" not in str(error):
            raise
        pytest.skip("ns-3 is not installed")
    return backend


@pytest.mark.parametrize("kind", get_args(CollectiveKind))
def test_one_rank_is_free_and_more_bytes_take_longer(backend, kind):
    assert backend.time_s(Collective(kind, SIZE_BYTES), Group("g", 1)) == 0
    times = [backend.time_s(Collective(kind, size), ACROSS) for size in (0, 1000.5, SIZE_BYTES, 2**36)]
    assert times == sorted(times)
    assert 0 < times[0] < times[-1] < 100


@pytest.mark.parametrize("kind", get_args(CollectiveKind))
def test_a_large_message_between_nodes_goes_at_about_the_nic_rate(backend, kind):
    sent_bytes = 2**30 * (1 if kind in ("all_reduce", "send_recv") else 0.5)
    wire_s = sent_bytes / (backend.hardware.inter_node_gbit_per_device / 8 * 1e9)
    assert wire_s <= backend.time_s(Collective(kind, 2**30), ACROSS) < 1.3 * wire_s


def test_a_node_is_faster_inside_than_outside(backend):
    assert 2 * backend.time_s(REDUCE, IN_NODE) < backend.time_s(REDUCE, ACROSS)


def test_the_answer_is_repeatable_and_ignores_the_name_of_a_group(backend):
    fresh = type(backend)(backend.spec, backend.hardware, backend.devices)
    assert fresh.time_s(REDUCE, ACROSS._replace(name="other")) == backend.time_s(REDUCE, ACROSS)


def test_a_graph_takes_the_same_time_however_it_names_a_group(backend):
    def end_ns(members_of):
        lists = (
            [Node("c", Compute(1000)), Node("r", Join(REDUCE, members_of(rank)), (0,))] for rank in range(4)
        )
        return max(times.end_ns for times in run_graph(Graph.of_ranks(lists), backend))

    ways = [
        lambda _: ACROSS,
        lambda _: Dimensions((2, 2), (False, True)),
        lambda rank: (rank % 2, rank % 2 + 2),
    ]
    assert set(map(end_ns, ways)) == {1000 + round(backend.time_s(REDUCE, ACROSS) * 1e9)}
