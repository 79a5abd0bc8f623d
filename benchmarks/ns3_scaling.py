"""Measure what the ns3 backend loses by scaling small runs, and by simulating part of the cluster.

Usage: ns3_scaling.py [PACKET_HOPS]

Each case's step is also sent whole, packet by packet, at the size that takes PACKET_HOPS (300,000).
The cost of a search's collectives comes first. PACKET_HOPS of 0 stops there.
"""

import os
import sys
from itertools import product
from statistics import median
from tempfile import TemporaryDirectory

from simlib.network.ns3.backend import Curve, Ns3Backend
from simlib.network.ns3.program import PACKET_BYTES, executable, simulate_ps
from simlib.network.ns3.sample import group_starts, sample_groups, split_by_domain
from simlib.network.ns3.traffic import algorithms
from simlib.spec.job import BackendSpec
from simlib.spec.operations import Collective, Group
from sweep import load_job

PCIE = "a100 hardware.intra_node_topology=pcie hardware.intra_node_gb_per_s=32"
CASES = [  # hardware, devices, group size, stride
    ("a100", 8, 8, 1),
    ("h100", 64, 64, 1),
    ("h100", 128, 16, 8),
    ("a100", 111, 37, 3),
    ("a100 hardware.oversubscription=4", 128, 64, 2),
    ("a100 hardware.oversubscription=4", 72, 36, 1),
    ("ascend_910b", 64, 64, 1),
    ("ascend_910c", 128, 64, 2),
    (PCIE, 96, 24, 4),
]
KINDS = ("all_reduce", "all_to_all", "send_recv")


def errors(
    words: str, devices: int, group: Group, kind: str, packet_hops: float
) -> tuple[float, float, float]:
    """Return the collective's bytes, the error of scaling alone, and that of scaling the sampled cluster."""
    hardware, spec = load_job(*f"hardware={words}".split()).hardware, BackendSpec(name="ns3")
    hop_s = Ns3Backend(spec, hardware, devices).hop_s(group)
    everyone = [
        split_by_domain(
            range(start, start + group.size * group.stride, group.stride), hardware.devices_per_supernode
        )
        for start in group_starts(group, devices)
    ]
    whole, sampled = (
        algorithms(kind, groups, group.size, hardware, hop_s)[-1]
        for groups in (everyone, sample_groups(group, hardware, devices))
    )
    flow_bytes = round(packet_hops / whole.scene.load * PACKET_BYTES)
    size_bytes = flow_bytes / whole.largest_flow_share
    direct_s = simulate_ps(whole.scene.text, [flow_bytes], spec.timeout_s)[0] * 1e-12 - hop_s
    scaled_s, sampled_s = (
        Curve.simulate(way.scene, hop_s, spec.timeout_s).time_s(size_bytes * way.largest_flow_share)
        for way in (whole, sampled)
    )
    return size_bytes, scaled_s / direct_s - 1, sampled_s / direct_s - 1


def cpu_s() -> float:
    return sum(os.times()[:4])


def report_cost(words: str = "h100", devices: int = 4096) -> None:
    """Time every power-of-two group of a cluster, from an empty cache and then from the full one."""
    hardware = load_job(f"hardware={words}").hardware
    powers = [2**power for power in range(devices.bit_length())]
    groups = [
        Group("g", size, stride) for size, stride in product(powers[1:], powers) if size * stride <= devices
    ]
    start_s = cpu_s()
    executable()
    print(f"compiling: {cpu_s() - start_s:.1f} CPU s")
    for cache in "empty", "full":
        backend, start_s = Ns3Backend(BackendSpec(name="ns3"), hardware, devices), cpu_s()
        times_s = [backend.time_s(Collective(kind, 1e9), group) for kind, group in product(KINDS, groups)]
        print(f"{len(times_s)} collectives, {devices} {words}, {cache} cache: {cpu_s() - start_s:.1f} CPU s")


def report_errors(packet_hops: float) -> None:
    rows = []
    print("      MB   scaled  sampled  case")
    for words, devices, size, stride in CASES:
        for kind in KINDS:
            size_bytes, scaled, sampled = errors(words, devices, Group("g", size, stride), kind, packet_hops)
            rows.append((abs(scaled), abs(sampled)))
            case = f"{kind} of {size}, stride {stride}, on {devices} of {words}"
            print(f"{size_bytes / 1e6:8.1f} {scaled:+8.2%} {sampled:+8.2%}  {case}", flush=True)
    for name, column in zip(("scaled", "scaled and sampled"), zip(*rows, strict=True), strict=True):
        print(f"{name}: median {median(column):.2%}, worst {max(column):.2%}, over {len(column)} cases")


def main() -> None:
    packet_hops = float(sys.argv[1]) if len(sys.argv) > 1 else 300_000
    with TemporaryDirectory() as folder:
        os.environ["SHARDSWEEP_CACHE"] = folder
        report_cost()
        if packet_hops:
            report_errors(packet_hops)


if __name__ == "__main__":
    main()
