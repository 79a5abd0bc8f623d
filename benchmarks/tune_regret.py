"""Play measured sweeps as the cluster, and measure how far each way of choosing runs ends from the best.

Usage: python benchmarks/tune_regret.py DATA [KEPT]

DATA is the folder that `calibrate refit.data=` takes. Each sweep is predicted by a fit that has not seen its
source. Those fits take ten minutes, so they are kept in the file KEPT if one is named.

Regret is the fastest run so far over the sweep's fastest, less one: the mean over the sources. Until a run
has worked, it is that of the sweep's slowest layout.
"""

import pickle
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, median

import optuna

from simlib import Job, simulate
from simlib.formats.measured.training_log import Measured
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.measurements import Sample, read_measurements
from sweep.accuracy.software import refit
from sweep.config.arguments import Arguments
from sweep.config.presets import SHIPPED
from sweep.config.tree import flatten
from sweep.config.yaml_file import read_yaml
from sweep.real_runs.chooser import most_promising
from sweep.real_runs.time_belief import TimeBelief

CHECKPOINTS = (1, 3, 5, 8)
FEWEST_LAYOUTS = 9
"""More than the runs, so that no way of choosing can try them all."""
TPE_SEEDS = 10

Sweep = dict[Job, Measured]


def held_out(data: Path, kept: Path | None) -> list[Sample]:
    if kept and kept.exists():
        return pickle.loads(kept.read_bytes())
    tables = (read_measurements(path, Presets(Arguments())) for path in sorted(data.glob("*runs.csv")))
    skipped = read_yaml(SHIPPED / "calibrate.yaml")["refit"]["skip"]
    samples = refit([run for table in tables for run in table.samples if run.source not in skipped]).held_out
    if kept:
        kept.write_bytes(pickle.dumps(samples))
    return samples


def sweeps_of(samples: list[Sample]) -> dict[tuple[str, str], Sweep]:
    """Return the sweeps by source and name. A layout that was run several times has its median time."""
    rows = defaultdict(lambda: defaultdict(list))
    for each in samples:
        if each.sweep and (each.step_time_s or each.oom):
            job = replace(each.job, hardware=each.hardware, framework=each.framework)
            rows[each.group, each.sweep][job].append(each)
    sweeps = {name: {job: measured(runs) for job, runs in jobs.items()} for name, jobs in rows.items()}
    return {
        name: sweep
        for name, sweep in sweeps.items()
        if len(sweep) >= FEWEST_LAYOUTS and sum(not each.out_of_memory for each in sweep.values()) > 1
    }


def measured(runs: list[Sample]) -> Measured:
    timed = [run for run in runs if run.step_time_s]
    if not timed:
        return Measured(out_of_memory=True)
    peak_gib = timed[0].peak_memory_gib if timed[0].memory_kind == "allocated" else None
    time_s = median(run.step_time_s for run in timed)
    return Measured(step_time_s=time_s, peak_memory_gib=peak_gib, memory_kind=peak_gib and "allocated")


def in_order(sweep: Sweep) -> list[Job]:
    results = {job: simulate(job) for job in sweep}
    return sorted(sweep, key=lambda job: (results[job].status != "ok", results[job].step_time_s))


def tuned(sweep: Sweep) -> list[Job]:
    times, jobs = TimeBelief(seed=0), in_order(sweep)
    runs = {jobs[0]: sweep[jobs[0]]}
    while len(runs) < max(CHECKPOINTS):
        if (job := most_promising(times, [job for job in jobs if job not in runs], runs)) is None:
            break
        runs[job] = sweep[job]
    return list(runs)


def by_tpe(sweep: Sweep, seed: int) -> list[Job]:
    """Each proposal stands for the untried layout that differs from it in the fewest keys."""
    points = {
        job: flatten({"layout": asdict(job.parallelism), "framework": asdict(job.framework)}) for job in sweep
    }
    values = {
        key: sorted({str(point[key]) for point in points.values()}) for key in next(iter(points.values()))
    }
    axes = {key: optuna.distributions.CategoricalDistribution(v) for key, v in values.items() if len(v) > 1}
    sampler = optuna.samplers.TPESampler(n_startup_trials=3, seed=seed)
    study, runs = optuna.create_study(sampler=sampler), []
    for _ in range(max(CHECKPOINTS)):
        trial = study.ask(axes)
        untried = [job for job in sweep if job not in runs]
        runs.append(min(untried, key=lambda job: sum(str(points[job][k]) != trial.params[k] for k in axes)))
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
        params = {key: str(points[runs[-1]][key]) for key in axes}
        time_s = sweep[runs[-1]].step_time_s or float("inf")
        study.add_trial(optuna.trial.create_trial(params=params, distributions=axes, value=time_s))
    return runs


def regrets(sweep: Sweep, runs: list[Job]) -> list[float]:
    times_s = [each.step_time_s for each in sweep.values() if each.step_time_s]
    found_s = [sweep[job].step_time_s or max(times_s) for job in runs]
    return [min(found_s[:count]) / min(times_s) - 1 for count in CHECKPOINTS]


def means(rows: list[list[float]]) -> list[float]:
    return [*map(fmean, zip(*rows, strict=True))]


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sweeps = sweeps_of(held_out(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None))
    ways = {
        "tune": lambda sweep: [tuned(sweep)],
        "our first choices, in order": lambda sweep: [in_order(sweep)[: max(CHECKPOINTS)]],
        "TPE, with no simulator": lambda sweep: [by_tpe(sweep, seed) for seed in range(TPE_SEEDS)],
    }
    print(f"{len(sweeps)} sweeps from {len({source for source, _ in sweeps})} sources")
    print(f"| Runs chosen by | Source | {' | '.join(f'{count} runs' for count in CHECKPOINTS)} | Runs made |")
    for way, choose in ways.items():
        by_source = defaultdict(list)
        for (source, _), sweep in sweeps.items():
            by_source[source] += [[*regrets(sweep, runs), len(runs)] for runs in choose(sweep)]
        rows = {source: means(each) for source, each in by_source.items()}
        for source, (*shares, runs) in (rows | {"all": means(list(rows.values()))}).items():
            print(f"| {way} | {source} | {' | '.join(f'{share:.1%}' for share in shares)} | {runs:.1f} |")


if __name__ == "__main__":
    main()
