"""The scripts and launch rules for Megatron-LM and MindSpeed, and the checks of Megatron's config."""

import json
import os
import shlex
import subprocess
from dataclasses import fields

import pytest

import sweep
from simlib import InputError, Parallelism
from simlib.spec.launch import launch_obstacle
from tests.jobs import job_of, random_layouts
from tests.simlib.formats.launch.test_targets import HARDWARE, check_read_back, exported

TRAINERS = ("megatron", "mindspeed")
DEEPSEEK = {"model__layers": 13, "model__experts": 16}
WINDOW = {"model__sliding_window": 512}
OVERLAP = {"framework__ep_overlap": True}


def laid_out(trainer, model="llama3_8b", changes=None, **knobs):
    job = job_of(model, HARDWARE[trainer], trainer, **{"model__layers": 8} | (changes or {}))
    return job.with_layout(Parallelism.filled(**knobs))


def started(job, folder, *arguments):
    """Run a job's script with a torchrun that only prints its threads and its words."""
    (folder / "torchrun").write_text('#!/bin/sh\necho "$OMP_NUM_THREADS $*"\n')
    (folder / "torchrun").chmod(0o755)
    (folder / "launch.sh").write_text(exported(job, job.framework.name)[1].files["launch.sh"])
    command, env = ["bash", "launch.sh", *arguments], {"PATH": f"{folder}:/usr/bin:/bin"}
    return subprocess.check_output(command, cwd=folder, env=env, text=True).strip()


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_script_runs_on_mock_data_until_it_is_given_a_data_set(trainer, tmp_path):
    trial = started(laid_out(trainer), tmp_path, "--train-iters", "3")
    assert "--mock-data --tokenizer-type NullTokenizer" in trial and "--log-interval 1" in trial
    assert trial.endswith("--train-iters 3")
    real = started(laid_out(trainer), tmp_path, "--train-data-path", "mine")
    assert "--mock-data" not in real and "--train-iters" not in real


def test_an_optimizer_on_the_host_gets_each_ranks_share_of_the_cores(tmp_path):
    threads = started(laid_out("megatron", zero=1, offload="optimizer"), tmp_path).split()[0]
    assert int(threads) == -(-len(os.sched_getaffinity(0)) // 8)


def test_experts_have_a_bias_only_where_the_trainer_can_build_it():
    bias = {"model__linear_bias": True, "model__qkv_bias": True}
    words = exported(laid_out("megatron", "mixtral_8x7b", bias), "megatron")[1].args
    assert "--no-bias-dropout-fusion" in words
    for trainer, shared in (("megatron", 1), ("mindspeed", 0)):
        with pytest.raises(InputError, match="experts have no bias"):
            exported(laid_out(trainer, "mixtral_8x7b", bias | {"model__shared_experts": shared}), trainer)


@pytest.mark.parametrize("trainer", ["megatron", "transformers", "deepspeed"])
def test_a_sequence_longer_than_the_table_of_positions_is_refused(trainer):
    job = job_of("gpt3_175b", "h100", trainer, model__layers=2, train__seq_len=4096)
    with pytest.raises(InputError, match="learned_positions=2048"):
        exported(job, trainer)


def test_mindspeed_gets_a_hybrid_of_one_group_as_ulysses():
    words = exported(laid_out("mindspeed", kp1=4, cp_algo="hybrid"), "mindspeed")[1].args
    assert "ulysses_cp_algo" in words and "--ulysses-degree-in-cp" not in words


def test_a_script_names_the_nodes_that_must_share_a_rack():
    job = job_of("llama3_8b", "gb200", "megatron", devices=128, batch=128, model__layers=2)
    result, files = exported(job.with_layout(Parallelism.filled(pp=2)), "megatron")
    assert f"--segment={result.segment_nodes}." in files.text and result.segment_nodes == 16
    assert "--segment" not in exported(laid_out("megatron"), "megatron")[1].text


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_configs_router_rotary_base_and_norms_are_carried(trainer, tmp_path):
    config = {"model_type": "qwen3_moe", "num_hidden_layers": 2, "hidden_size": 512, "vocab_size": 1024}
    config |= {"intermediate_size": 512, "num_attention_heads": 8, "num_key_value_heads": 4}
    config |= {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    config |= {"rope_parameters": {"rope_theta": 5e6}, "rms_norm_eps": 1e-7, "router_aux_loss_coef": 0.03}
    (tmp_path / "config.json").write_text(json.dumps(config))
    keys = f"model=hf framework={trainer} hardware={HARDWARE[trainer]} devices=8 train.seq_len=512".split()
    words = shlex.join(exported(sweep.load_job(*keys, f"model.path={tmp_path}"), trainer)[1].args)
    for flag in ("rotary-base 5000000", "norm-epsilon 1e-07", "moe-aux-loss-coeff 0.03", "moe-router-pre-"):
        assert f"--{flag}" in words


@pytest.mark.parametrize(
    ("trainer", "model", "changes", "knobs", "reason"),
    [
        ("megatron", "llama3_8b", WINDOW, {"kp1": 2}, "sliding window"),
        ("megatron", "llama3_8b", {"model__attention_sinks": True}, {"kp1": 2}, "sinks"),
        ("megatron", "llama3_8b", WINDOW, {"kp1": 2, "cp_algo": "ulysses"}, None),
        ("megatron", "llama3_8b", {"train__seq_len": 1026}, {"kp1": 2, "cp_algo": "ulysses"}, "2·kp1"),
        ("megatron", "mixtral_8x7b", OVERLAP, {"ep": 8, "recompute": "full"}, "recompute=full"),
        ("mindspeed", "mixtral_8x7b", OVERLAP, {"ep": 8, "recompute": "full"}, None),
        ("mindspeed", "mixtral_8x7b", {"train__dtype": "fp16"}, {}, "bf16"),
        ("mindspeed", "llama3_8b", WINDOW, {"kp1": 2, "cp_algo": "ulysses"}, "sliding window"),
        ("mindspeed", "llama3_8b", {"model__sliding_window": 8192}, {"kp1": 2}, None),
        ("mindspeed", "deepseek_v3", DEEPSEEK, {"pp": 8}, "dense layers"),
        ("mindspeed", "qwen3_next", {"model__layers": 10}, {"pp": 2, "schedule": "dualpipe_v"}, "alternate"),
    ],
)
def test_launch_rules_are_the_trainers_own(trainer, model, changes, knobs, reason):
    obstacle = launch_obstacle(laid_out(trainer, model, changes, **knobs))
    assert reason in obstacle if reason else obstacle is None


@pytest.mark.parametrize(
    ("knobs", "layers", "dense", "empty"),
    [
        ({"pp": 4, "stages": (4, 4, 4, 1)}, 16, 3, "13,14,15"),
        ({"pp": 2, "schedule": "dualpipe_v", "stages": (2, 4, 4, 3)}, 16, 5, "2,3,15"),
    ],
)
def test_mindspeed_fills_uneven_stages_with_empty_layers(knobs, layers, dense, empty, tmp_path):
    job = laid_out("mindspeed", "deepseek_v3", DEEPSEEK, **knobs)
    words = shlex.join(exported(job, "mindspeed")[1].args)
    for flag in (f"--num-layers {layers} ", f"--first-k-dense-replace {dense} ", f"--noop-layers {empty} "):
        assert flag in f"{words} "
    check_read_back(job, "mindspeed", tmp_path / "launch.sh")


def searched_exports(trainer, model, changes, count):
    """Yield seeded layouts of the search space as their flags. An export that is refused raises."""
    job = job_of(model, HARDWARE[trainer], trainer, devices=8, **{"model__layers": 7} | changes)
    for layout in random_layouts(job, count):
        layout = layout.but(recompute_layers=layout.recompute_layers and 1, placement="contiguous")
        yield job.with_layout(layout), exported(job.with_layout(layout), trainer)[1].args


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("deepseek_v3", DEEPSEEK | OVERLAP),
        ("llama3_8b", WINDOW | {"framework__selective": ("norm", "activation")}),
    ],
)
def test_a_search_has_no_layout_that_its_export_refuses(trainer, model, changes):
    for job, words in searched_exports(trainer, model, changes, 12):
        assert words[words.index("--pipeline-model-parallel-size") + 1] == str(job.parallelism.pp)


