import random
import shlex
import subprocess
from dataclasses import replace

import pytest

import simlib
import sweep
from simlib import InputError, Parallelism
from simlib.formats.launch.targets import export
from simlib.spec.switches import SWITCHES
from simlib.spec.transformer import NUMERICS
from tests.jobs import changed, job_of, preset, random_layouts

HARDWARE = {"megatron": "h100", "mindspeed": "ascend_910b", "torchtitan": "h100"}
SHAPES = [
    ("llama3_8b", {"model__layers": 10}),
    ("llama2_7b", {"model__layers": 8, "model__tied_embeddings": True}),
    ("mixtral_8x7b", {"model__layers": 8}),
    ("qwen3_30b_a3b", {"model__layers": 7}),
    ("deepseek_v3", {"model__layers": 8, "model__mtp_layers": 1, "model__experts": 64}),
]
SWITCHED = [
    ("megatron", "gpt3_175b", {"framework__flash_attention": False, "train__dtype": "fp16"}),
    ("megatron", "qwen25_72b", {"framework__tp_overlap": True, "framework__gather_overlap": False}),
    ("megatron", "llama3_8b", {"train__dtype": "fp8", "framework__p2p_overlap": False}),
    ("megatron", "llama3_8b", {"model__sliding_window": 512, "model__full_attention_every": 3}),
    ("megatron", "mixtral_8x7b", {"framework__deepep": True, "framework__ep_overlap": True}),
    ("mindspeed", "llama3_8b", {"framework__tp_overlap": True, "framework__fused_norm": False}),
    ("mindspeed", "llama3_8b", {"framework__gradient_bytes": 2, "framework__reduce_bytes": 2}),
    ("mindspeed", "gpt3_175b", {"framework__dp_overlap": False, "framework__reuse_fp32_param": False}),
]


def exported(job, target):
    result = simlib.simulate(job)
    assert result.status != "invalid", result.reason
    native = preset(f"framework={target}").framework
    return result, export(job.with_layout(result.parallelism), target, native)


def drawn(job, count):
    """Yield jobs from the search space, at any rung of a ladder of recomputed layers."""
    rng = random.Random(0)
    for layout in random_layouts(job, count):
        rung = layout.recompute_layers and rng.randint(1, 3)
        yield job.with_layout(layout.but(recompute_layers=rung))


def check_read_back(job, target, path):
    result, files = exported(job, target)
    path.write_text(files.files["launch.sh"])
    again = sweep.load_job(f"job={path}", f"hardware={HARDWARE[target]}")
    in_order = simlib.simulate(job.with_layout(result.parallelism.but(placement="contiguous")))
    read = simlib.simulate(again)
    unset = dict.fromkeys(("name", "expert_ffn_hidden", *NUMERICS))
    assert replace(again.model, **unset) == replace(job.model, **unset)
    assert (again.train, again.devices, again.framework.name) == (job.train, job.devices, target)
    assert read.parallelism == in_order.parallelism.but(**dict.fromkeys(SWITCHES))
    assert read.switches == in_order.switches
    assert (read.params, read.unlaunchable) == (result.params, None)
    assert read.step_time_s == pytest.approx(in_order.step_time_s, rel=1e-9), files.args
    assert read.peak_memory_gib == pytest.approx(in_order.peak_memory_gib, rel=1e-9), files.args


@pytest.mark.filterwarnings("error:.*not modelled")
@pytest.mark.parametrize(
    ("target", "model", "changes"),
    [(target, *shape) for target in ("megatron", "mindspeed") for shape in SHAPES] + SWITCHED,
)
def test_searched_layouts_read_back(target, model, changes, tmp_path):
    job = job_of(model, HARDWARE[target], target, **{"model__layers": 12} | changes)
    for each in drawn(job, 5):
        check_read_back(each, target, tmp_path / "launch.sh")


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"split": "CR", "kp1": 2, "kp2": 4}, "--tensor-model-parallel-size 8 --tp-2d --tp-x 4 --tp-y 2"),
        ({"pp": 4, "stages": (7, 9, 9, 7)}, "--num-layer-list 7,9,9,7"),
        ({"pp": 4, "schedule": "dualpipe_v"}, "--schedules-method dualpipev"),
    ],
)
def test_what_only_mindspeed_has(knobs, words, tmp_path):
    job = job_of(hardware="ascend_910b", framework="mindspeed").with_layout(Parallelism.filled(**knobs))
    assert words in shlex.join(exported(job, "mindspeed")[1].args)
    check_read_back(job, "mindspeed", tmp_path / "launch.sh")
    with pytest.raises(InputError, match="megatron cannot"):
        exported(job, "megatron")


@pytest.mark.parametrize(
    ("target", "changes", "named"),
    [
        ("megatron", {"model__post_norms": True}, "model.post_norms"),
        ("megatron", {"framework__compiled": True}, "framework.compiled"),
        ("megatron", {"framework__reduce_bytes": 2}, "reduce_bytes"),
        ("mindspeed", {"model__attention_sinks": True}, "model.attention_sinks"),
        ("mindspeed", {"framework__deepep": True}, "framework.deepep"),
        ("torchtitan", {"model__sliding_window": 128}, "model.sliding_window"),
        ("torchtitan", {"framework__tp_overlap": True}, "framework.compiled"),
    ],
)
def test_what_a_target_lacks_is_refused_by_name(target, changes, named):
    layout = Parallelism.filled(kp2=2, zero=3 if target == "torchtitan" else 1)
    with pytest.raises(InputError, match=named):
        exported(job_of(framework=target, **changes).with_layout(layout), target)


def test_a_shell_gives_the_trainer_the_same_words(tmp_path):
    job = changed(job_of(framework="megatron"), model__name="x\ntouch made; $(touch made)")
    _, files = exported(job.with_layout(Parallelism.filled(pp=4, stages=(5, 9, 9, 9))), "megatron")
    (tmp_path / "torchrun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "torchrun").chmod(0o755)
    (tmp_path / "launch.sh").write_text(files.files["launch.sh"])
    printed = subprocess.check_output(
        ["bash", "launch.sh", "--data-path", "d"],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        text=True,
    )
    assert printed.splitlines()[5:] == [*files.args, "--data-path", "d"]
    assert not (tmp_path / "made").exists()
