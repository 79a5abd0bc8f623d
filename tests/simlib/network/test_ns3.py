import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

from simlib.network import backend_for
from simlib.network.ns3 import program
from simlib.network.ns3.backend import Curve, Ns3Backend
from simlib.network.ns3.sample import sample_groups, split_by_domain
from simlib.network.ns3.traffic import algorithms
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, Group
from sweep import load_job

needs_ns3 = pytest.mark.skipif(
    not (shutil.which("g++") and Path("/usr/include/ns3/simulator.h").exists()),
    reason="needs the packages libns3-dev and g++",
)
PCIE = "a100 hardware.intra_node_topology=pcie hardware.intra_node_gb_per_s=16"
GB = 1e9
TWO_CABLES = "3 2 1\n0 1 8000000000 500000\n1 2 8000000000 500000\n1 3 0 1 2\n"


@cache
def cluster(words):
    return load_job(*f"hardware={words}".split()).hardware


def time_s(words, kind, group, devices, size_bytes=GB, name="ns3"):
    backend = backend_for(BackendSpec(name=name), cluster(words), devices)
    return backend.time_s(Collective(kind, size_bytes), group)


def over_formulas(*case):
    return time_s(*case, size_bytes=1e12) / time_s(*case, size_bytes=1e12, name="analytical")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDSWEEP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def no_results(tmp_path, monkeypatch):
    """An empty cache, but for the compiled program."""
    compiled = program.executable()
    monkeypatch.setenv("SHARDSWEEP_CACHE", str(tmp_path / "cache"))
    program.cache_folder().mkdir(parents=True)
    shutil.copy(compiled, program.cache_folder())


@needs_ns3
def test_packets_are_stored_and_forwarded_to_the_picosecond():
    # At a byte a nanosecond, the last packet takes the second cable too, and the cables add 1 us.
    expected = [(packets + 1) * 4096_000 + 1_000_000 for packets in (1, 100)]
    assert program.simulate_ps(TWO_CABLES, [4096, 409_600], 60) == expected


@needs_ns3
def test_without_contention_it_agrees_with_the_hand_calculation():
    a100, h100, mesh, dies = (cluster(name).links for name in ("a100", "h100", "ascend_910b", "ascend_910c"))
    pair, eight = Group("g", 2), Group("g", 8)

    def channels(links):
        return 1 + links.pair_penalty / 7

    cases = [  # the bytes on the slowest link, in GB, over its rate
        ("a100", "send_recv", pair, 1 / (300 * a100.send_efficiency)),
        ("a100", "send_recv", Group("g", 2, 8), 1 / (25 * a100.nic_efficiency)),
        ("a100", "all_gather", eight, 7 / 8 * channels(a100) / (300 * a100.gather_efficiency)),
        ("a100", "all_reduce", eight, 14 / 8 * channels(a100) / (300 * a100.all_reduce_efficiency)),
        ("a100", "reduce_scatter", Group("g", 16, 4), 15 / 16 / (2 * 25 * a100.nic_efficiency)),
        ("a100", "all_to_all", Group("g", 64), 56 / 64 / (25 * a100.nic_efficiency)),
        ("h100", "all_reduce", eight, 9 / 8 / (450 * h100.in_switch_efficiency)),
        ("ascend_910b", "send_recv", pair, 1 / (28 * mesh.send_efficiency)),
        ("ascend_910b", "all_gather", eight, 7 / 8 * channels(mesh) / (196 * mesh.gather_efficiency)),
        ("ascend_910c", "send_recv", pair, 1 / (224 * dies.send_efficiency)),
        ("ascend_910c", "send_recv", Group("g", 2, 32), 1 / (196 * dies.send_efficiency)),
    ]
    for words, kind, group, expected_s in cases:
        assert time_s(words, kind, group, 64) == pytest.approx(expected_s, rel=0.02), (words, kind, group)


@needs_ns3
def test_a_small_message_takes_a_launch_and_a_hop():
    links = cluster("a100").links
    expected_s = (links.launch_us + links.hop_us) * 1e-6
    assert time_s("a100", "send_recv", Group("g", 2), 8, 8) == pytest.approx(expected_s, rel=0.001)


@needs_ns3
def test_four_pairs_share_a_pcie_bridge_which_the_formulas_miss():
    assert over_formulas(PCIE, "all_reduce", Group("g", 2, 4, range(1)), 8) == pytest.approx(1, rel=0.02)
    assert over_formulas(PCIE, "all_reduce", Group("g", 2, 4), 8) == pytest.approx(4, rel=0.02)


@needs_ns3
def test_an_oversubscribed_uplink_slows_only_those_who_fill_it():
    thin = "a100 hardware.oversubscription=4"
    for group, slowdown in (Group("g", 2, 8), 4), (Group("g", 16), 1):  # eight NICs of a node send, or one
        ratio = time_s(thin, "send_recv", group, 16) / time_s("a100", "send_recv", group, 16)
        assert ratio == pytest.approx(slowdown, rel=0.02)


@needs_ns3
def test_incast_queues_at_the_receivers_port():
    cables = "".join(f"{device} 4 8000000000 0\n" for device in range(4))
    scene = f"5 4 3\n{cables}" + "".join(f"1 3 {sender} 4 3\n" for sender in range(3))
    assert program.simulate_ps(scene, [10 * 4096], 60) == [31 * 4096_000]


