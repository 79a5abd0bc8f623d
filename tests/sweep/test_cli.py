import subprocess
import sys

import pytest

from sweep.commands import COMMANDS

PROBE = "import sys; from sweep.cli import main; main(sys.argv[1:]); print(*sys.modules)"


def test_the_overview_lists_the_commands(run_cli):
    assert all(name in run_cli("--help").stdout for name in COMMANDS)


@pytest.mark.parametrize(("name", "key"), [("simulate", "kp2/tp"), ("search", "trials"), ("ui", "port")])
def test_help_has_the_keys_and_an_example(run_cli, name, key):
    text = run_cli(name, "--help").stdout
    assert key in text
    assert f"    shardsweep {name}" in text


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
    assert "hydra" in loaded
    assert not loaded & {"mlflow", "torch", "optuna", "matplotlib", *also_absent}
