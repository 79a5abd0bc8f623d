import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from sweep.commands import COMMANDS
from sweep.config.schema import key_types

PROBE = "import sys; from sweep.cli import main; main(sys.argv[1:]); print(*sys.modules)"


def test_the_overview_lists_the_commands(run_cli):
    assert all(name in run_cli("--help").stdout for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_each_of_the_commands_own_keys_and_has_an_example(run_cli, name):
    text = run_cli(name, "--help").stdout
    assert f"\n    shardsweep {name}" in text
    for key in key_types(import_module(f"sweep.config.keys.{name}_keys").Keys):
        assert "." in key or re.search(rf"^  {key}[=.]\S*\s{{2,}}\w+", text, re.MULTILINE), key


def test_the_examples_are_copied_beside_what_the_user_changed(run_cli):
    mine = Path("examples/place/loads.csv")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    files = set(map(Path, run_cli("examples").result["files"]))
    assert files == {path.absolute() for path in Path("examples").rglob("*.*")} > {mine.absolute()}
    assert mine.read_text() == "mine" and Path("examples/replay/zero2.log").stat().st_size


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["simlate"], "did you mean simulate"),
        (["simulate", "--multi"], "did you mean --multirun"),
        (["simulate", "search.trials=3"], "unknown key search.trials"),
        (["simulate", "parallelism.pp=[1,2]"], "-m parallelism.pp=1,2"),
        (["simulate", "hydra/launcher=joblib"], "add -m"),
        (["simulate", "job=absent.yaml"], "absent.yaml: No such file"),
        (["search", "search=tpee"], "did you mean tpe"),
        (["simulate", "-m", "devices=range(nan,8,1)"], "finite numbers"),
        (["place", "-m"], "place has no grid"),
        (["simulate", "hardware.hbm_gib=79,5"], "decimal point"),
        (["simulate", "tracking.tags.a=" + "${devices}" * 25], "may hold 24"),
        (["simulate", "tracking.experiment= "], "tracking.experiment"),
        (["ui", "prot=1"], "did you mean port"),
    ],
)
def test_refusals(run_cli, tmp_path, words, message):
    assert message in run_cli(*words).refusal()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "also_absent"),
    [
        (["search", "--help"], {"numba"}),
        (["export", "--help"], {"numba"}),
        (["replay", "--help"], {"numba"}),
        (["search", "devcies=8"], {"numba"}),
        (["simulate", "format=json", "tracking=none"], set()),
    ],
)
def test_heavy_libraries_stay_unloaded(tmp_path, words, also_absent):
    command = [sys.executable, "-c", PROBE, *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "sweep.config.presets" in loaded
    assert not loaded & {"mlflow", "torch", "optuna", "matplotlib", *also_absent}
