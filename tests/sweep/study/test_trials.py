from concurrent.futures import ThreadPoolExecutor

import pytest

import sweep
from simlib import InputError
from sweep import SearchSettings
from sweep.study.space import shape_of
from tests.jobs import changed, job_of, preset

JOB = {"framework": "megatron", "model__layers": 8}


def settings(**changes):
    return SearchSettings(**{"sampler": "random", "trials": 3, "prove": False, "study": "mine"} | changes)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shapes(found):
    return [shape_of(result.parallelism) for result in found.history]


def test_a_stopped_study_resumes_with_the_trial_that_it_lost():
    seen, again = [], []

    def until_the_second(number, result):
        seen.append(result)
        if number == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep.search(job_of(**JOB), settings(), until_the_second)
    found = sweep.search(job_of(**JOB), settings(), lambda _, result: again.append(result))
    assert list(found.history) == seen[:1] + again and again[0] == seen[1] and len(set(shapes(found))) == 3
    longer = sweep.search(job_of(**JOB), settings(trials=4))
    assert longer.history[:3] == found.history and len(set(shapes(longer))) == 4


def test_the_proofs_winner_is_kept_once():
    first, second = (
        sweep.search(job_of(**JOB, devices=64), settings(trials=1, prove=True)) for _ in range(2)
    )
    assert first == second and first.history[-1] == first.best


def test_another_job_is_refused_by_its_key():
    job = job_of(**JOB)
    sweep.search(job, settings(trials=1))
    others = {
        "train.global_batch is 64, not 128": changed(job, train__global_batch=128),
        "hardware.name is a100, not h100": job_of(**JOB, hardware="h100"),
        "parallelism.pp is free, not 2": changed(job, choices=(("pp", (2,)),)),
    }
    for words, other in others.items():
        with pytest.raises(InputError, match=words):
            sweep.search(other, settings())


def test_workers_that_start_together_share_the_total_and_repeat_nothing():
    tried = []
    with ThreadPoolExecutor(3) as pool:
        runs = [
            pool.submit(sweep.search, job_of(**JOB), settings(trials=6), lambda _, r: tried.append(r))
            for _ in range(3)
        ]
    one, *others = (run.result() for run in runs)
    assert len(tried) == len(set(shapes(one))) == 6 and all(other.history == one.history for other in others)


def test_nsga2_trades_time_for_memory_and_still_proves_its_best():
    job = job_of(**JOB)
    found = sweep.search(job, SearchSettings(sampler="nsga2", trials=16))
    times_s, peaks_gib = zip(
        *((result.step_time_s, result.peak_memory_gib) for result in found.pareto), strict=True
    )
    assert list(times_s) == sorted(times_s) and list(peaks_gib) == sorted(set(peaks_gib), reverse=True)
    assert len(found.pareto) >= 3 and peaks_gib[-1] < 0.6 * peaks_gib[0]
    assert found.best == sweep.search(job, SearchSettings(sampler="exhaustive")).best


def test_a_slow_backends_trials_are_read_back_and_its_timeout_may_change(monkeypatch):
    job = job_of(**JOB, devices=8, backend=preset("backend=astra").backend)
    first = sweep.search(job, settings(trials=2))
    monkeypatch.delattr("sweep.study.trials.simulate")
    again = sweep.search(changed(job, backend__timeout_s=999.0), settings(trials=2))
    assert again.history == first.history and again.best.detail.stages() == first.best.detail.stages()


def test_a_refused_resume_leaves_the_first_runs_job_file(run_cli, tmp_path):
    words = "search", "devices=8", "search.trials=1", "search.study=one", f"output_dir={tmp_path / 'run'}"
    assert run_cli(*words, "train.global_batch=8", "plots=false").result["trials"]
    before = (tmp_path / "run/job.yaml").read_text()
    assert "train.global_batch is 8, not 16" in run_cli(*words, "train.global_batch=16").refusal()
    assert (tmp_path / "run/job.yaml").read_text() == before
