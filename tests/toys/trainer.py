"""A trainer in one file. It takes a small YAML file, and its tensor parallelism spans at most two devices.

A trainer is a module with a ``TRAINER`` and a line in ``TRAINERS``. A file goes to the last trainer that
recognises it. It must not import numba, since reading a config imports it. A preset in conf/framework/ with
``launch.trainer: NAME`` ties its rules to a framework; a limit that a ``framework.launch`` key expresses
needs no code.
"""

import yaml

from simlib.formats.launch.launcher import Export, Target
from simlib.formats.launch.trainer import Reader, Reading, Trainer

KEYS = {"gpus": "devices", "batch": "train.global_batch", "tp": "parallelism.kp2", "pp": "parallelism.pp"}


def recognise(path, text):
    return "toy_trainer" in text


def read(path, text):
    settings = yaml.safe_load(text)["toy_trainer"]
    return Reading(
        keys={KEYS[name]: value for name, value in settings.items() if name in KEYS},
        missing={} if "batch" in settings else {"train.global_batch": "batch"},
        warnings=tuple(f"{path}: not modelled: {name}" for name in settings if name not in KEYS),
    )


def write(job):
    layout = job.parallelism
    settings = {"gpus": job.devices, "batch": job.train.global_batch, "tp": layout.kp2, "pp": layout.pp}
    return Export({"toy.yaml": yaml.safe_dump({"toy_trainer": settings})})


def shape_obstacle(job):
    return "its tensor parallelism spans at most two devices" if job.parallelism.kp2 > 2 else None


TRAINER = Trainer(
    reader=Reader(reads="a toy's YAML", recognise=recognise, read=read, presets={"framework": "toy"}),
    target=Target(version="toy 1", write=write, framework="toy"),
    launch_rules={"shape": shape_obstacle},
)
