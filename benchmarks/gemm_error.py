"""Our GEMM times beside DeepFlow's formula, against the measured A100 rows of a table of GEMMs.

Usage: python benchmarks/gemm_error.py DATA_FOLDER

Our constants were fitted to these rows, and DeepFlow's were not: they are those of its A100 file.
"""

import sys
from pathlib import Path
from statistics import fmean

from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.measurements import read_measurements


def deepflow_us(m: int, n: int, k: int) -> float:
    """Return what DeepFlow's tile search comes to on its A100, except where k is very small."""
    return 9 + max(m * n * (2 * k - 1) / 233.90208e6, 2 * (m * k + k * n) / 2.132451262464e6 + 0.1)


def main() -> None:
    samples = read_measurements(Path(sys.argv[1], "gemms.csv"), Presets()).samples
    rows = [(sample.work.kernels[0][:3], sample) for sample in samples if sample.hardware.name == "a100"]
    for name, least in (("all", 1), ("m, n and k of 1,024 or more", 1024)):
        chosen = [(shape, sample) for shape, sample in rows if min(shape) >= least]
        ours = fmean(abs(sample.predict() / sample.time_us - 1) for _, sample in chosen)
        theirs = fmean(abs(deepflow_us(*shape) / sample.time_us - 1) for shape, sample in chosen)
        print(f"{name}: {len(chosen)} rows, shardsweep {ours:.1%}, DeepFlow {theirs:.1%}")


if __name__ == "__main__":
    main()
