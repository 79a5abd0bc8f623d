"""Damaged job files, presets, experiments, command lines and backlogs get an answer or a clear error."""

import shutil
from pathlib import Path

import pytest

from sweep import load_job
from sweep.config.arguments import parse
from sweep.config.grid import points_of, with_experiment_grid
from sweep.config.keys.search_keys import Keys
from sweep.config.request import load_request
from sweep.tracking.backlog import read_backlog
from tests.fuzzing import ROUNDS, fuzz

SLOW_ROUNDS = ROUNDS // 6  # each composes anew
WORDS = """devices=16 model.layers=4 train.seq_len=1024 parallelism.tp=[2,4] parallelism.stages=[1,3]
parallelism.pp=2 hardware.hbm_gib=79.5 tracking.tags={a:b} tokens=1e9 price_per_device_hour.a100=2
routing.skew=0.5 search.trials=3 -m train.global_batch=range(16,64,16) framework.selective=[attention]"""
PRESET = "defaults: [h100, _self_]\nname: ours\nhbm_gib: 94\nlinks:\n  hop_us: 1.5\n"
EXPERIMENT = """# @package _global_
defaults:
  - override /model: llama2_7b
devices: 16
parallelism: {tp: '${half:${devices}}', zero: [1, 2]}
hydra:
  sweeper:
    params:
      hardware.hbm_gib: 40,80
"""


def request_of(words):
    arguments = with_experiment_grid(Keys, parse(Keys, words))
    request = load_request(Keys, arguments.at(points_of(arguments)[0]))
    return request.job_yaml()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def test_fuzz_a_command_line():
    fuzz(written("words", WORDS), lambda path: request_of(path.read_text(errors="surrogateescape").split()))


def test_fuzz_a_job_file():
    path = written("job.yaml", request_of(WORDS.split()))
    fuzz(path, lambda path: request_of([f"job={path}"]), SLOW_ROUNDS)


def test_fuzz_a_preset():
    path = written("my/hardware/ours.yaml", PRESET)
    fuzz(path, lambda _: load_job("-cd", "my", "hardware=ours"), SLOW_ROUNDS)


def test_fuzz_an_experiment():
    path = written("my/experiment/ours.yaml", EXPERIMENT)
    fuzz(path, lambda _: request_of(["-cd", "my", "experiment=ours"]), SLOW_ROUNDS)


@pytest.mark.parametrize("name", ["run.json", "000000.json"])
def test_fuzz_a_backlog(name):
    folder = shutil.copytree(Path(__file__).parents[3] / "examples/unlogged", Path("kept"))
    fuzz(folder / name, lambda _: read_backlog(folder))
