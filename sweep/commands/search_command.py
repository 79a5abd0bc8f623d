"""Find the fastest layout that fits. A knob that you set is held, and a list gives its choices.

Examples:
    shardsweep search model=llama3_70b hardware=h100 devices=128 train.global_batch=512
    shardsweep search devices=32 'parallelism.tp=[2,4]' parallelism.zero=1 search=exhaustive
    shardsweep search job=examples/launch/llama3_70b.sh hardware=h100
    shardsweep search -m model=llama3_70b devices=128,256 hardware=a100,ascend_910b tokens=2e12
"""

import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import simlib
import sweep
from simlib.formats.launch.launcher import SCRIPT
from simlib.spec.errors import InputError, NothingFitsError
from simlib.spec.result import Result
from simlib.spec.rules import check_job
from sweep.commands.budget_keys import BudgetKeys, budget_of
from sweep.commands.multirun import Outcome, run_grid
from sweep.commands.output import job_title, note_whereabouts, print_json, run_folder, run_params, study_key
from sweep.config.arguments import Arguments
from sweep.config.request import Request, load_request
from sweep.files import write_json, write_text
from sweep.report.artifacts import write_entry, write_ranking
from sweep.report.pareto import draw_front, print_front
from sweep.report.records import FORMAT_VERSION, Entry, is_too_close, layout_name, prefixed
from sweep.report.routing import note_experts
from sweep.report.sizing import print_run
from sweep.report.terminal import note, print_command, print_ranking, progress
from sweep.study.settings import SearchResult, SearchSettings
from sweep.tracking import Run, open_run

SHOWN_IN_A_GRID = 3


@dataclass(frozen=True, kw_only=True)
class Keys(BudgetKeys):
    primary = "search"
    takes_choices = True

    search: SearchSettings


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        _require_an_answer(run_grid(Keys, arguments, _grid_point))
        return
    request = load_request(Keys, arguments)
    check_job(request.job)
    budget_of(request)  # a bad price is refused before the search starts
    folder = run_folder(request.keys)
    found, tracked = _search(request, folder)

    if request.keys.format == "json":
        print_json(_record(request, found))
    else:
        print_ranking([_entry(request, result) for result in _shown(found)], job_title(request.job))
        if request.keys.search.sampler == "nsga2":
            print_front(found.pareto)
        print_run(_entry(request, found.best))
        note_experts(_entry(request, found.best), request.job, found.contiguous)
        proof = "none is faster than the first" if found.proved else "a faster layout may exist"
        if request.job.backend.name != "analytical":
            proof += f", since the floor is no proof under backend={request.job.backend.name}"
        note(f"Trials: {len(found.history)}. Layouts covered: {found.screened:,}; {proof}. To repeat it:")
        print_command(_entry(request, found.best))
        if found.best_rc:
            note("That CR layout wins by less than its error band. We recommend the best RC layout:")
            print_command(_entry(request, found.best_rc))
        if found.binary_step_time_s:
            note(f"backend.binary gives the best layout {found.binary_step_time_s:.4g} s a step.")
        _note_launch(request, found, folder)
    note_whereabouts(folder, tracked.compare_link())


def _search(request: Request[Keys], folder: Path) -> tuple[SearchResult, Run]:
    """Search under a parent run, leaving each trial and then the ranking in the folder."""
    keys = request.keys
    params = run_params(request) | prefixed("search", asdict(keys.search))
    if (folder / "trials").exists() and not keys.search.study:
        raise InputError(f"{folder} holds another search's trials: choose another output_dir")
    title, study = job_title(request.job), keys.search.study
    if study:  # another job is refused before it touches the study's files or its run
        from sweep.study.storage import open_study

        keys.search.check()
        open_study(request.job, keys.search)
        study = study_key(study, request.job.train, title)
    write_text(folder / "job.yaml", request.job_yaml())
    with open_run(keys.tracking, f"search {title}", params, study) as tracked:

        def keep_trial(number: int, result: Result) -> None:
            entry, trial_folder = _entry(request, result), folder / "trials" / f"{number:03}"
            write_entry(entry, trial_folder, keys.draws)
            tracked.log_child(entry, trial_folder)

        with progress() as show:
            found = sweep.search(request.job, keys.search, on_trial=keep_trial, on_progress=show)
        best = _entry(request, found.best)
        write_entry(best, folder / "best", keys.draws)
        if found.contiguous:
            write_entry(_entry(request, found.contiguous), folder / "contiguous")
        write_json(folder / "result.json", _record(request, found))
        write_ranking(
            [_entry(request, result) for result in _shown(found)], folder, found.history, keys.draws
        )
        launch = _write_launch(request, found, folder)
        if keys.draws:
            _write_page(request, found, folder, launch)
        if request.job.backend.binary:  # last, so that its failure loses nothing of the search
            from sweep.commands.astra_binary import timed_by_binary

            found = replace(
                found, binary_step_time_s=timed_by_binary(request.job, found.best, folder).step_time_s
            )
            write_json(folder / "result.json", _record(request, found))
            tracked.log_metrics({"best.binary_step_time_s": found.binary_step_time_s})
        tracked.log_metrics(prefixed("best", best.figures()) | {"screened": found.screened})
        tracked.log_files(folder)
    return found, tracked


