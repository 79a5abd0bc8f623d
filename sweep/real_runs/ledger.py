"""The real runs of a job, as the trials of an Optuna study. A run is written down before it starts."""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from optuna.trial import FrozenTrial, TrialState

from simlib import Job, Parallelism
from simlib.formats.measured.training_log import Measured
from sweep.config.keys.search_keys import SearchSettings
from sweep.real_runs.launcher import Ending
from sweep.study.storage import explaining, open_study

SHOWN_KNOBS = ("kp1", "kp2", "pp", "vpp", "ep", "micro_batch", "zero")
"""A trial's params, for Optuna's own tools. Its whole layout is among its attributes."""


@dataclass(frozen=True)
class RealRun:
    number: int
    """Its place among the runs, from 1."""
    layout: Parallelism
    folder: Path
    ending: Ending | None
    """None while it runs, or if the command that started it was killed."""


class Ledger:
    """A run with a step time is a complete trial, one out of memory is pruned, and any other has failed."""

    def __init__(self, job: Job, settings: SearchSettings) -> None:
        self._settings = replace(settings, study=f"tune {settings.study}", sampler="tpe")
        self._study = open_study(job, self._settings)

    def runs(self) -> list[RealRun]:
        runs = []
        with explaining(self._settings):
            endings = self._study.user_attrs
        for number, trial in enumerate(self._trials(), 1):
            begun, ended = trial.user_attrs["run"], endings.get(_ending_key(trial))
            layout = Parallelism(**begun["layout"] | {"stages": tuple(begun["layout"]["stages"])})
            is_over = trial.state.is_finished()
            ending = Ending(Measured(**ended["measured"]), ended["failure"]) if ended and is_over else None
            runs.append(RealRun(number, layout, Path(begun["folder"]), ending))
        return runs

    def begin(self, layout: Parallelism, folder: Path) -> RealRun:
        # Optuna warns that such a trial has no heartbeat. It needs none: one command tunes at a time.
        with explaining(self._settings), warnings.catch_warnings(action="ignore", category=UserWarning):
            trial = self._study.ask()
            for knob in SHOWN_KNOBS:
                trial.suggest_int(knob, getattr(layout, knob), getattr(layout, knob))
            trial.set_user_attr("run", {"layout": asdict(layout), "folder": str(folder)})
        return self.runs()[-1]

    def end(self, run: RealRun, ending: Ending) -> None:
        trial, measured = self._trials()[run.number - 1], ending.measured
        state = TrialState.PRUNED if measured.out_of_memory else TrialState.FAIL
        with explaining(self._settings):
            self._study.set_user_attr(
                _ending_key(trial), {"measured": asdict(measured), "failure": ending.failure}
            )
            self._study.tell(trial.number, measured.step_time_s, None if measured.step_time_s else state)

    def withdraw(self, run: RealRun) -> None:
        """Forget a run that never started."""
        with explaining(self._settings):
            self._study.tell(self._trials()[run.number - 1].number, state=TrialState.FAIL)

    def _trials(self) -> list[FrozenTrial]:
        """Return the trials whose run was started: those that are running, or have an ending."""
        with explaining(self._settings):
            endings, trials = self._study.user_attrs, self._study.get_trials(deepcopy=False)
        begun = (trial for trial in trials if "run" in trial.user_attrs)
        return [trial for trial in begun if _ending_key(trial) in endings or not trial.state.is_finished()]


def _ending_key(trial: FrozenTrial) -> str:
    """An ending is an attribute of the study, since only the process that began a trial can set its own."""
    return f"ending of trial {trial.number}"
