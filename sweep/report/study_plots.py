"""Optuna's plots of a search.

The search's own study knows shapes only as its sampler proposes them. These plots come from a second
study, in memory, whose parameters are the knobs of each trial's tuned layout.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import optuna
from matplotlib import pyplot, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.distributions import BaseDistribution, CategoricalDistribution

from simlib.spec.result import Result
from sweep.files import replacing
from sweep.report.names import knob_value
from sweep.report.records import knobs_of

FEWEST_TRIALS = 8
"""To compare knobs: the fastest quarter is then two trials."""
_FASTEST_SHARE = 0.25
_TARGET = "Step time (s)"


@contextmanager
def _hiding(package: str) -> Iterator[None]:
    """Make a package look uninstalled, unless it has been imported already."""
    is_hidden = sys.modules.setdefault(package, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules[package]


# Optuna would spend two seconds importing scikit-learn, for evaluators that are optional and unused here.
with _hiding("sklearn"):
    from optuna.importance import PedAnovaImportanceEvaluator
    from optuna.visualization import matplotlib as visualization


def draw_study(history: Sequence[Result], folder: Path, job: str) -> None:
    """Write history.png and, if enough trials differ, importance.png and parallel_coordinates.png."""
    study = study_of(history)
    if not study.trials:
        return
    pyplot.switch_backend("agg")  # Optuna draws through pyplot, which would otherwise look for a screen
    with rc_context(), warnings.catch_warnings():  # Optuna sets a style for the whole process
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        pyplot.rcParams.update({"figure.figsize": (10, 4.5), "figure.dpi": 110})
        times_s = sorted(trial.values[0] for trial in study.trials)
        if (
            len(times_s) >= FEWEST_TRIALS
            and study.trials[0].params
            and times_s[len(times_s) // 4] < times_s[-1]
        ):
            _draw_coordinates(study, folder / "parallel_coordinates.png", job)
            _draw_importance(study, folder / "importance.png", job)
        _draw_history(study, folder / "history.png", job)


def study_of(history: Sequence[Result]) -> optuna.Study:
    """Return a study of the trials that fit, with the knobs that vary among them."""
    results = [result for result in history if result.status == "ok"]
    layouts = [_knobs(result) for result in results]
    values = {
        knob: sorted({layout[knob] for layout in layouts}, key=lambda value: (isinstance(value, str), value))
        for each in layouts[:1]
        for knob in each
    }
    varying: dict[str, BaseDistribution] = {
        knob: CategoricalDistribution(choices) for knob, choices in values.items() if len(choices) > 1
    }
    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler())
    study.add_trials(
        optuna.trial.create_trial(
            params={knob: layout[knob] for knob in varying}, distributions=varying, value=result.step_time_s
        )
        for result, layout in zip(results, layouts, strict=True)
    )
    return study


def _knobs(result: Result) -> dict[str, int | str]:
    """Return a layout's knobs as counts and words, less the layer counts, whose scale follows pp."""
    return {
        knob: value if type(value) is int else _word(knob, value)
        for knob, value in knobs_of(result).items()
        if knob not in ("stages", "recompute_layers")
    }


def _word(knob: str, value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(knob_value(knob, value))


def _draw_history(study: optuna.Study, path: Path, job: str) -> None:
    axes = visualization.plot_optimization_history(study, target_name=_TARGET)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_ylim(bottom=0)
    _save(axes, path, f"{job}: the search, trial by trial", left=0.08, right=0.8, bottom=0.13)


def _draw_importance(study: optuna.Study, path: Path, job: str) -> None:
    evaluator = PedAnovaImportanceEvaluator(target_quantile=_FASTEST_SHARE)
    axes = visualization.plot_param_importances(study, evaluator, target_name=_TARGET)
    axes.set(xlabel="Importance (PED-ANOVA)", ylabel="")
    axes.set_title("", loc="left")
    axes.legend().remove()
    _save(
        axes,
        path,
        f"{job}: the knobs that set the fastest quarter of the trials apart",
        left=0.17,
        right=0.96,
        bottom=0.13,
    )


def _draw_coordinates(study: optuna.Study, path: Path, job: str) -> None:
    axes = visualization.plot_parallel_coordinate(study, target_name=_TARGET)
    cast(Figure, axes.figure).set_size_inches(max(10, 3 + len(study.trials[0].params)), 5.5)
    times_s = sorted(trial.values[0] for trial in study.trials)
    for lines in axes.collections:  # one very slow trial would leave all the others one colour
        lines.set(clim=(times_s[0], times_s[-len(times_s) // 4]), cmap="viridis", linewidth=1, alpha=0.8)
    for knob_axes in axes.figure.axes:
        pyplot.setp(knob_axes.get_yticklabels(), bbox={"color": "white", "pad": 0.5}, fontsize=9)
    _save(axes, path, f"{job}: each trial's knobs", left=0.06, right=1, bottom=0.2)


def _save(axes: Axes, path: Path, title: str, **margins: float) -> None:
    drawn = cast(Figure, axes.figure)
    try:
        axes.set_title("")
        drawn.suptitle(title, fontweight="bold", parse_math=False)
        drawn.set_layout_engine(None)  # fixed margins save a second drawing
        drawn.subplots_adjust(**margins)
        with replacing(path) as draft:
            drawn.savefig(draft, format="png")
    finally:
        pyplot.close(drawn)