FIELD_OF_FLAG = {"num_experts": "num_moe_experts", "norm_epsilon": "layernorm_epsilon"}
FIELD_OF_FLAG |= {"swiglu": "gated_linear_unit"}
LISTS = ("recompute_modules", "hierarchical_context_parallel_sizes")
NEEDS_TRANSFORMER_ENGINE = ("moe_permute_fusion", "attention_backend")


def core_config(words):
    """Give megatron-core's config class each flag that names one of its fields."""
    import torch
    from megatron.core.transformer import MLATransformerConfig, TransformerConfig

    kind = MLATransformerConfig if "--multi-latent-attention" in words else TransformerConfig
    types = {field.name: field.type for field in fields(kind) if field.name not in NEEDS_TRANSFORMER_ENGINE}
    settings = {"add_bias_linear": "--disable-bias-linear" not in words, "pipeline_dtype": torch.bfloat16}
    for flag, *values in (text.split() for text in f" {' '.join(words)}".split(" --")[1:]):
        name = flag.replace("-", "_")
        if (name := FIELD_OF_FLAG.get(name, name)) in types:
            values = [json.loads(value) if value[0].isdigit() else value for value in values]
            settings[name] = values if name in LISTS else values[0] if values else True
    if "--num-layers-per-virtual-pipeline-stage" in words:
        per_stage = int(words[words.index("--num-layers-per-virtual-pipeline-stage") + 1])
        stages = settings["num_layers"] // per_stage
        settings["virtual_pipeline_model_parallel_size"] = stages // settings["pipeline_model_parallel_size"]
    return kind(**settings)


@pytest.mark.filterwarnings("ignore")  # it warns of every missing GPU library
@pytest.mark.parametrize(
    ("model", "changes"),
    [("deepseek_v3", DEEPSEEK), ("mixtral_8x7b", OVERLAP), ("llama3_8b", {"model__layers": 8})],
)
def test_megatron_cores_config_takes_the_exported_flags(model, changes):
    for job, words in searched_exports("megatron", model, changes, 8):
        config, layout = core_config(words), job.parallelism
        assert (config.tensor_model_parallel_size, config.context_parallel_size) == (layout.kp2, layout.kp1)
        assert (config.virtual_pipeline_model_parallel_size or 1) == layout.vpp
        assert config.layernorm_epsilon == job.model.norm_eps
