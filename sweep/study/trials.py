"""A study's trials: none lost and none repeated, whoever stops and however many work at once.

A trial claims its layout in the storage before it does the slow part. The claim of a trial that fails,
or whose worker falls silent, is taken up again by the next worker that is free.
"""

import random
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.util import find_spec
from math import inf, log
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from simlib import InputError, Job, Parallelism, Result, simulate
from simlib.spec.switches import chosen_switches
from simlib.step.detail import StepDetail
from sweep.config.keys.search_keys import SearchSettings
from sweep.study.neighbours import Neighbours
from sweep.study.space import Shape, shape_of
from sweep.study.storage import explaining, open_study, start_heartbeats
from sweep.study.tuner import Tuner

SAMPLERS: dict[str, Callable[[int], BaseSampler]] = {
    "tpe": lambda seed: TPESampler(seed=seed),
    "gp": lambda seed: GPSampler(seed=seed),
    "nsga2": lambda seed: NSGAIISampler(population_size=10, seed=seed),
    "random": lambda seed: RandomSampler(seed=seed),
}
CAP = "memory_cap_share"
LEAST_CAP_SHARE = 0.1
POLL_S = 0.3

OnTrial = Callable[[int, Result], None]


class _NothingToClaimError(Exception):
    pass


class Trials:
    def __init__(self, tuner: Tuner, settings: SearchSettings, on_trial: OnTrial) -> None:
        if settings.sampler == "gp" and not find_spec("torch"):
            raise InputError("search=gp needs torch: pip install 'shardsweep[torch]', or use search=tpe")
        self._tuner, self._settings, self._on_trial = tuner, settings, on_trial
        self._neighbours = Neighbours(tuner, settings.trials)
        self._results: dict[int, Result] = {}
        self._shapes_left, self._has_cap = True, settings.sampler == "nsga2"
        self._study = open_study(tuner.space.job, settings)
        # With the same seed, a resumed study would propose its first points again.
        self._study.sampler = SAMPLERS[settings.sampler]((settings.seed + 7919 * len(self._all())) % 2**32)

    def run(self, on_progress: Callable[[int], None]) -> None:
        """Work until the total is met or no shape is left. Wait for others' trials, which may fail."""
        with (
            explaining(self._settings),
            warnings.catch_warnings(action="ignore", category=ExperimentalWarning),
        ):
            start_heartbeats(self._study)
            while True:
                optuna.storages.fail_stale_trials(self._study)
                claims = self._claims()
                on_progress(sum(trial.state == TrialState.COMPLETE for trial in claims))
                orphan = self._orphan()
                if len(claims) < self._settings.trials and (orphan or self._shapes_left):
                    if orphan:
                        self._study.enqueue_trial(orphan.params, {"retry": orphan.user_attrs["layout"]})
                    elif not self._all():  # the best shape is often the least split one that fits
                        self._study.enqueue_trial(self._params_of(self._tuner.space.shapes[0]))
                    self._optimize_once()
                elif any(trial.state == TrialState.RUNNING for trial in self._all()):
                    time.sleep(POLL_S)
                else:
                    return

    def history(self) -> list[Result]:
        """Return every worker's finished trials in order, a layout only once."""
        finished = {self._layout(trial): trial for trial in self._all() if trial.state == TrialState.COMPLETE}
        job = self._tuner.space.job
        for layout, trial in finished.items():
            if trial.number not in self._results:
                stored, laid_out = trial.user_attrs.get("result"), job.with_layout(layout)
                self._results[trial.number] = _restored(stored, laid_out) if stored else simulate(laid_out)
        return [self._results[trial.number] for trial in finished.values()]

    def predate_a_knob(self) -> bool:
        """Say whether an earlier version tuned some trial, without a knob that the search now chooses."""
        chosen = set(chosen_switches(self._tuner.space.job))
        return any(not chosen <= trial.user_attrs["layout"].keys() for trial in self._live())

    def untried(self) -> list[Parallelism]:
        return self._neighbours.untried({shape_of(result.parallelism) for result in self.history()})

    def add_winner(self, result: Result) -> None:
        """Keep the proof's winner as one last trial, which does not count towards the total."""
        self._on_trial(len(self._all()), result)
        axes: dict[str, BaseDistribution] = {
            knob: IntDistribution(0, last) for knob, last in self._neighbours.axes.items()
        }
        if self._has_cap:
            axes[CAP] = FloatDistribution(LEAST_CAP_SHARE, 1.0)
        trial = optuna.trial.create_trial(
            values=self._objectives(result),
            params=self._params_of(result.parallelism),
            distributions=axes,
            user_attrs={"layout": asdict(result.parallelism), "from_proof": True},
        )
        with explaining(self._settings):
            self._study.add_trial(trial)

    def _params_of(self, layout: Parallelism) -> dict[str, float]:
        return {**self._neighbours.point_of(layout), **({CAP: 1.0} if self._has_cap else {})}

    def _optimize_once(self) -> None:
        try:
            self._study.optimize(self._run_trial, n_trials=1, catch=_NothingToClaimError)
        except UpdateFinishedTrialError:
            warnings.warn("a trial outlasted its heartbeat, and was given to another worker", stacklevel=1)
        except (AssertionError, UnboundLocalError) as error:
            # Optuna raises these in place of a Ctrl-C or a full disk that comes as it stores a result.
            cause = error.__context__
            if cause is None:
                raise
            raise cause from cause.__cause__

    def _run_trial(self, trial: optuna.Trial) -> list[float]:
        point = {knob: trial.suggest_int(knob, 0, last) for knob, last in self._neighbours.axes.items()}
        cap_share = trial.suggest_float(CAP, LEAST_CAP_SHARE, 1.0) if self._has_cap else 1.0
        retry = trial.user_attrs.get("retry")
        layout = self._from_json(retry) if retry else None
        while not (layout and self._claim(trial, layout)):
            if len(self._claims()) >= self._settings.trials:
                raise _NothingToClaimError
            best = self._neighbours.best_near(point, self._taken(trial), cap_share)
            if best is None:
                self._shapes_left = False
                raise _NothingToClaimError
            layout = best.parallelism
        result = self._results[trial.number] = simulate(self._tuner.space.job.with_layout(layout))
        if not self._tuner.is_exact:  # too slow to simulate again
            trial.set_user_attr("result", asdict(replace(result, detail=None)))
        self._on_trial(trial.number, result)
        return self._objectives(result)

    def _claim(self, trial: optuna.Trial, layout: Parallelism) -> bool:
        """Write the claim, then look for a rival. Of two at once, one at least sees the other and yields."""
        trial.set_user_attr("layout", asdict(layout))
        if shape_of(layout) not in self._taken(trial) and len(self._claims()) <= self._settings.trials:
            return True
        trial.set_user_attr("layout", None)
        time.sleep(random.uniform(0, POLL_S))
        return False

    def _objectives(self, result: Result) -> list[float]:
        return [log(result.step_time_s or inf), result.peak_memory_gib or inf][: len(self._study.directions)]

    def _all(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    def _live(self) -> list[FrozenTrial]:
        states = TrialState.COMPLETE, TrialState.RUNNING
        return [trial for trial in self._all() if trial.state in states and trial.user_attrs.get("layout")]

    def _claims(self) -> list[FrozenTrial]:
        return [trial for trial in self._live() if "from_proof" not in trial.user_attrs]

    def _taken(self, own: optuna.Trial) -> set[Shape]:
        return {shape_of(self._layout(trial)) for trial in self._live() if trial.number != own.number}

    def _orphan(self) -> FrozenTrial | None:
        taken = {shape_of(self._layout(trial)) for trial in self._live()}
        failed = (
            trial
            for trial in self._all()
            if trial.state == TrialState.FAIL and trial.user_attrs.get("layout")
        )
        return next((trial for trial in failed if shape_of(self._layout(trial)) not in taken), None)

    def _layout(self, trial: FrozenTrial) -> Parallelism:
        return self._from_json(trial.user_attrs["layout"])

    def _from_json(self, knobs: dict[str, Any]) -> Parallelism:
        """Knobs that a later version added keep their defaults."""
        return self._tuner.space.default.but(**knobs | {"stages": tuple(knobs["stages"])})


def _restored(fields: dict[str, Any], job: Job) -> Result:
    rebuilt: dict[str, Any] = {
        "parallelism": job.parallelism,
        "switches": tuple(fields.get("switches", ())),
        "warnings": tuple(fields["warnings"]),
        "detail": StepDetail(job),
    }
    return Result(**fields | rebuilt)
