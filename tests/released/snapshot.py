"""Keep what a release stores, and its interface, for every later one to be tested against.

usage: python -m tests.released.snapshot
Run it once for each release. It makes a folder named after the version, which is never edited afterwards.
"""

import contextlib
import dataclasses
import inspect
import json
import shutil
import sqlite3
import tempfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import simlib
import sweep
from simlib.formats.launch.targets import targets
from simlib.formats.traces.registry import FORMATS
from simlib.spec.schedules import SCHEDULES
from sweep.commands import COMMANDS
from sweep.config.presets import GROUPS, preset_files
from sweep.config.schema import ALIASES, key_types, options_of
from sweep.config.tracking import BACKLOGS
from sweep.tracking.backlog import Batch, Head, write_batch, write_head
from tests.support import run_cli

ROOT = Path(__file__).parents[2]
PLACE = "/PROJECT"
"""Stands for the working folder in the kept files."""
JOB = ["model.layers=4", "devices=8", "train.global_batch=16", "train.seq_len=1024"]
FEW = [*JOB, "parallelism.cp=1", "parallelism.pp=1", "parallelism.offload=none"]
STUDY = ["search.study=kept", "search.prove=false", "search=random"]
UNUSUAL = ["hardware.hbm_gib=70", "framework.time.step_ms=3", "routing.seed=5"]
UNUSUAL += ["tokens=1e9", "price_per_device_hour=2"]
OTHER_JOBS = {
    "experts": ["model=deepseek_v3", "model.layers=4", "parallelism.ep=8"],
    "dlrm": ["model=dlrm_kaggle", "parallelism.embedding=cache"],
    "gemms": ["model=gemms", "model.path=examples/gemms/mat_dims.txt", "backend=astra"],
    "hf": ["model=hf", "model.path=examples/models/config.json"],
    "lora": [
        "framework=deepspeed",
        "train.lora_rank=8",
        "parallelism.zero=3",
        "parallelism.offload=optimizer",
    ],
    "placed": [
        *(
            "model=qwen3_30b_a3b",
            "model.layers=13",
            "model.dense_layers=1",
            "model.experts=32",
            "parallelism.ep=8",
        ),
        *("routing.loads=examples/place/loads.csv", "parallelism.placement=global"),
    ],
}
CALLS = {
    "simulate": [*JOB, *UNUSUAL, "parallelism.tp=2", "parallelism.pp=2"],
    "search": [*JOB, *STUDY, "search.trials=2"],
    "size": [*FEW, "tokens=1e9", "days=9", "downtime.device_mtbf_hours=1e4", "downtime.write_gb_per_s=1"],
    "tune": [*FEW, f"launcher={Path(__file__).with_name('launcher.sh')}", "search.study=kept", "runs=1"],
    "export": [*JOB, "to=megatron", "parallelism.tp=8"],
    "balance": ["layers=examples/balance/layers.json", "config=examples/balance/pipeline.yaml", "effort=0.1"],
    "place": ["loads=examples/place/loads.csv", "devices=8", "redundant=8"],
    "cache": ["data=examples/cache/clicks.csv", "batch_size=64", "lookahead=2", "trainers=2"],
    "replay": ["trace=examples/replay/zero2.log"],
    "validate": ["table=examples/validate/runs.csv"],
    "calibrate": [
        "table=examples/calibrate/runs.csv",
        "logs=examples/calibrate/all_reduce.log",
        "hardware=a100",
        "name=kept",
    ],
}
STORED = [
    *("simulate/job.yaml", "simulate/result.json", "search/job.yaml", "search/best/job.yaml"),
    *("balance/result.json", "calibrate/hardware/kept.yaml", "calibrate/framework/kept.yaml"),
    *("size/job.yaml", "tune/job.yaml", "placed/expert_map.json"),
    *(f"{name}/job.yaml" for name in OTHER_JOBS),
]
DATABASES = ("mlflow", "studies")
REGISTRIES = {
    "to": targets(),
    "trace_format": FORMATS,
    "schedule": SCHEDULES,
    "parallelism.schedule": SCHEDULES,
}


def answer(command, *more):
    return run_cli(command, *CALLS[command], f"output_dir={command}", "plots=false", *more).result


def keys_of(command):
    """Return each key, and each key=value where the values are a closed list."""
    types = key_types(import_module(f"sweep.config.keys.{command}_keys").Keys)
    values = [f"{key}={option}" for key, hints in types.items() for option in options_of(hints)]
    values += [f"{key}={name}" for key in REGISTRIES.keys() & types.keys() for name in REGISTRIES[key]]
    presets = [f"{group}={name}" for group in GROUPS & types.keys() for name in preset_files(group)]
    return {*types, *values, *presets, *(alias for alias, key in ALIASES.items() if key in types)}


def fields_of(value, path=""):
    """Return the dotted path of every JSON field."""
    if isinstance(value, list):
        return {path} | (fields_of(value[0], f"{path}[]") if value and isinstance(value[0], dict) else set())
    if isinstance(value, dict) and path != "sha256":  # its keys are the user's files
        return {path} | {
            f for key, item in value.items() for f in fields_of(item, f"{path}.{key}".lstrip("."))
        }
    return {path}


def python_names():
    """Return each public name with its dataclass fields, or its parameters in their places."""
    names = set()
    for package in (simlib, sweep):
        for name in package.__all__:
            public, inner = getattr(package, name), []
            if dataclasses.is_dataclass(public):
                inner = [f".{field.name}" for field in dataclasses.fields(public) if field.name != "detail"]
            elif inspect.isfunction(public):
                inner = [f"({at}: {each})" for at, each in enumerate(inspect.signature(public).parameters)]
            names |= {f"{package.__name__}.{name}{part}" for part in ("", *inner)}
    return names


def main():
    kept = Path(__file__).with_name(version("shardsweep"))
    kept.mkdir()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        answers = {name: answer(name, *["tracking=mlflow"] * (name == "search")) for name in CALLS}
        for name, words in OTHER_JOBS.items():
            assert run_cli("simulate", *words, f"output_dir={name}", "plots=false").code == 0
        write_head(
            BACKLOGS / "kept", Head(experiment="shardsweep", name="kept", params={"devices": "8"}, tags={})
        )
        write_batch(BACKLOGS / "kept", 0, Batch(child="a trial", metrics={"time_s": 1.0}))
        texts = {name: Path(name).read_text() for name in STORED}
        for name in DATABASES:
            with contextlib.closing(sqlite3.connect(f"outputs/{name}.db")) as database:
                texts[f"outputs/{name}.sql"] = "".join(f"{line}\n" for line in database.iterdump())
        for path in (*Path("outputs/artifacts").rglob("ranking.csv"), *BACKLOGS.glob("*/*")):
            texts[str(path)] = path.read_text()
        interface = {f"keys of {name}": keys_of(name) for name in COMMANDS} | {
            "python": python_names(),
            "commands": COMMANDS,
        }
        interface |= {f"fields of {name}": fields_of(each) - {""} for name, each in answers.items()}
        lines = [f"{json.dumps(part)}: {json.dumps(sorted(names))}" for part, names in interface.items()]
        texts["interface.json"] = "{\n" + ",\n".join(lines) + "\n}\n"
        for name, text in texts.items():
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            (kept / name).write_text(text.replace(str(Path.cwd()), PLACE).replace(str(ROOT), PLACE))


if __name__ == "__main__":
    main()
