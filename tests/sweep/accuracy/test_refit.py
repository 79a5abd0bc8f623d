"""The fit of the shipped frameworks, on runs that the simulator itself made under other constants."""

from itertools import product

import pytest

from sweep.accuracy import software
from sweep.accuracy.measurements import Sample
from tests.jobs import changed, job_of, run


def sample(source, framework, gemm_slowdown, micro_batch, seq_len):
    job = job_of(framework=framework, devices=1, batch=4, train__seq_len=seq_len, model__layers=2)
    job = job.with_layout(job.parallelism.but(micro_batch=micro_batch))
    result = run(changed(job, framework__time__gemm_slowdown=gemm_slowdown), micro_batch=micro_batch)
    measured = {"step_time_s": result.step_time_s, "peak_memory_gib": result.peak_memory_gib}
    return Sample(
        line=0,
        work=job,
        hardware=job.hardware,
        framework=job.framework,
        source=source,
        memory_kind="allocated",
        **measured,
    )


def test_a_refit_learns_each_stack_and_scores_a_held_out_one_without_its_runs(monkeypatch):
    monkeypatch.setattr(software, "ROUNDS", 2)
    stacks = (("one", "megatron", 1.0), ("other", "generic", 1.0), ("slow", "nanotron", 1.5))
    fit = software.refit(
        [sample(*stack, *size) for stack, size in product(stacks, product((1, 4), (512, 8192)))]
    )
    rows = {row["figure"]: row for row in fit.errors}
    assert rows["step time: slow"]["in sample"] < 10 < 15 < rows["step time: slow"]["sources held out"]
    own = {name: fit.constants["framework", name] for name in ("generic", "nanotron", "_shared")}
    assert not any(value for key, value in own["generic"].items() if key.startswith("time."))
    assert own["nanotron"]["time.host_update_slowdown"] is None  # no run offloads
    assert own["_shared"]["time.host_update_slowdown"] == pytest.approx(1.5)
    assert own["_shared"]["accuracy.unvalidated_error"] >= own["_shared"]["accuracy.dense_error"] > 0
