"""How far a replay of ``export to=astra`` lies from ``simulate``, on seeded random layouts with no overlap.

Usage: export_gap.py [LAYOUTS]    LAYOUTS for each model and backend; 12 by default.
"""

import random
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import simlib
import sweep
from simlib.formats.launch.astra_export import job_files
from simlib.formats.traces.chakra import read_trace
from simlib.formats.traces.trace import Target
from simlib.graph.runner import run_graph
from simlib.network import backend_for, dimensions_of
from sweep.files import write_files
from sweep.report.names import layout_name
from sweep.study.space import Space

MODELS = (("model=llama3_8b", "framework=generic"), ("model=mixtral_8x7b", "framework=megatron"))
OFF = [
    f"framework.{name}=false"
    for name in ("tp_overlap", "dp_overlap", "zero_prefetch", "ep_overlap", "p2p_overlap")
]


def gap(job: simlib.Job) -> float:
    target = Target(backend=job.backend, dimensions=partial(dimensions_of, job.backend, job.hardware))
    with TemporaryDirectory() as folder:
        write_files(job_files(job), Path(folder))
        graph = read_trace(Path(folder, "workload.0.et"), target).graph
    times = run_graph(graph, backend_for(job.backend, job.hardware, job.devices))
    return max(each.end_ns for each in times) / 1e9 / (simlib.simulate(job).step_time_s or 0) - 1


def random_layout(space: Space, rng: random.Random) -> simlib.Parallelism:
    while True:
        shape = rng.choice(space.shapes)
        variant = shape.but(**rng.choice(space.variants(shape)))
        if pipelines := space.pipelines(variant):
            return variant.but(**rng.choice(pipelines), **rng.choice(space.techniques(shape)))


def main(count: int) -> None:
    warnings.simplefilter("ignore")
    for model in MODELS:
        for backend in ("backend=analytical", "backend=astra"):
            job = sweep.load_job(
                *model, backend, *OFF, "devices=16", "train.global_batch=16", "routing.skew=0.5"
            )
            job = replace(job, model=replace(job.model, layers=4))
            space, rng = Space(job), random.Random(0)
            layouts = [random_layout(space, rng) for _ in range(count)]
            gaps = {layout: abs(gap(job.with_layout(layout))) for layout in layouts}
            worst = max(gaps, key=gaps.__getitem__)
            figures = f"median {median(gaps.values()):.2%}, worst {gaps[worst]:.2%} ({layout_name(worst)})"
            print(model[0], backend, figures, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 12)