@needs_ns3
@pytest.mark.parametrize(
    ("words", "kind", "group", "devices"),
    [
        ("a100", "all_gather", Group("g", 3), 24),
        ("a100", "all_to_all", Group("g", 129), 129),
        ("a100", "all_reduce", Group("g", 2048, 8), 16384),
        ("a100", "send_recv", Group("g", 2, 12, range(36, 48)), 96),
        ("ascend_910c", "all_to_all", Group("g", 128, 8, range(1)), 1024),
    ],
)
def test_misaligned_and_huge_groups_keep_their_bottleneck(words, kind, group, devices):
    assert over_formulas(words, kind, group, devices) == pytest.approx(1, rel=0.03)


@needs_ns3
@pytest.mark.parametrize("kind", ["all_gather", "all_to_all"])
def test_a_scaled_sample_agrees_with_every_packet_of_the_whole_group(kind):
    hardware, group = cluster("a100"), Group("g", 12, 4)
    everyone = [split_by_domain(range(start, 48, 4), 8) for start in range(4)]
    (whole,) = algorithms(kind, everyone, 12, hardware, 0)
    (sampled,) = algorithms(kind, sample_groups(group, hardware, 48), 12, hardware, 0)
    flow_bytes = round(60_000 / whole.scene.load * 4096)
    scaled_bytes = flow_bytes / whole.largest_flow_share * sampled.largest_flow_share
    direct_s = program.simulate_ps(whole.scene.text, [flow_bytes], 60)[0] * 1e-12
    assert Curve.simulate(sampled.scene, 0, 60).time_s(scaled_bytes) == pytest.approx(direct_s, rel=0.03)


@needs_ns3
def test_results_are_read_from_disk_and_a_damaged_one_is_simulated_again(no_results, monkeypatch):
    def fresh_time_s(devices, size_bytes=GB):
        backend = Ns3Backend(BackendSpec(name="ns3"), cluster("a100"), devices)
        return backend.time_s(Collective("all_gather", size_bytes), Group("g", 8))

    first_s = fresh_time_s(8)
    (result,) = (program.cache_folder() / program.RESULTS_FOLDER).iterdir()
    for damage in "[12", "[]":
        result.write_text(damage)
        assert fresh_time_s(8) == first_s
    monkeypatch.setattr(program, "simulate_ps", None)
    assert fresh_time_s(4096) == first_s < fresh_time_s(8, 2 * GB)


@needs_ns3
def test_a_time_out_and_a_crash_are_named():
    with pytest.raises(InputError, match=r"backend\.timeout_s"):
        program.simulate_ps(TWO_CABLES, [10**8], 1e-3)
    with pytest.raises(InputError, match="ended with 2: usage"):
        program.simulate_ps("", [1], 60)


def test_concurrent_first_uses_compile_once(empty_cache, tmp_path, monkeypatch):
    compiler = tmp_path / "compiler"
    compiler.write_text(f'echo run >> "{tmp_path}/runs"; echo half > "$3"; sleep 0.2; echo whole > "$3"')
    monkeypatch.setenv("CXX", f"sh '{compiler}'")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: program.executable().read_text(), range(4))) == ["whole\n"] * 4
    assert (tmp_path / "runs").read_text() == "run\n"


@pytest.mark.parametrize("compiler", ["no-such-compiler", "g++ -nostdinc"])
def test_without_a_compiler_or_the_headers_it_names_the_packages(run_cli, empty_cache, monkeypatch, compiler):
    monkeypatch.setenv("CXX", compiler)
    run = run_cli("simulate", "model=llama3_8b", "devices=8", "backend=ns3", "backend.timeout_s=77")
    assert run.code == 2
    assert "libns3-dev g++" in " ".join(run.stderr.split())


def test_a_cache_that_cannot_be_written_names_the_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SHARDSWEEP_CACHE", str(tmp_path / "file"))
    with pytest.raises(InputError, match="SHARDSWEEP_CACHE"):
        program.executable()


@pytest.mark.parametrize(
    ("words", "key"),
    [("ascend_910b", "hardware.devices_per_node=128"), ("a100", "hardware.intra_node_gb_per_s=0.00001")],
)
def test_hardware_past_the_limits_is_refused(words, key):
    with pytest.raises(InputError, match=key.partition("=")[0]):
        time_s(f"{words} {key}", "all_gather", Group("g", 8), 8)


@pytest.mark.parametrize("command", ["simulate", "search", "balance stages=2", "export to=megatron"])
def test_garnet_is_refused_and_ns3_is_named(run_cli, command):
    run = run_cli(*command.split(), "model=llama3_8b", "devices=8", "backend=garnet")
    message = " ".join(run.stderr.split())
    assert run.code == 2
    assert "ASTRA-sim no longer has a Garnet front end" in message
    assert "backend=ns3" in message


def test_replay_refuses_garnet(run_cli):
    trace = Path(__file__).parents[3] / "examples/replay/mlp.txt"
    assert "backend=ns3" in run_cli("replay", f"trace={trace}", "devices=8", "backend=garnet").refusal()
