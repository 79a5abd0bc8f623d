"""The hardware and the framework that a measured row names, under what the command line says instead."""

from dataclasses import replace
from pathlib import Path

from simlib.formats.table import column_name
from simlib.spec.errors import InputError
from simlib.spec.job import Job
from simlib.spec.rules import broken_rule, check_job
from sweep.config.arguments import Arguments
from sweep.config.keys import JobKeys
from sweep.config.presets import preset_files
from sweep.config.request import load_request

_GROUPS = ("hardware", "framework")
# A row brings its own model. With every group named, Hydra composes once for a job and not twice.
_OTHER_GROUPS = {"model": "llama3_8b", "backend": "analytical"}


def without_presets(arguments: Arguments) -> Arguments:
    """Return the arguments that ``Presets`` leaves, for ``load_keys``."""
    values = {key: value for key, value in arguments.values.items() if not _is_ours(key)}
    return replace(arguments, values=values)


class Presets:
    """Called with a row's hardware and framework, gives the job that its other cells then change."""

    def __init__(self, arguments: Arguments | None = None) -> None:
        arguments = arguments or Arguments()
        self._config_dirs = arguments.config_dirs
        self._jobs: dict[tuple[str, str], Job | InputError] = {}
        self.overrides = {key: value for key, value in arguments.values.items() if _is_ours(key)}
        self.replaced_columns = {key.partition(".")[2] or key for key in self.overrides}
        """The columns whose cells the command line overrules."""
        if self.overrides.get("hardware", "a100") not in preset_files("hardware"):
            self.replaced_columns.add("inter_node_gbit_per_device")  # a calibrated file has the real rate
        if self.overrides:
            self("a100", "generic")  # a bad key is the command's fault, not each row's

    def __call__(self, hardware: str, framework: str = "") -> Job:
        """An empty framework is the hardware's default."""
        names = self.overrides.get("hardware", hardware), self.overrides.get("framework", framework)
        if names not in self._jobs:
            try:
                self._jobs[names] = self._load(*names)
            except InputError as error:
                self._jobs[names] = error
        if isinstance(job := self._jobs[names], InputError):
            raise InputError(str(job))
        return job

    def job_in(self, path: Path) -> Job:
        """Return the job in a job.yaml or a trainer's file, with a layout that is valid."""
        arguments = Arguments({"job": str(path)} | self.overrides, config_dirs=self._config_dirs)
        job = load_request(JobKeys, arguments).job
        check_job(job)
        if reason := broken_rule(job):
            raise InputError(f"{path}: {reason}")
        return job

    def _load(self, hardware: str, framework: str) -> Job:
        if not hardware:
            raise InputError("no hardware is named: fill the column, or give hardware=NAME")
        named = {
            group: name
            if name in preset_files(group, self._config_dirs)
            else column_name(name[:80]) or name[:80]
            for group, name in zip(_GROUPS, (hardware, framework), strict=True)
            if name
        }
        values = _OTHER_GROUPS | self.overrides | named
        return load_request(JobKeys, Arguments(values, config_dirs=self._config_dirs)).job


def _is_ours(key: str) -> bool:
    return key.partition(".")[0] in _GROUPS
