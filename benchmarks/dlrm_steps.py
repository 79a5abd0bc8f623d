"""Our DLRM step times beside published ones, all on Terabyte with sharded tables.

It then repeats the fit of two constants of conf/framework/torchrec.yaml, to the least worst error.

Usage: python benchmarks/dlrm_steps.py
"""

from dataclasses import replace
from functools import cache

from scipy.optimize import minimize

import simlib
import sweep

FITTED = (
    ("TorchRec", "a100_40gb", 8, 2048, 7.2),
    ("TorchRec, another table", "a100_40gb", 8, 2048, 10.0),
    ("TorchRec", "a100_40gb", 8, 16384, 9.8),
    ("TorchRec", "a100_40gb", 8, 65536, 12.2),
    ("TorchRec", "a100_40gb", 4, 16384, 11.2),
    ("TorchRec, tables in host memory", "a100_40gb", 1, 16384, 22.1),
)
"""Source, hardware, devices, batch and milliseconds, from facebookresearch/dlrm's torchrec_dlrm/README.MD."""
OTHERS = (
    ("TorchRec with Adagrad", "a100_40gb", 8, 16384, 17.7),
    ("NVIDIA's DeepLearningExamples, TF32", "a100", 8, 65536, 5.75),
    ("NVIDIA's DeepLearningExamples, TF32", "a100", 1, 65536, 22.8),
)
CONSTANTS = ("step_ms", "pointwise_slowdown")


@cache
def terabyte_on(hardware: str) -> simlib.Job:
    return sweep.load_job("model=dlrm_terabyte", f"hardware={hardware}")


def step_ms(hardware: str, devices: int, batch: int, **constants: float) -> float:
    job = terabyte_on(hardware)
    framework = replace(job.framework, time=replace(job.framework.time, **constants))
    job = replace(job, devices=devices, train=replace(job.train, global_batch=batch), framework=framework)
    return 1e3 * simlib.simulate(job).step_time_s


def main() -> None:
    for source, hardware, devices, batch, published_ms in (*FITTED, *OTHERS):
        ours = step_ms(hardware, devices, batch)
        job = f"{devices} x {hardware}, batch {batch}"
        print(
            f"{source}, {job}: {published_ms} ms published, {ours:.1f} ours ({ours / published_ms - 1:+.0%})"
        )

    def worst_error(values: list[float]) -> float:
        constants = dict(zip(CONSTANTS, map(float, values), strict=True))
        return max(abs(step_ms(*job, **constants) / published_ms - 1) for _, *job, published_ms in FITTED)

    fit = minimize(worst_error, [5.0, 2.5], method="Nelder-Mead", options={"xatol": 0.01, "fatol": 1e-3})
    print("Fitted:", ", ".join(f"{name}={value:.3g}" for name, value in zip(CONSTANTS, fit.x, strict=True)))


if __name__ == "__main__":
    main()
