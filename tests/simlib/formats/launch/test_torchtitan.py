"""Exports go through torchtitan's own parser, checks and trainer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import simlib
from simlib import Parallelism
from simlib.formats.launch.targets import export
from simlib.formats.launch.torchtitan.flavors import FLAVORS
from simlib.spec.launch import launch_obstacle
from simlib.spec.transformer import Transformer
from simlib.workloads.transformer import lower
from tests.jobs import changed, job_of, random_layouts, run
from tests.simlib.formats.launch import titan_on_cpu

NUMERICS = {"model__rope_base": 123.0, "model__norm_eps": 0.25, "model__router_scale": 2.0}
SHAPES = [
    ("llama3_8b", {"model__tied_embeddings": True, "framework__chunked_loss": True}),
    ("qwen25_72b", {}),
    ("qwen3_30b_a3b", {"model__shared_experts": 1, "model__dense_layers": 1}),
    ("deepseek_v3", {"model__mtp_layers": 1, "model__experts": 64}),
]


def write(folder, job):
    result = simlib.simulate(job)
    for name, text in export(job.with_layout(result.parallelism), "torchtitan", job.framework).files.items():
        (folder / name).write_text(text)
    return result


@pytest.mark.parametrize(("model", "changes"), SHAPES)
def test_it_builds_the_model_and_the_layout_that_were_priced(tmp_path, monkeypatch, model, changes):
    import torch
    from torchtitan.distributed import ParallelDims

    monkeypatch.syspath_prepend(tmp_path)
    job = job_of(model, "h100", "torchtitan", model__layers=4, **NUMERICS | changes)
    for layout in random_layouts(job, 4):
        result = write(tmp_path, job.with_layout(layout))
        names = {}
        exec((tmp_path / "shardsweep_job.py").read_text(), names)
        config = names["job"]()
        dims = ParallelDims.from_config(config.parallelism, job.devices)
        assert (dims.cp, dims.tp, dims.pp, dims.ep) == (layout.kp1, layout.kp2, layout.pp, layout.ep)
        if layout.pp > 1:
            parts = config.parallelism.module_fqns_per_model_part
            assert tuple(str(part).count("layers.") for part in parts) == result.parallelism.stages
        shape = config.model_spec.model
        shape.update_from_config(config=config)
    last = shape.layers[-1]
    assert (last.attention.rope.theta, last.ffn_norm.eps, shape.norm.eps) == (123.0, 0.25, 0.25)
    assert not last.moe or last.moe.router.route_scale == 2.0
    with torch.device("meta"):
        sizes = {name: weights.numel() for name, weights in shape.build().named_parameters()}
    # A result's params leaves the prediction layers out, though they are priced.
    assert sum(size for name, size in sizes.items() if not name.startswith("mtp_layers.")) == result.params
    priced = lower(job.model, job, ends_together=True).layers()
    assert sum(sizes.values()) == sum(group.params for layer in priced for group in layer.parameters)


def test_it_adapts_latent_attention_and_takes_an_empty_stage_under_context_parallelism(tmp_path, monkeypatch):
    import torch
    from torch.testing._internal.distributed.fake_pg import FakeStore
    from torchtitan.distributed import ParallelDims, parallel_dims

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(parallel_dims, "device_type", "cpu")
    lora = {"train__lora_rank": 8, "train__lora_targets": "attention", "train__base_dtype": "fp32"}
    job = job_of("deepseek_v3", "h100", "torchtitan", model__layers=4, model__experts=16, **lora)
    write(tmp_path, job.with_layout(Parallelism.filled(kp1=2, pp=2, stages=(0, 4), zero=1)))
    names = {}
    exec((tmp_path / "shardsweep_job.py").read_text(), names)
    config = names["job"]()
    spec = config.model_spec
    spec.model.update_from_config(config=config)
    with torch.device("meta"):
        model = spec.model.build()
    assert model.layers["0"].attention.wkv_a.lora_b.weight.requires_grad
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=job.devices)
    try:
        _, (stage,), *_ = spec.pipelining_fn(
            model,
            parallel_dims=ParallelDims.from_config(config.parallelism, job.devices),
            training=config.training,
            parallelism=config.parallelism,
            compile_config=config.compile,
            ac_config=None,
            dump_folder=str(tmp_path),
            device=torch.device("cpu"),
            model_config=spec.model,
            parallelize_fn=spec.parallelize_fn,
            loss_fn=config.loss.build(compile_config=config.compile),
        )
    finally:
        torch.distributed.destroy_process_group()
    assert stage.tok_embeddings is not None and not stage.layers


@pytest.mark.parametrize(("name", "flavor"), [(name, each) for name in FLAVORS for each in FLAVORS[name]])
def test_a_flavor_has_the_sizes_that_torchtitan_gives_it(name, flavor):
    from torchtitan.models import deepseek_v3, llama3, qwen3

    family = {"llama3": llama3, "qwen3": qwen3, "deepseek_v3": deepseek_v3}[name]
    theirs, ours = family.model_registry(flavor).model, Transformer(**FLAVORS[name][flavor])
    last = theirs.layers[-1]
    assert (len(theirs.layers), theirs.dim, theirs.vocab_size) == (ours.layers, ours.hidden, ours.vocab)
    assert (theirs.enable_weight_tying, last.attention.n_heads) == (ours.tied_embeddings, ours.heads)
    if last.moe:
        experts = last.moe.routed_experts.inner_experts
        assert (experts.num_experts, experts.hidden_dim) == (ours.experts, ours.expert_width)
    else:
        assert last.feed_forward.w1.out_features == ours.ffn_hidden


@pytest.mark.parametrize(
    ("changes", "knobs", "cause"),
    [
        ({"train__seq_len": 384}, {"kp1": 2, "zero": 3}, "FlexAttention needs"),
        ({}, {"ep": 8, "shard_group": 4, "zero": 3}, "ep=8 must divide"),
        ({"train__dtype": "fp8"}, {"zero": 3, "ep": 8, "deepep": True}, "pads each expert's tokens"),
        ({"model__ffn_hidden": 1032}, {"zero": 3}, "each expert over 16 ranks"),
        ({"model__ffn_hidden": 1032}, {"zero": 3, "ep": 2}, None),
        ({"model__experts": 16, "model__ffn_hidden": 1032}, {"zero": 3}, None),
        ({"train__global_batch": 8}, {"pp": 4}, "as many micro-batches"),
        ({"train__global_batch": 8}, {"pp": 4, "schedule": "gpipe"}, None),
        ({"train__global_batch": 36}, {"pp": 4, "schedule": "interleaved", "vpp": 2}, "2 equal rounds"),
        ({"train__global_batch": 40}, {"pp": 4, "schedule": "interleaved", "vpp": 2}, None),
    ],
)
def test_the_launch_rules_are_those_of_torchtitan_and_its_schedules(changes, knobs, cause):
    job = changed(job_of("mixtral_8x7b", framework="torchtitan"), **changes)
    obstacle = launch_obstacle(job.with_layout(Parallelism.filled(**{"zero": 1} | knobs)))
    assert cause in obstacle if cause else obstacle is None


def test_an_exported_pipeline_trains_two_steps_on_two_gloo_ranks(tmp_path):
    sizes = {"layers": 2, "hidden": 64, "ffn_hidden": 128, "heads": 4, "kv_heads": 2, "vocab": 256}
    changes = {f"model__{name}": size for name, size in sizes.items()}
    job = job_of(framework="torchtitan", devices=2, batch=2, train__seq_len=16, **changes)
    write(tmp_path, job.with_layout(run(job, pp=2, zero=1).parallelism))
    command = f'"{sys.executable}" -m torch.distributed.run --standalone --local-addr 127.0.0.1'
    (torchrun := tmp_path / "torchrun").write_text(f'#!/bin/sh\nexec {command} "$@"')
    torchrun.chmod(0o755)
    (tmp_path / "sitecustomize.py").write_text("import titan_on_cpu")  # before torchtitan asks for Triton
    paths = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": str(Path(titan_on_cpu.__file__).parent),
    }
    done = subprocess.run(
        ["bash", "launch.sh", "--module", "titan_on_cpu", "--training.steps", "2"],
        cwd=tmp_path,
        env=os.environ | paths | {"TORCHDYNAMO_DISABLE": "1", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    printed = done.stdout + done.stderr
    assert done.returncode == 0, printed
    assert re.search(r"step 2: [\d.]+ s", printed)
    assert re.search(r"step: +2 .*loss: +5\.\d.*memory: ", printed)  # near ln 256
