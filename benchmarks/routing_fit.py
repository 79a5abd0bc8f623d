"""Fit ``routing.spread`` to published expert loads and to dropless runs, and print it with its residuals.

Usage: python benchmarks/routing_fit.py DATA

DATA holds runs.csv, more_runs.csv and expert_loads/. The drift and the variance's power are measured on
the last, and the rest is fitted.
"""

import sys
from collections import defaultdict
from dataclasses import asdict, replace
from math import log
from pathlib import Path

import numpy as np
from scipy.optimize import brentq, least_squares

import simlib
import sweep
from simlib import Job
from simlib.experts import Slots, device_loads, imbalance, place
from simlib.experts.fluctuation import lasting_loads, micro_batches, variation
from simlib.experts.score import shares
from simlib.formats.experts.counts import Hints
from simlib.formats.experts.loads import read_windows
from simlib.formats.measured.cells import Cells
from simlib.formats.measured.runs import run_job
from simlib.formats.table import read_table
from simlib.spec.routing import Routing, Spread

WHOLE_SET, TRAINING_BATCH, EP_64 = 2**40, 2**17, 64 * 4096
"""Tokens counted together. The second is a guess, since its source gives none."""
# (experts, top-k, balancing, devices, tokens, whether the lasting part is placed away, max/mean, source)
LOADS = (
    (8, 2, "aux_loss", 8, 2560, False, 1.08, "shawntan/scattermoe, issue 10; top-2 is assumed"),
    (16, 4, "aux_loss", 16, TRAINING_BATCH, False, 1.39, "arXiv 2502.15451"),
    (16, 4, "bias", 16, TRAINING_BATCH, False, 1.13, "arXiv 2502.15451"),
    (64, 8, "aux_loss", 64, TRAINING_BATCH, False, 1.72, "arXiv 2502.15451"),
    (64, 8, "bias", 64, TRAINING_BATCH, False, 1.34, "arXiv 2502.15451"),
    (64, 6, "aux_loss", 64, WHOLE_SET, False, 1.62, "arXiv 2408.15664, the mean of two models"),
    (64, 6, "bias", 64, WHOLE_SET, False, 1.04, "arXiv 2408.15664"),
    (128, 8, "aux_loss", 64, EP_64, False, 2.23, "UltraEP, GLM-4.5-106B"),
    (128, 8, "aux_loss", 64, EP_64, False, 2.86, "UltraEP, Qwen3-235B"),
    (256, 8, "bias", 64, EP_64, False, 1.30, "UltraEP, DeepSeek-V3"),
    (128, 8, "aux_loss", 64, EP_64, True, 1.34, "UltraEP, both models with EPLB"),
    (256, 8, "bias", 64, EP_64, True, 1.28, "UltraEP, DeepSeek-V3 with EPLB"),
)
MIXTRAL = "hardware=h100 parallelism.tp=2 parallelism.ep=8 parallelism.zero=1 model=mixtral_8x7b "
RUNS = {  # Megatron-LM's release test, and its issue 756
    MIXTRAL + "devices=128 train.global_batch=256 parallelism.pp=8 parallelism.etp=2 model.layers=56 "
    "model.hidden=6144 model.ffn_hidden=16384 model.heads=48 model.vocab=32768": 6.85,
    MIXTRAL + "devices=16 train.global_batch=128 train.seq_len=2048 parallelism.etp=2": 5.4,
}
FAMILIES = ("dsv2lite", "dsv3_decode", "dsv3_prefill", "gptoss20b", "qwen3_30b_first5")
ONE_MIX = ("dsv3_decode", "dsv3_prefill")
"""These windows share a mix of data, as a training job's do. In the other sets, each is another task."""
# Each constant's first estimate, and how far its logarithm is expected to move.
PRIORS = {
    "aux_loss_lasting": (0.1, 2.0),
    "bias_lasting": (0.01, 2.0),
    "aux_loss_changing": (0.05, 2.0),
    "bias_changing": (0.05, 2.0),
    "sparsity_power": (0.5, 0.2),
    "doubling_tokens": (4096.0, 1.0),
}
DEVICE_ERROR, EXPERT_ERROR, TWIN_ERROR, RUN_ERROR = 0.1, 0.25, 0.05, 0.25
"""The errors that are expected: of a max/mean over the devices of a large run, of one over the experts of a
small model, of the ratio of twin runs, and of a source's own times."""
LAYERS = 64


def recorded(folder: Path) -> list[np.ndarray]:
    """Return [window, layer, expert] for each model and kind of traffic."""
    families = (read_windows(sorted(folder.glob(f"{family}*")), Hints()) for family in FAMILIES)
    return [shares(np.array([each.loads[each.loads.any(axis=1)] for each in read])) for read in families]


def variance_power(windows: np.ndarray) -> float:
    """Return the slope of an expert's variance between windows on its mean load, both as logarithms."""
    mean, variance = windows.mean(axis=0).ravel(), windows.var(axis=0).ravel()
    is_used = (mean > 0.3 * mean.mean()) & (variance > 0)  # for the others, counting noise is all there is
    return np.polyfit(np.log(mean[is_used]), np.log(variance[is_used]), 1)[0]


