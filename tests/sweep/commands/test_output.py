"""What every command that writes files must do when it cannot, or should not."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.released.snapshot import CALLS, ROOT

WORDS = CALLS | {
    "search": ["model.layers=2", "devices=2", "search=exhaustive"],
    "calibrate": ["table=examples/calibrate/gemms.csv"],
}


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", WORDS)
def test_a_full_disk_is_named_and_leaves_the_last_answer_whole(run_cli, command):
    shutil.copytree(ROOT / "examples", "examples")
    words = command, *WORDS[command], "output_dir=out", "plots=false"
    assert run_cli(*words).code == 0
    shutil.rmtree("out/trials", ignore_errors=True)
    before = contents("out")
    with full_disk():
        done = run_cli(*words)
    assert (done.code, done.stdout) == (2, "") and "error: cannot write" in done.stderr
    assert contents("out") == before


def test_a_folder_that_cannot_be_made_is_named(run_cli):
    Path("outputs").write_text("a file")
    assert "cannot make" in run_cli("simulate").refusal()


@pytest.mark.skipif(not Path("/proc/self").is_dir(), reason="needs a folder that not even root may write in")
def test_a_read_only_folder_is_named(run_cli):
    assert "cannot write /proc/self/" in run_cli("simulate", "output_dir=/proc/self").refusal()


@pytest.mark.parametrize(
    ("words", "source", "name"),
    [
        ("simulate model=hf model.path={}", "models/config.json", "result.json"),
        ("simulate model=gemms model.path={}", "gemms/mat_dims.txt", "gemms.csv"),
        ("simulate -m model=gemms model.path={} devices=1,2", "gemms/mat_dims.txt", "1/gemms.csv"),
        ("simulate hardware.deepflow={}", "gemms/chip.yaml", "job.yaml"),
        ("search job={}", "launch/llama3_70b.sh", "launch.sh"),
        ("replay trace={}", "replay/zero2.log", "aicb_workload.csv"),
        ("place loads=[{}] devices=8", "place/loads.csv", "RESULT.JSON"),
        ("validate table={}", "validate/runs.csv", "predictions.csv"),
        ("cache data={} batch_size=16", "cache/clicks.csv", "batches.csv"),
        ("calibrate logs={}", "calibrate/all_reduce.log", "result.json"),
        ("export to=astra model=gemms model.path={}", "gemms/mat_dims.txt", "workload.txt"),
    ],
)
def test_an_input_is_never_overwritten(run_cli, words, source, name):
    path = Path("out", name)
    path.parent.mkdir(parents=True)
    shutil.copy(ROOT / "examples" / source, path)
    Path("link").symlink_to("out")
    before = contents("out")
    done = run_cli(*words.format(path).split(), "output_dir=link")
    assert done.code == 2 and f"could overwrite the input {path.name}" in done.stderr
    assert contents("out") == before


@pytest.mark.parametrize(
    ("words", "source", "name"),
    [
        ("replay trace=zero2.log output_dir=.", "replay/zero2.log", "zero2.log"),
        ("place loads=rec devices=8 output_dir=rec/out", "place/loads.csv", "rec/rank0.csv"),
    ],
)
def test_inputs_may_lie_beside_the_outputs(run_cli, words, source, name):
    Path(name).parent.mkdir(exist_ok=True)
    shutil.copy(ROOT / "examples" / source, name)
    for _ in range(2):
        assert run_cli(*words.split(), "plots=false").code == 0


def test_a_command_replaces_only_its_own_files(run_cli):
    Path("launch.sh").write_text("mine")
    export = "export", "parallelism.tp=8", "parallelism.zero=1", "plots=false"
    assert "holds launch.sh, which `shardsweep export` did not" in run_cli(*export, "output_dir=.").refusal()
    assert run_cli(*export, "output_dir=out").code == run_cli(*export, "output_dir=out").code == 0
    before = contents(".")
    for other in (["simulate"], ["simulate", "-m", "devices=8,16"], ["search"]):
        assert "holds job.yaml" in run_cli(*other, "output_dir=out").refusal()
    assert contents(".") == before


@pytest.mark.parametrize("command", ["search", "size", "simulate -m parallelism.zero=2,3"])
@pytest.mark.parametrize("framework", ["deepspeed", "transformers", "torchtitan"])
def test_a_users_file_is_not_replaced_by_any_that_launches_the_answer(run_cli, command, framework):
    words = *command.split(), f"framework={framework}", "model.layers=2", "train.global_batch=8"
    words += "train.seq_len=256", "plots=false", *["search=exhaustive"] * (command == "search")
    assert run_cli(*words, "output_dir=first").code == 0
    others = {"result.json", "job.yaml", "multirun.yaml"}
    written = {
        path.name for path in Path("first").glob("*") if path.suffix in (".py", ".json", ".sh")
    } - others
    assert len(written) >= 3
    for name in written:
        Path(name).write_text("mine")
        assert f"holds {name}, which" in run_cli(*words, "output_dir=.").stderr
        assert Path(name).read_text() == "mine"
        Path(name).unlink()


def test_a_folder_that_is_used_again_still_keeps_the_users_files(run_cli):
    export = "export", "parallelism.zero=1", "model.layers=2", "output_dir=."
    Path("ds_config.json").write_text("mine")
    assert run_cli(*export, "to=megatron").code == 0
    assert "holds ds_config.json, which" in run_cli(*export, "to=deepspeed").refusal()
    assert Path("ds_config.json").read_text() == "mine"
    Path(".shardsweep").write_text("export\n")  # as release 0.1.0 left it
    assert run_cli(*export, "to=megatron").code == run_cli(*export, "to=megatron").code == 0


def test_what_a_trainer_saves_in_a_runs_folder_is_not_taken_for_a_preset(run_cli):
    words = "tune", *CALLS["tune"], "output_dir=out", "plots=false"
    assert run_cli(*words).code == 0
    Path("out/runs/01/model").mkdir()
    Path("out/runs/01/model/config.json").write_text("{}")
    assert run_cli(*words).code == 0


def test_a_preset_of_ones_own_beside_calibrated_ones_is_kept(run_cli):
    shutil.copytree(ROOT / "examples", "examples")
    words = "calibrate", *WORDS["calibrate"], "output_dir=conf", "plots=false"
    assert run_cli(*words).code == 0
    Path("conf/hardware/mine.yaml").write_text("name: mine")
    assert "holds hardware/mine.yaml, which" in run_cli(*words, "name=mine").refusal()


def test_what_an_earlier_run_left_is_named(run_cli):
    words = "cache", "batch_size=8", "batches=2", "output_dir=out", "plots=false"
    assert "earlier run" not in run_cli(*words, "trainers=2").stderr
    assert "from an earlier run: assignment.jsonl" in run_cli(*words).stderr
