"""Rows of measured runs, kernels and collectives."""

from dataclasses import replace
from pathlib import Path

import pytest

from simlib.compute import kernel_time_s
from simlib.formats.measured.cells import Cells
from simlib.formats.measured.kernels import attention_call, collective_call, gemm_call
from simlib.formats.measured.runs import run_job
from simlib.formats.table import Record, Table
from simlib.network import backend_for
from simlib.spec.errors import InputError
from simlib.spec.operations import Collective, Gemm, Group
from sweep import load_job

BASE = load_job("hardware=a100", "framework=megatron")
RUN = {"devices": 8, "layers": 16, "hidden": 1024, "ffn_hidden": 4096, "heads": 16, "vocab": 32000}
RUN |= {"seq_len": 2048, "global_batch": 64}
ATTENTION = {"batch": 1, "seq_len": 4096, "heads": 32, "head_dim": 128}
REDUCE = {"op": "all_reduce", "bytes": 2**28}


def cells(texts):
    return Cells(Table(Path("t.csv"), ",", []), Record(7, {name: str(text) for name, text in texts.items()}))


def job(base=BASE, **texts):
    return run_job(cells(RUN | texts), base)


def time_us(reader, texts):
    call, hardware = reader(cells(texts), BASE)
    return call.time_us(hardware)


def test_cells_change_the_presets_and_empty_ones_do_not():
    assert (job().hardware, job(tp_overlap="").framework) == (BASE.hardware, BASE.framework)
    found = job(tp=2, cp=2, dp=2, devices_per_node=4, compiled="TRUE", recompute="Full")
    assert (found.parallelism.kp2, found.parallelism.kp1, found.parallelism.recompute) == (2, 2, "full")
    assert found.hardware.devices_per_node == 4 and found.framework.compiled


def test_each_technique_has_its_column():
    train = {"lora_rank": 16, "lora_targets": "attention", "base_dtype": "nf4"}
    train |= {"optimizer": "adam_8bit", "document_len": 512}
    knobs = {"cp_algo": "hybrid", "ulysses_degree": 2, "shard_group": 4, "zero": 3}
    found = job(**train, **knobs, cp=4, offload="Weights + optimizer", chunked_loss="true")
    assert found.train == replace(job().train, **train)
    assert found.parallelism == job().parallelism.but(**knobs, kp1=4, offload="optimizer+weights")
    assert found.framework.chunked_loss


@pytest.mark.parametrize("column", ["offload", "optimizer", "base_dtype", "cp_algo", "lora_rank"])
def test_a_bad_technique_names_its_line_and_column(column):
    with pytest.raises(InputError, match=f"t.csv, line 7.*{column}"):
        job(**{column: "disk"})


def test_an_ungated_model_is_gpt_unless_a_cell_says_otherwise():
    assert job(gated_mlp="false").model.tied_embeddings and not job().model.tied_embeddings
    assert not job(gated_mlp="false", tied_embeddings="false").model.tied_embeddings


def test_latent_attention_is_read_from_its_cell():
    model = job(mla="q_rank=1536 kv_rank=512 qk_dim=192 v_dim=128").model
    assert (model.latent_q_rank, model.latent_kv_rank, model.qk_dim, model.latent_rope_dim) == (
        1536,
        512,
        192,
        64,
    )


def test_routing_is_skewed_only_where_it_is_said_to_be_dropless():
    assert [job(balanced_routing=text).routing.skew for text in ("", "true", "false")] == [
        0,
        0,
        BASE.routing.skew,
    ]


@pytest.mark.parametrize(
    ("texts", "stages"),
    [
        ({"pp": 4, "layers_per_stage": "3/5/5/3"}, (3, 5, 5, 3)),
        ({"pp": 2, "vpp": 2, "layers_per_stage": "6/10"}, (3, 5, 3, 5)),
        ({"pp": 4, "layers": 14, "embedding_in_split": "true"}, (3, 4, 4, 3)),
    ],
)
def test_uneven_stages(texts, stages):
    assert job(**texts).parallelism.stages == stages


def test_stages_by_weights_leave_fewer_layers_beside_the_head():
    base = replace(BASE, framework=replace(BASE.framework, stages_by_weights=True))
    assert job(base, pp=2).parallelism.stages == (9, 7)


def test_a_gemm_is_timed_alone():
    expected_s = kernel_time_s(Gemm(512, 1024, 2048), BASE.hardware, isolated=True)
    assert time_us(gemm_call, {"m": 512, "n": 1024, "k": 2048}) == pytest.approx(expected_s * 1e6)


def test_attentions_passes_add_up_and_a_mask_saves_time():
    fwd, bwd, both = (
        time_us(attention_call, ATTENTION | {"pass": name}) for name in ("fwd", "bwd", "fwd_bwd")
    )
    assert both == pytest.approx(fwd + bwd) and bwd > fwd
    assert time_us(attention_call, ATTENTION | {"causal": 0}) > 1.5 * fwd


@pytest.mark.parametrize(
    ("devices", "nodes", "in_node"), [(4, 1, 8), (16, "", 8), (2, 2, 1), (8, 2, 4), (6, 2, 3)]
)
def test_a_collectives_devices_are_spread_evenly_over_its_nodes(devices, nodes, in_node):
    backend = backend_for(BASE.backend, replace(BASE.hardware, devices_per_node=in_node), devices)
    expected_s = backend.time_s(Collective("all_reduce", 2**28), Group("dp", devices))
    found_us = time_us(collective_call, REDUCE | {"devices": devices, "nodes": nodes})
    assert found_us == pytest.approx(expected_s * 1e6)


@pytest.mark.parametrize(
    ("reader", "texts", "message"),
    [
        (run_job, RUN | {"hidden": ""}, "hidden is empty"),
        (run_job, RUN | {"tp": 3}, "does not multiply"),
        (run_job, RUN | {"tp": 1.5}, "whole number"),
        (run_job, RUN | {"layers": 10**9}, "out of range"),
        (run_job, RUN | {"recompute": "some"}, "one of none, selective, full"),
        (run_job, RUN | {"mla": "yes"}, "mla should read like"),
        (run_job, RUN | {"pp": 2, "layers_per_stage": "half"}, "should read like 7/9"),
        (gemm_call, {"m": 1, "n": 1, "k": 1, "dtype": "fp8"}, "a100 lacks it"),
        (gemm_call, {"m": 0, "n": 1, "k": 1}, "m=0 is out of range"),
        (attention_call, ATTENTION | {"kv_heads": 5}, "must divide"),
        (collective_call, REDUCE | {"devices": 1}, "two or more"),
        (collective_call, REDUCE | {"devices": 9, "nodes": 2}, "spread evenly"),
        (collective_call, REDUCE | {"devices": 8, "op": "broadcast"}, "one of all_reduce"),
    ],
)
def test_a_bad_cell_names_its_line(reader, texts, message):
    with pytest.raises(InputError, match=f"t.csv, line 7: .*{message}"):
        reader(cells(texts), BASE)
