"""Our DLRM step times beside published ones, all on Terabyte with sharded tables. We fitted nothing to them.

Usage: python benchmarks/dlrm_steps.py
"""

import simlib
import sweep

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
        print(f"{source}, {devices} x {hardware}, batch {batch}: {published_ms} ms, ours {step_ms(*job):.1f}")


if __name__ == "__main__":
    main()
