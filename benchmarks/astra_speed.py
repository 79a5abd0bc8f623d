"""Time one of ASTRA-sim's recorded cases in process, beside the CPU time that ASTRA-sim took.

Usage: python benchmarks/astra_speed.py CASES.jsonl [CASE]

Ours is the median CPU time to read the three files, build the graph and run it, with a new backend each
time. Python's start is left out, as is the conversion to Chakra traces that ASTRA-sim needs.
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import sweep
from simlib.formats.astra_cluster import read_network, read_system
from simlib.formats.traces.astra_text import read_trace
from simlib.formats.traces.trace import Target
from simlib.graph.runner import run_graph
from simlib.network.astra import AstraBackend
from simlib.spec.job import BackendSpec

REPEATS = 21


def main(cases: str, name: str = "w_hybrid_tf96_ring64") -> None:
    case = next(case for case in map(json.loads, Path(cases).read_text().splitlines()) if case["id"] == name)
    hardware = sweep.load_job().hardware
    with TemporaryDirectory() as folder:
        workload, system, network = (Path(folder, file) for file in ("workload", "system", "network"))
        workload.write_text(case["workload"])
        system.write_text(json.dumps(case["system"]))
        network.write_text(case["network"])
        for run in case["runs"]:
            times_s = []
            for _ in range(REPEATS):
                start_s = time.process_time()
                spec = BackendSpec(
                    name="astra",
                    system=read_system(system),
                    network=read_network(network),
                    congestion=run["congestion"],
                )
                trace = read_trace(
                    workload, Target(devices=case["npus"], passes=case["passes"], backend=spec)
                )
                (times,) = run_graph(trace.graph, AstraBackend(spec, hardware, case["npus"]))
                times_s.append(time.process_time() - start_s)
            ours_s = median(times_s)
            print(
                f"{name}, aware {run['congestion']}: {times.end_ns:,.0f} ns against {run['total_ns']:,}; "
                f"{ours_s * 1e3:.1f} ms against {run['cpu_s']} s, {run['cpu_s'] / ours_s:,.0f} times faster"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
