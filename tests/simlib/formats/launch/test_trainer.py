"""A trainer is one file and one line. ``tests/toys/trainer.py`` is that file."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import sweep
from simlib import InputError
from simlib.spec.launch import launch_obstacle
from simlib.spec.trainers import TRAINERS
from sweep.config.schema import dump

TOYS = f"--config-dir={Path(__file__).parents[3]}/toys/conf"
SMALL = ("model.layers=2", "train.seq_len=1024", "hardware=a100")
FLAGS = (
    "--num-layers 4 --hidden-size 512 --num-attention-heads 8 --vocab-size 1024 --seq-length 128 "
    "--global-batch-size 8 --world-size 8 --bf16"
)


@pytest.fixture(autouse=True)
def toy(monkeypatch):
    monkeypatch.setitem(TRAINERS, "toy", "tests.toys.trainer")


@pytest.mark.parametrize("name", ["run.yaml", "run.json", "run.txt"])
def test_its_file_is_recognised_under_any_suffix(tmp_path, name):
    (path := tmp_path / name).write_text('{"toy_trainer": {"gpus": 4, "batch": 16, "tp": 2, "--lr": 1}}')
    with pytest.warns(UserWarning, match="not modelled: --lr"):
        job = sweep.load_job(TOYS, f"job={path}", "hardware=a100", "model=llama2_7b", "devices=8")
    assert (job.framework.name, job.train.global_batch, job.parallelism.kp2) == ("toy", 16, 2)
    assert (job.model.name, job.devices) == ("llama2_7b", 8)


def test_what_its_file_lacks_is_asked_for(run_cli):
    Path("run.yaml").write_text("toy_trainer: {gpus: 4}")
    words = "simulate", TOYS, "job=run.yaml", *SMALL
    assert "has no batch: add it, or set train.global_batch=" in run_cli(*words).stderr
    assert run_cli(*words, "train.global_batch=4").result["parallelism"]["dp"] == 4


def test_a_file_of_no_trainer_is_refused_with_those_that_are_read(run_cli):
    Path("config.json").write_text('{"comment": "--num-layers 2"}')
    refusal = run_cli("simulate", "job=config.json").refusal()
    assert "Megatron script" in refusal and "a toy's YAML" in refusal


def test_an_export_reads_back_and_is_held_to_its_rule(run_cli):
    words = "export", TOYS, "to=toy", *SMALL, "train.global_batch=8"
    assert run_cli(*words, "parallelism.tp=2", "parallelism.pp=2", "output_dir=out").result["to"] == "toy"
    job = sweep.load_job(TOYS, "job=out/toy.yaml", *SMALL)
    assert (job.devices, job.train.global_batch, job.parallelism.kp2, job.parallelism.pp) == (8, 8, 2, 2)
    assert "at most two devices" in run_cli(*words, "framework=generic", "parallelism.tp=4").refusal()


def test_its_rule_limits_a_search(run_cli):
    Path("run.yaml").write_text("toy_trainer: {gpus: 4, batch: 1, tp: 2, pp: 2}")
    words = "search", TOYS, "job=run.yaml", *SMALL, "search=exhaustive", "plots=false", "parallelism.kp1=1"
    free = run_cli(*words, "framework.launch.trainer=null").result
    held = run_cli(*words, "output_dir=out").result
    assert free["best"]["parallelism"]["kp2"] == 4
    assert max(each["parallelism"]["kp2"] for each in held["top"]) == 2
    assert yaml.safe_load(next(Path("out").rglob("toy.yaml")).read_text())["toy_trainer"]["tp"] == 2


def test_its_rule_follows_a_framework_of_another_name():
    job = sweep.load_job(TOYS, "framework=toy", "framework.name=ours", "parallelism.tp=4")
    assert launch_obstacle(job).startswith("ours cannot launch this layout: its tensor parallelism")
    with pytest.raises(InputError, match="did you mean megatron"):
        launch_obstacle(sweep.load_job("framework.launch.trainer=megatorn"))


@pytest.mark.parametrize("preset", ["megatron", "mindspeed", "torchtitan", "megatron_legacy", "generic"])
def test_a_calibrated_framework_that_names_no_trainer_gets_that_of_its_rules(tmp_path, preset):
    framework = dump(sweep.load_job(f"framework={preset}").framework) | {"name": "ours"}
    del framework["launch"]["trainer"]
    (tmp_path / "framework").mkdir()
    (tmp_path / "framework/ours.yaml").write_text(yaml.safe_dump(framework))
    (tmp_path / "job.yaml").write_text(yaml.safe_dump({"format_version": 1, "framework": framework}))
    for words in ([f"--config-dir={tmp_path}", "framework=ours"], [f"job={tmp_path}"]):
        assert sweep.load_job(*words).framework.launch.trainer == (preset if preset in TRAINERS else None)


@pytest.mark.parametrize(
    ("more", "hardware", "framework", "is_flash"),
    [
        ("", "h100", "megatron", True),
        ("# --use-fused-swiglu", "h100", "megatron", True),
        ("--use-fused-swiglu", "h100", "mindspeed", False),
        ("", "ascend_910b", "mindspeed", False),
    ],
)
def test_absent_flags_have_the_defaults_of_the_trainer_that_runs_them(
    tmp_path, more, hardware, framework, is_flash
):
    (path := tmp_path / "run.sh").write_text(f"python pretrain_gpt.py {FLAGS} {more}")
    read = sweep.load_job(f"job={path}", f"hardware={hardware}").framework
    assert (read.name, read.flash_attention) == (framework, is_flash)


def test_no_trainer_imports_numba():
    program = (
        "import sys; from simlib.formats.launch.trainer import trainers; trainers(); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "simlib.formats.launch.torchtitan" in modules and "numba" not in modules
