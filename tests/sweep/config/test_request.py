from itertools import zip_longest

import pytest

from simlib import InputError, Parallelism
from sweep import load_job
from sweep.config.models import KINDS
from sweep.config.presets import preset_files

MINE = "layers: 4\nhidden: 512\nffn_hidden: 1024\nheads: 8\nvocab: 1000\ncontext_len: 256\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_defaults():
    job = load_job()
    assert (job.model.name, job.hardware.name, job.devices) == ("llama3_8b", "a100", 8)
    assert (job.train.global_batch, job.train.seq_len) == (512, 8192)
    assert (job.parallelism, job.pinned, job.choices) == (Parallelism(), frozenset(), ())


def test_every_preset_loads_under_its_own_name():
    groups = ("model", "hardware", "framework")
    for names in zip_longest(*map(preset_files, groups)):
        chosen = {group: name for group, name in zip(groups, names, strict=True) if name}
        if chosen.get("model") in KINDS:  # these are read from a file, and take its name
            del chosen["model"]
        job = load_job(*(f"{group}={name}" for group, name in chosen.items()))
        assert {group: getattr(job, group).name for group in chosen} == chosen


def test_the_framework_follows_the_hardware_unless_named():
    assert load_job("hardware=ascend_910b").framework.name == "mindspeed"
    assert load_job("hardware=ascend_910b", "framework=generic").framework.name == "generic"
    assert not load_job("hardware=ascend_910b", "framework.flash_attention=false").framework.flash_attention


@pytest.mark.parametrize(
    ("preset", "expected"),
    [("data", (1, 1, 16, 0)), ("fsdp", (1, 1, 16, 3)), ("model", (1, 16, 1, 0)), ("hybrid", (2, 8, 1, 0))],
)
def test_parallelism_presets(preset, expected):
    job = load_job(f"parallelism={preset}", "devices=16")
    assert (job.parallelism.kp1, job.parallelism.kp2, job.dp, job.parallelism.zero) == expected


def test_set_knobs_are_pinned_and_lists_are_choices():
    job = load_job("parallelism.tp=4", "+parallelism.cp=[1,2]", "parallelism.stages=[16,16]")
    assert job.pinned == {"kp2", "stages"}
    assert dict(job.choices) == {"kp2": (4,), "kp1": (1, 2), "stages": ((16, 16),)}
    assert job.parallelism.sequence_parallel


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("+parallelism.tpp=2", "unknown key parallelism.tpp: did you mean parallelism.[tp]p"),
        ("paralelism.kp2=2", "did you mean parallelism.kp2"),
        ("seq_len=2", "did you mean train.seq_len"),
        ("hardware.gemm.launch=2", "did you mean hardware.gemm.launch_us"),
        ("model=lama3_70b", "did you mean llama3_70b"),
        ("hardware=_shared", "no such preset"),
        ("parallelism.recompute=ful", "did you mean full"),
        ("parallelism.pp=-2", "parallelism.pp=-2"),
        ("parallelism.pp=[1,0]", "parallelism.pp=0"),
        ("parallelism.pp=[]", "no choice"),
        ("parallelism.zero=true", "parallelism.zero"),
        ("devices=true", "devices"),
        ("devices=8.5", "devices=8.5"),
        ("devices=8,16", "add -m"),
        ("devices=range(1,5,0)", "step"),
        ("devices=", "no value"),
        ("devices=[8", "cannot read"),
        ("devices=${nowhere}", "nowhere"),
        ("train=3", "train should hold keys"),
        ("hardware.peak_tflops=nan", "hardware.peak_tflops"),
        ("hardware.hbm_gib=inf", "hardware.hbm_gib"),
        ("train.dtype=fp8", "fp8"),
        ("devices", "not key=value"),
        ("--config-dir=/no/such/folder", "no such folder"),
    ],
)
def test_bad_words_are_named(word, message):
    with pytest.raises(InputError, match=message):
        load_job(word)


def test_own_presets_in_a_folder_with_an_awkward_name(tmp_path):
    folder = tmp_path / "é [a=1], it's"
    write(folder / "model/mine.yaml", MINE)
    write(folder / "hardware/ours.yaml", "defaults: [h100, _self_]\nname: ours\nhbm_gib: 60\n")
    job = load_job("model=mine", "--config-dir", str(folder), "hardware=ours")
    assert (job.model.layers, job.train.seq_len, job.hardware.hbm_gib) == (4, 256, 60)
    assert job.hardware.peak_tflops == load_job("hardware=h100").hardware.peak_tflops


def test_a_shadowed_preset_is_reported(tmp_path):
    write(tmp_path / "model/llama3_8b.yaml", MINE)
    with pytest.warns(UserWarning, match="llama3_8b.yaml is ignored"):
        assert load_job(f"--config-dir={tmp_path}").model.layers == 32


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINE.replace("layers", "layer"), "model.layer: did you mean model.layers"),
        (MINE.replace("vocab: 1000\n", ""), "model.vocab has no value"),
        (MINE + "\tdropout: true\n", "mine.yaml, line 7"),
        (MINE + "layers: 5\n", "line 7.*duplicate"),
        ("- 1\n", "key: value"),
        ("defaults: [nothing, _self_]\n", "nothing"),
        ("defaults: 3\n", "defaults"),
        ("name: ${a\n", "mine.yaml"),
        ("a: " + "[" * 5000, "levels"),
        ("a: &a [" + "1," * 300 + "]\nb: [" + "*a," * 300 + "]", "aliases"),
        ("#" * 2**21, "at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_preset_is_named(tmp_path, text, message):
    write(tmp_path / "model/mine.yaml", text)
    with pytest.raises(InputError, match=message):
        load_job(f"--config-dir={tmp_path}", "model=mine")


def test_a_bad_experiment_gets_its_mend(tmp_path):
    write(tmp_path / "experiment/mine.yaml", "hardware: h100\n")
    with pytest.raises(InputError, match="override /hardware"):
        load_job(f"--config-dir={tmp_path}", "experiment=mine")