def _to_launch(request: Request[Keys], found: SearchResult) -> Result | None:
    """Return the layout to recommend. A placement is of use only if it comes from recorded loads."""
    result = found.best_rc or found.best
    is_made_up = result.parallelism.placement != "contiguous" and request.job.routing.loads is None
    return found.contiguous if is_made_up else result


def _write_launch(request: Request[Keys], found: SearchResult, folder: Path) -> str | None:
    """Write the launch files and return their text, if the job's framework is a target."""
    from simlib.formats.launch.targets import TARGETS  # these import the simulator, which --help must not
    from sweep.commands.launch_files import export_result, write_export

    name, result = request.job.framework.name, _to_launch(request, found)
    if name not in TARGETS:
        return None
    try:
        if result is None:
            raise InputError("no contiguous layout fits, and a placement needs routing.loads=FILE")
        exported = export_result(request.job, result, name)
    except InputError as error:
        warnings.warn(f"no launch file: {error}", stacklevel=1)
        return None
    write_export(exported, result, folder)
    return "\n".join(map(str, exported.files.values()))


def _write_page(request: Request[Keys], found: SearchResult, folder: Path, launch: str | None) -> None:
    from sweep.report.page import write_report  # it imports matplotlib, which takes half a second

    shown = _shown(found)
    results = shown + [trial for trial in found.history if trial not in shown]
    entries, baseline = [_entry(request, result) for result in results], _baseline(request)
    front = folder / "pareto.png" if request.keys.search.sampler == "nsga2" else None
    if front:
        draw_front(found.pareto, found.history, front)
    write_report(
        entries,
        folder,
        job_title(request.job),
        launch=launch,
        recommended=entries[results.index(_to_launch(request, found) or found.best)],
        baseline=_entry(request, baseline) if baseline and baseline.step_time_s else None,
        overview=front,
    )


def _baseline(request: Request[Keys]) -> Result | None:
    return simlib.simulate(request.job.with_layout(request.baseline)) if request.baseline else None


def _speedup(baseline: Result | None, result: Result | None) -> float | None:
    if baseline and baseline.step_time_s and result and result.step_time_s:
        return baseline.step_time_s / result.step_time_s
    return None


def _note_launch(request: Request[Keys], found: SearchResult, folder: Path) -> None:
    baseline, result = _baseline(request), _to_launch(request, found)
    if baseline and (speedup := _speedup(baseline, found.best)):
        note(
            f"Your layout, {layout_name(baseline.parallelism)}, takes {baseline.step_time_s:.4g} s; "
            f"the best is {speedup:.2f} times as fast."
        )
    if baseline and baseline.status != "ok":
        note(f"Your layout is {baseline.status} here: {baseline.reason}")
    if result and (folder / SCRIPT).exists():
        note(f"{SCRIPT} starts {layout_name(result.parallelism)}, at {result.step_time_s:.4g} s a step.")


def _grid_point(request: Request[Keys], varied: dict[str, str], folder: Path) -> Outcome:
    if study := request.keys.search.study:  # each job of a grid has its own
        settings = replace(request.keys.search, study=" ".join([study, *varied.values()]))
        request = replace(request, keys=replace(request.keys, search=settings))
    found, tracked = _search(request, folder)
    best, *others = (
        replace(_entry(request, result), varied=varied) for result in _shown(found, SHOWN_IN_A_GRID)
    )
    return Outcome(best, _record(request, found), tracked.id, tuple(others))


def _shown(found: SearchResult, most: int | None = None) -> list[Result]:
    """Return the best layouts, and those that must stand beside the winner if they are not among them."""
    top = list(found.top[:most])
    return top + [result for result in (found.contiguous, found.best_rc) if result and result not in top]


def _require_an_answer(outcomes: list[Outcome]) -> None:
    statuses = {outcome.entry.result.status for outcome in outcomes}
    if "ok" not in statuses:
        failure = NothingFitsError if "oom" in statuses else InputError
        raise failure(f"no job of the grid has a layout; the last: {outcomes[-1].entry.result.reason}")


def _entry(request: Request[Keys], result: Result) -> Entry:
    layout = result.parallelism
    return Entry(result, request.overrides(layout), request.job_yaml(layout), budget=budget_of(request))


def _record(request: Request[Keys], found: SearchResult) -> dict[str, Any]:
    def record(result: Result) -> dict[str, Any]:
        return Entry(
            result, request.overrides(result.parallelism), job_yaml="", budget=budget_of(request)
        ).record()

    baseline = _baseline(request)
    return {
        "format_version": FORMAT_VERSION,
        "best": record(found.best),
        "top": [record(result) for result in found.top],
        "contiguous": found.contiguous and record(found.contiguous),
        "pareto": [record(result) for result in found.pareto],
        "best_rc": found.best_rc and record(found.best_rc),
        "baseline": baseline and record(baseline),
        "speedup": _speedup(baseline, found.best),
        "too_close": [rank for rank, result in enumerate(found.top) if is_too_close(result, found.best)],
        "binary_step_time_s": found.binary_step_time_s,
        "screened": found.screened,
        "proved": found.proved,
        "trials": len(found.history),
        "history": [
            {"parallelism": Entry(trial, (), job_yaml="").knobs(), "step_time_s": trial.step_time_s}
            for trial in found.history
        ],
    }
