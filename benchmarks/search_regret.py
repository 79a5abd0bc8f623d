"""Measure how far each sampler alone ends from the optimum, after so many trials.

Usage: python benchmarks/search_regret.py [SEEDS]

Regret is the best step time so far over the exhaustive search's, less one. Each cell is the mean and the
worst over the seeds, part-way through a search of the default length.
"""

import sys
import time
from statistics import mean

import sweep
from sweep import SearchSettings

JOBS = {
    "dense": "model=llama3_8b hardware=a100 devices=256 train.global_batch=256 framework=generic",
    "MoE": "model=mixtral_8x7b hardware=h100 devices=32 train.global_batch=64",
}
SAMPLERS = ("tpe", "gp", "nsga2", "random")
CHECKPOINTS = (5, 10, 20, 40)


def main() -> None:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10)
    print(f"| Job | Sampler | {' | '.join(f'{trials} trials' for trials in CHECKPOINTS)} | CPU s |")
    for name, words in JOBS.items():
        job = sweep.load_job(*words.split(), "parallelism.schedule=1f1b")
        optimum_s = sweep.search(job, SearchSettings(sampler="exhaustive")).best.step_time_s
        for sampler in SAMPLERS:
            start = time.process_time()
            histories = [
                sweep.search(job, SearchSettings(sampler=sampler, seed=seed, prove=False)).history
                for seed in seeds
            ]
            cpu_s = (time.process_time() - start) / len(seeds)
            cells = []
            for trials in CHECKPOINTS:
                regrets = [
                    min(one.step_time_s for one in past[:trials]) / optimum_s - 1 for past in histories
                ]
                cells.append(f"{mean(regrets):.1%}, {max(regrets):.1%}")
            print(f"| {name} | {sampler} | {' | '.join(cells)} | {cpu_s:.1f} |", flush=True)


if __name__ == "__main__":
    main()
