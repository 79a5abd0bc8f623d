import random
from functools import cache
from typing import get_args

import pytest

from simlib.network import backend_for
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, CollectiveKind, Group
from sweep import load_job

KINDS = get_args(CollectiveKind)
PCIE = "a100 hardware.intra_node_topology=pcie hardware.intra_node_gb_per_s=16"


@cache
def cluster(words):
    return load_job(*f"hardware={words}".split()).hardware


def time_s(words, kind, size, stride=1, size_bytes=1e9, devices=None, starts=None):
    backend = backend_for(BackendSpec(), cluster(words), devices or size * stride)
    return backend.time_s(Collective(kind, size_bytes), Group("g", size, stride, starts))


def bus_gb_per_s(words, size, stride=1):
    return 1000 * (size - 1) / size / time_s(words, "all_gather", size, stride, size_bytes=1e12)


@pytest.mark.parametrize("words", ["a100", "h100", "b200", "ascend_910b", "ascend_910c", PCIE])
def test_the_formulas_are_free_for_one_rank_and_never_faster_for_more_bytes(words):
    rng = random.Random(0)
    for _ in range(200):
        group, kind = Group("g", rng.randint(2, 40), rng.choice([1, 2, 3, 8, 64])), rng.choice(KINDS)
        backend = backend_for(BackendSpec(), cluster(words), group.size * group.stride * 3)
        sizes = sorted(2 ** rng.uniform(0, 40) for _ in range(5))
        times = [backend.time_s(Collective(kind, size), group) for size in [0, *sizes]]
        assert times == sorted(times)
        assert 0 < times[0] < times[-1] < float("inf")
        assert backend.time_s(Collective(kind, 1e9), Group("g", 1)) == 0


def test_a_cluster_has_one_backend():
    assert backend_for(BackendSpec(), cluster("a100"), 8) is backend_for(BackendSpec(), cluster("a100"), 8)


@pytest.mark.parametrize("size", [2, 16, 512])
def test_a_ring_all_reduce_is_about_twice_an_all_gather(size):
    ratio = time_s("a100", "all_reduce", size, stride=8) / time_s("a100", "all_gather", size, stride=8)
    assert ratio == pytest.approx(2, rel=0.05)


def test_time_grows_with_ranks_and_latency_levels_off():
    times = [time_s("a100", "all_reduce", size, stride=8) for size in (2, 8, 64, 512)]
    assert times == sorted(times)
    assert times[-1] > 1.9 * times[0]
    few, many, most = (time_s("a100", "all_reduce", size, size_bytes=8) for size in (16, 2048, 16384))
    assert 3 * few < many < most < 1.2 * many


@pytest.mark.parametrize("kind", KINDS)
def test_each_link_key_slows_only_the_groups_that_use_it(kind):
    inside, across = {"size": 8}, {"size": 4, "stride": 8}
    for key, slowed, spared in [
        ("intra_node_gb_per_s=100", inside, across),
        ("inter_node_gbit_per_device=50", across, inside),
        ("oversubscription=4", across, inside),
        ("devices_per_node=2", inside, across),
    ]:
        assert time_s(f"a100 hardware.{key}", kind, **slowed) > 2 * time_s("a100", kind, **slowed)
        assert time_s(f"a100 hardware.{key}", kind, **spared) == time_s("a100", kind, **spared)


def test_tensor_parallelism_across_nodes_takes_the_slower_link():
    assert bus_gb_per_s("a100", 24) < 8 * 25 < bus_gb_per_s("a100", 8)
    assert time_s("a100", "all_gather", 3, devices=24) > 5 * time_s("a100", "all_gather", 3, devices=6)


@pytest.mark.parametrize("members", [1, 2, 4, 8])
def test_a_group_gets_the_nics_of_its_members_in_a_node(members):
    assert bus_gb_per_s("a100", 32, stride=8 // members) == pytest.approx(25 * members, rel=0.1)


def test_an_all_to_all_sends_what_leaves_the_node_through_each_nic():
    assert time_s("a100", "all_to_all", 64) / time_s("a100", "all_to_all", 16) == pytest.approx(
        1.75, rel=0.03
    )


def test_a_send_is_slow_only_where_a_pair_crosses_nodes():
    inside, across = (time_s("a100", "send_recv", 2, 4, devices=16, starts=range(i, i + 4)) for i in (0, 4))
    assert inside == pytest.approx(1 / 235, rel=0.05)
    assert across == pytest.approx(1 / 25, rel=0.1)


def test_the_switch_speeds_up_an_all_reduce_of_eight_but_not_of_two():
    ring = "h100 hardware.in_switch_reduction=false"
    assert time_s("h100", "all_reduce", 8) < 0.9 * time_s(ring, "all_reduce", 8)
    assert time_s("h100", "all_reduce", 2) == time_s(ring, "all_reduce", 2)


def test_a_pcie_node_is_slow_and_shares_its_bridge_and_bus():
    switched = "a100 hardware.intra_node_gb_per_s=16"
    assert time_s(PCIE, "all_reduce", 8) > 10 * time_s("a100", "all_reduce", 8)
    assert time_s(PCIE, "all_to_all", 8) > 2 * time_s(switched, "all_to_all", 8)
    assert bus_gb_per_s(PCIE, 4, stride=8) < 16 < bus_gb_per_s(switched, 4, stride=8)


@pytest.mark.parametrize(("size", "measured_gb_per_s"), [(2, 19), (4, 48), (8, 130)])
def test_a_group_on_the_mesh_gets_only_its_own_links(size, measured_gb_per_s):
    """The figures are gameofdimension/limulidae's, on a 910B node."""
    assert bus_gb_per_s("ascend_910b", size) == pytest.approx(measured_gb_per_s, rel=0.15)
    assert time_s("ascend_910b", "send_recv", size) == time_s("ascend_910b", "send_recv", 2)


def test_the_910c_has_a_link_between_dies_and_needs_no_nic_inside_a_supernode():
    assert bus_gb_per_s("ascend_910c", 2) > 1.1 * bus_gb_per_s("ascend_910c", 2, stride=2)
    assert bus_gb_per_s("ascend_910c", 8) > 1.8 * bus_gb_per_s("ascend_910c", 8, stride=2)
    assert bus_gb_per_s("ascend_910c", 48, stride=16) > 80
    assert bus_gb_per_s("ascend_910c", 49, stride=16) < 25
