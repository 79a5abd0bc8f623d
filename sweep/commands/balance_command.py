"""``balance``: the problem that its keys, ``config=`` and the layers give, in that order; and the answer."""

import warnings
from dataclasses import replace
from typing import Any

from simlib.balance.job_layers import layers_of
from simlib.balance.problem import Layers, Problem
from simlib.balance.solver import balance
from simlib.formats.stages import assignment, mindformers, sapp
from simlib.pipeline.timeline import pipeline_named
from simlib.spec.arrays import Ints
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.rules import schedule_fault
from simlib.spec.schedules import SCHEDULES
from sweep.commands.output import publish
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.keys.balance_keys import Keys, LayerKeys
from sweep.config.layers import load_keys
from sweep.config.request import load_request
from sweep.config.schema import key_types
from sweep.report.balance import BalanceReport
from sweep.report.names import job_title

Settings = dict[str, Any]
SHAPE = ("schedule", "stages", "chunks", "microbatches")
SETTINGS = (*SHAPE, "memory_limit_mb", "constant_memory_mb", "p2p_time_ms", "p2p", "seed", "effort")


def run(arguments: Arguments) -> None:
    keys, problem, settings, given = _load(arguments)
    report = BalanceReport(problem, settings, balance(problem, keys.seed, keys.effort, given), given)
    publish(report, keys, run_folder(keys), f"balance {settings['source']}", settings)


def _load(arguments: Arguments) -> tuple[LayerKeys, Problem, Settings, Ints | None]:
    """Return the keys, the problem, every setting as it was resolved, and the user's own assignment."""
    if arguments.values.get("layers") and "experiment" not in arguments.values:
        for key in arguments.values:
            if key.partition(".")[0] not in key_types(LayerKeys):
                raise InputError(f"layers= takes the place of a job: leave out {key}, or layers")
        keys = load_keys(LayerKeys, arguments)
    else:
        request = load_request(Keys, arguments)
        keys = request.keys
    config = sapp.read_config(keys.config) if keys.config else sapp.Config({})
    asked = config.settings | {key: getattr(keys, key) for key in SETTINGS if getattr(keys, key) is not None}
    if keys.layers:
        layers, constant_mb = sapp.read_layers(keys.layers, config.use_backward_time)
        settings = {"source": keys.layers.name, "constant_memory_mb": constant_mb, "p2p_time_ms": 0.0}
        settings |= {"p2p": "blocking"} | _with_schedule(asked, config.less_memory)
    else:
        layers, settings = _from_job(request.job, asked, config.less_memory)

    for key in SETTINGS:
        if key not in settings:
            raise InputError(f"{key} has no value: set {key}=..., or give it in config=FILE")
    total = sum(group.count for group in layers.body)
    if config.layers not in (None, total):
        raise InputError(f"{keys.config}: num_layer is {config.layers}, and the model has {total}; mend one")
    problem = _problem(layers, settings)
    given = None
    if keys.assignment:
        form = assignment if keys.assignment.suffix.lower() == ".json" else mindformers
        given = form.read_assignment(keys.assignment, problem)
    return keys, problem, settings, given


def _with_schedule(asked: Settings, less_memory: bool) -> Settings:
    """Let the chunks follow the schedule, or the schedule the chunks."""
    spec = SCHEDULES.get(asked.get("schedule", "1f1b"))
    chunks = asked.get("chunks", (spec.chunks or 2) if spec else 1)
    interleaved = "interleaved_low_memory" if less_memory else "interleaved"
    return {"chunks": chunks, "schedule": interleaved if chunks > 1 else "1f1b"} | asked


def _from_job(job: Job, asked: Settings, less_memory: bool) -> tuple[Layers, Settings]:
    knobs = {"stages": "pp", "chunks": "vpp", "schedule": "schedule"}
    pinned = {key: getattr(job.parallelism, knob) for key, knob in knobs.items() if knob in job.pinned}
    settings = _with_schedule(pinned | asked, less_memory)
    if "stages" not in settings:
        raise InputError("give layers=FILE, or a job with its stages: for example model=llama3_8b stages=4")
    if chosen := sorted(job.pinned & {"stages", "recompute", "recompute_layers"}):
        warnings.warn(f"balance chooses these itself, and ignores yours: {', '.join(chosen)}", stacklevel=1)
    layout = job.parallelism.but(stages="even", **{knob: settings[key] for key, knob in knobs.items()})
    job = replace(job, parallelism=layout)
    priced = layers_of(job)._asdict()
    layers = priced.pop("layers")
    priced |= {"source": job_title(job), "microbatches": job.microbatches, "p2p": "overlapped"}
    return layers, priced | settings


def _problem(layers: Layers, settings: Settings) -> Problem:
    shape = [settings[key] for key in SHAPE]
    if fault := schedule_fault(*shape):
        raise InputError(fault)
    is_blocking = settings["p2p"] == "blocking" and settings["p2p_time_ms"] > 0
    pipeline = pipeline_named(*shape, is_blocking)
    limits = (float(settings[key]) for key in ("memory_limit_mb", "constant_memory_mb", "p2p_time_ms"))
    problem = Problem(layers, pipeline, *limits)
    if pipeline.warning:
        warnings.warn(pipeline.warning, stacklevel=1)
    return problem
