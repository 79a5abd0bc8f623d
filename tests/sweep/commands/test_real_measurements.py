"""Trainers' logs and profiles, beside the prediction."""

import json
from pathlib import Path

import pytest

import simlib
import sweep
from simlib.step.device_time import device_time_s
from sweep.config.presets import EXAMPLES

LOG, CHIP = EXAMPLES / "validate/megatron.log", "hardware=ascend_910b"
MEASURED_S = 8.2


def test_simulate_sets_a_logs_figures_beside_its_own(run_cli):
    result = run_cli("simulate", f"job={LOG}", CHIP).result
    assert result["measured_step_time_s"] == pytest.approx(MEASURED_S)
    assert result["measured_peak_memory_gib"] == pytest.approx(23911.5 / 1024)
    assert (
        "The log measures 8.2 s"
        in run_cli("simulate", f"job={LOG}", CHIP, "format=table", "plots=false").stdout
    )


@pytest.mark.parametrize("change", ["parallelism.tp=2", "parallelism.recompute=full", "devices=32"])
def test_a_changed_job_is_not_the_one_that_was_measured(run_cli, change):
    assert "measured_step_time_s" not in run_cli("simulate", f"job={LOG}", CHIP, change).result


def test_a_search_claims_no_more_than_the_measured_time_allows(run_cli):
    Path("fast.log").write_text(LOG.read_text().replace("(ms): 8", "(ms): 4"))
    words = CHIP, "search=exhaustive", "parallelism.pp=1", "parallelism.cp=1", "parallelism.offload=none"
    slow, fast = (run_cli("search", f"job={log}", *words).result for log in (LOG, "fast.log"))
    predicted_s, after_s = slow["baseline"]["step_time_s"], slow["best"]["step_time_s"]
    assert 4.2 < predicted_s < MEASURED_S
    assert slow["speedup_range"] == pytest.approx([predicted_s / after_s, MEASURED_S / after_s])
    assert fast["speedup"] == pytest.approx(4.2 / after_s)


def test_logs_are_validated_and_calibrated_without_a_table(run_cli):
    Path("oom.log").write_text(LOG.read_text().partition(" [2026")[0] + "RuntimeError: NPU out of memory.")
    before = run_cli("validate", f"logs=[{LOG},oom.log]", CHIP).result
    assert before["rows"][0]["measured_step_time_s"] == pytest.approx(MEASURED_S)
    assert before["summary"]["missed_oom_percent"] == 100
    fit = run_cli("calibrate", f"logs={LOG}", CHIP).result
    after = run_cli("validate", f"logs={LOG}", CHIP, *fit["overrides"]).result
    assert after["summary"]["time_error_percent"] < before["summary"]["time_error_percent"] / 2


def test_a_log_without_its_job_takes_the_one_beside_it(run_cli):
    Path("run").mkdir()
    Path("run/train.log").write_text("step 1: 9 s\nstep 2: 5 s\nstep 3: 4 s\n")
    assert "job.yaml beside it" in run_cli("validate", "logs=run/train.log").refusal()
    predicted = run_cli("simulate", "parallelism.zero=3", "output_dir=run", "plots=false").result
    (row,) = run_cli("validate", "logs=run/train.log").result["rows"]
    assert (row["step_time_s"], row["measured_step_time_s"]) == (predicted["step_time_s"], 4)
    Path("run/train.log").write_text("step 1: 9 s\n")
    assert "no step time" in run_cli("validate", "logs=run/train.log").refusal()


@pytest.mark.parametrize(
    "words",
    [
        "parallelism.tp=2 parallelism.pp=2 parallelism.cp=2 parallelism.recompute=full",
        "model=mixtral_8x7b parallelism.ep=8 parallelism.zero=1 parallelism.offload=optimizer",
    ],
)
def test_the_predicted_parts_add_up_to_the_step(words):
    job = sweep.load_job("devices=16", *words.split())
    parts_s = device_time_s(job, job.parallelism.pp - 1)
    assert sum(parts_s.values()) == pytest.approx(simlib.simulate(job).step_time_s)
    assert parts_s["gemm"] > parts_s["attention"] > 0


def test_an_ascend_profile_names_its_largest_gap(run_cli):
    trace = EXAMPLES / "validate/kernel_details.csv"
    result = run_cli("validate", f"job={LOG}", f"trace={trace}", CHIP, "output_dir=out").result
    parts_s = {row["part"]: row["measured_s"] for row in result["parts"]}
    assert parts_s == pytest.approx(
        {"gemm": 3, "attention": 0.6, "other": 0.95, "tensor": 2.4, "data": 0.55, "idle": 0.7}
    )
    assert result["gaps"][0]["part"] == "idle" and "data loader" in result["gaps"][0]["causes"]
    assert Path("out/profile.png").is_file()


def test_a_row_of_totals_is_not_taken_for_another_step(run_cli):
    Path("sum.csv").write_text((EXAMPLES / "validate/kernel_details.csv").read_text() + "Total,0,,,,9,9\n")
    assert "line 9 has no kernel" in run_cli("validate", f"job={LOG}", "trace=sum.csv", CHIP).refusal()


def test_a_pytorch_profile_counts_each_moment_once(run_cli):
    def event(name, start_s, length_s, category="kernel", **args):
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "ts": 1e6 * start_s,
            "dur": 1e6 * length_s,
            "args": args,
        }

    def traffic(group):
        return {"Process Group Description": group}

    events = [
        each
        for step in (0, 10)
        for each in (
            event(f"ProfilerStep#{step}", step, 10, "user_annotation"),
            event(f"ProfilerStep#{step}", step, 10, "gpu_user_annotation"),
            event("aten::mm", step, 9, "cpu_op"),
            event("nvjet_tst_256x128", step, 3),
            event("void cutlass::device_kernel<flash::FlashAttnFwd>", step + 3, 1),
            event("ncclDevKernel_AllGather", step + 2, 3, **traffic("TENSOR_MODEL_PARALLEL_GROUP")),
            event("ncclDevKernel_ReduceScatter", step + 4, 3, **traffic("EXPERT_DATA_PARALLEL_GROUP")),
            event("ncclDevKernel_SendRecv", step + 7, 0.5),
        )
    ]
    Path("trace.json").write_text(json.dumps({"distributedInfo": {"rank": 9}, "traceEvents": events}))
    layout = "parallelism.tp=2", "parallelism.pp=2"
    assert run_cli("simulate", "devices=16", *layout, "output_dir=job", "plots=false").code == 0
    result = run_cli("validate", "job=job", "trace=trace.json").result
    parts_s = {row["part"]: row["measured_s"] for row in result["parts"] if row["measured_s"]}
    assert parts_s == pytest.approx(
        {"gemm": 3, "attention": 1, "tensor": 1, "data": 2, "pipeline": 0.5, "idle": 2.5}
    )
    assert (result["stage"], result["steps"]) == (1, 2)
    assert "stages 0 to 1" in run_cli("validate", "job=job", "trace=trace.json", "stage=2").refusal()
    Path("trace.json").write_text(json.dumps({"traceEvents": events[:3]}))
    assert "no kernel" in run_cli("validate", "job=job", "trace=trace.json").refusal()
    assert "is no profile" in run_cli("validate", "job=job", f"trace={LOG}").refusal()
