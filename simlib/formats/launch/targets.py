"""The export targets. They are the trainers whose files we write, and the tools that are listed here."""

from dataclasses import fields, replace

from simlib.formats.launch import astra_export
from simlib.formats.launch.launcher import Export, Target
from simlib.formats.launch.trainer import trainers
from simlib.spec.errors import InputError, nearest_name
from simlib.spec.framework import Framework
from simlib.spec.job import Job
from simlib.spec.launch import launch_obstacle

OTHER_TARGETS = {"astra": astra_export.TARGET}
_NO_SWITCHES = ("name", "stages_by_weights", "time", "memory", "launch", "accuracy", "switches")


def targets() -> dict[str, Target]:
    """Return every value of ``to=`` with its target."""
    return {name: trainer.target for name, trainer in trainers().items() if trainer.target} | OTHER_TARGETS


def target_named(name: str) -> Target:
    if name not in (known := targets()):
        raise InputError(f"to={name}: no such target; {nearest_name(name, known)}")
    return known[name]


def export(job: Job, name: str, native: Framework | None) -> Export:
    """Return a valid layout as a target's files, or say why it has none.

    The layout is that of a ``Result``, and ``native`` is the preset of the target's own framework.
    """
    target, job = target_named(name), job.with_switches_in_framework()
    if native:
        ruled = replace(job.framework, name=native.name, launch=native.launch)
        if obstacle := launch_obstacle(replace(job, framework=ruled)):
            raise InputError(obstacle)
    try:
        if native:
            _check_switches(job.framework, target, native)
        return target.write(job)
    except InputError as error:
        raise InputError(f"{name} cannot express this job: {error}") from None


def _check_switches(assumed: Framework, target: Target, native: Framework) -> None:
    for field in fields(Framework):
        if field.name not in (*_NO_SWITCHES, *target.switches):
            value, fixed = getattr(assumed, field.name), getattr(native, field.name)
            if value != fixed:
                raise InputError(
                    f"the prediction assumed framework.{field.name}={str(value).lower()}, and it always has "
                    f"{str(fixed).lower()}; set that, or framework={native.name}"
                )