def drift(windows: np.ndarray, power: float) -> float:
    """Return the sigma under which a placement for one window scores what it really does on the others."""
    devices, real, placed = max(4, windows.shape[2] // 8), [], []
    for index, window in enumerate(windows):
        placement = place(window[np.newaxis], Slots(devices), quick=True)
        real += [imbalance(device_loads(other, placement, devices)) for other in np.delete(windows, index, 0)]
        placed.append(placement)
    lasting = lasting_loads(windows, placed, devices, power)
    return brentq(lambda sigma: micro_batches(lasting, sigma, 0).max(axis=2).mean() - np.mean(real), 0, 3)


def busiest(
    spread: Spread, experts: int, top_k: int, own: str, devices: int, tokens: int, placed: bool
) -> float:
    routing = Routing(skew=None, spread=spread)
    lasting = 0.0 if placed else routing.lasting_sigma(own, experts, top_k)
    changing = 0.0 if tokens == WHOLE_SET else routing.changing_sigma(own, experts, top_k, tokens)
    windows = np.exp(lasting * np.random.default_rng(0).standard_normal((1, LAYERS, experts)))
    in_order = np.tile(np.arange(experts), (LAYERS, 1))
    return float(
        micro_batches(lasting_loads(windows, [in_order], devices, spread.variance_power), changing, 0)
        .max(axis=2)
        .mean()
    )


def timed_runs(folder: Path) -> list[tuple[str, Job, float]]:
    """Return the source, the job and the step time of each run that spreads its experts."""
    runs, bases = (
        [("megatron_lm", sweep.load_job(*words.split()), time_s) for words, time_s in RUNS.items()],
        {},
    )
    for name in ("runs.csv", "more_runs.csv"):
        table = read_table(folder / name)
        for cells in (Cells(table, record) for record in table.records_below(0)):
            if (cells.count("ep") or 1) > 1 and (time_s := cells.number("step_time_s")):
                words = f"hardware={cells.text('hardware')}", f"framework={cells.text('framework')}"
                bases[words] = bases.get(words) or sweep.load_job(*words)
                runs.append((cells.text("source"), run_job(cells, bases[words]), time_s))
    return runs


def step_s(job: Job, spread: Spread) -> float:
    return simlib.simulate(replace(job, routing=replace(job.routing, spread=spread))).step_time_s


def residuals(spread: Spread, runs: list[tuple[str, Job, float]]) -> dict[str, tuple[float, float]]:
    """Return the logarithm of each prediction over its measurement, with the error that is expected of it."""
    found = {
        f"{row[6]} on {row[0]} experts: {row[7]}": (
            log(busiest(spread, *row[:6]) / row[6]),
            DEVICE_ERROR if row[3] < row[0] else EXPERT_ERROR,
        )
        for row in LOADS
    }
    balanced, by_source = {job: time_s for _, job, time_s in runs if job.routing.is_even}, defaultdict(list)
    for source, job, time_s in (run for run in runs if not run[1].routing.is_even):
        error, twin = log(step_s(job, spread) / time_s), replace(job, routing=replace(job.routing, skew=0.0))
        if twin in balanced:  # other errors cancel
            error -= log(step_s(twin, spread) / balanced[twin])
            found[f"{time_s:g} s over its balanced twin: {source}"] = error, TWIN_ERROR
        else:
            by_source[source].append(error)
    return found | {
        f"{len(each)} runs: {name}": (np.median(each), RUN_ERROR) for name, each in by_source.items()
    }


def main() -> None:
    folder = Path(sys.argv[1])
    runs, families = timed_runs(folder), recorded(folder / "expert_loads")
    power = float(np.median([variance_power(windows) for windows in families]))
    drifts = [drift(windows, power) / variation(windows) for windows in families]
    measured = {
        "variance_power": power,
        "drift": float(np.mean([drifts[FAMILIES.index(family)] for family in ONE_MIX])),
    }
    firsts, widths = np.array(list(PRIORS.values())).T

    def spread_at(moves: np.ndarray) -> Spread:
        return Spread(**dict(zip(PRIORS, (firsts * np.exp(moves)).tolist(), strict=True)), **measured)

    def scaled(moves: np.ndarray) -> list[float]:
        return [error / width for error, width in residuals(spread_at(moves), runs).values()] + list(
            moves / widths
        )

    spread = spread_at(least_squares(scaled, np.zeros(len(PRIORS)), loss="soft_l1", ftol=1e-3).x)
    for name, value in asdict(spread).items():
        print(f"{name}: {value:.3g}")
    print("drifts:", *(f"{family} {sigma:.2f}" for family, sigma in zip(FAMILIES, drifts, strict=True)))
    for name, (error, _) in residuals(spread, runs).items():
        print(f"{np.expm1(error):+6.0%}  {name}")


if __name__ == "__main__":
    main()
