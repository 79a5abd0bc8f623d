"""Our DLRM step times beside published ones, all on Terabyte with sharded tables. We fitted nothing to them.

Usage: python benchmarks/dlrm_steps.py
"""

import simlib
import sweep

LEAN = (
    "framework.time.step_ms=0.1",
    "framework.time.host_kernel_us=10",
    "framework.time.host_collective_us=10",
)
PUBLISHED = (
    ("TorchRec's README", "a100_40gb", 8, 2048, 10.0),
    ("TorchRec's README", "a100_40gb", 8, 16384, 17.7),
    ("NVIDIA's DeepLearningExamples", "a100", 8, 65536, 3.97),
    ("NVIDIA's DeepLearningExamples", "a100", 1, 65536, 16.3),
)


def step_ms(*words: str) -> float:
    return 1e3 * simlib.simulate(sweep.load_job("model=dlrm_terabyte", *words)).step_time_s


def main() -> None:
    for source, hardware, devices, batch, published_ms in PUBLISHED:
        job = (f"hardware={hardware}", f"devices={devices}", f"train.global_batch={batch}")
        ours = f"{step_ms(*job):.1f} ms by default, {step_ms(*job, *LEAN):.1f} with a lean host"
        print(f"{source}, {devices} x {hardware}, batch {batch}: {published_ms} ms published, {ours}")


if __name__ == "__main__":
    main()
