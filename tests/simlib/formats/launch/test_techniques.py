import ast
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import simlib
import sweep
from simlib import InputError, Parallelism
from simlib.formats.launch.targets import export
from simlib.spec.job import Train
from tests.jobs import job_of, preset
from tests.simlib.formats.launch.test_megatron_job import BASE, LOGGED, read
from tests.simlib.formats.launch.test_targets import HARDWARE, check_read_back, drawn, exported

LORA = {"train__lora_rank": 8}
MUON = {"train__optimizer": "muon"}
HALF_MOMENTS = {"framework__optimizer_bytes": 8}
HYBRID_CP = {"kp1": 8, "cp_algo": "hybrid", "ulysses_degree": 2}
EXAMPLE_CONFIG = Path(__file__).parents[4] / "examples/models/config.json"


def laid_out(target, knobs, changes, model="llama3_8b"):
    job = job_of(model, HARDWARE[target], target, model__layers=4, **changes)
    return job.with_layout(Parallelism.filled(**{"zero": 3 if target == "torchtitan" else 1} | knobs))


@pytest.mark.filterwarnings("error:.*not modelled")
@pytest.mark.parametrize(
    ("target", "knobs", "changes", "words"),
    [
        ("megatron", {"offload": "optimizer"}, {}, "--optimizer-cpu-offload --overlap-cpu-optimizer-d2h-h2d"),
        (
            "megatron",
            {"offload": "optimizer"},
            {"framework__offload_overlap": False},
            "--use-precision-aware",
        ),
        ("megatron", {"offload": "optimizer+activations"}, {}, "--cpu-offloading-num-layers 3"),
        ("megatron", {"zero": 3, "kp1": 2, "shard_group": 4}, {}, "--num-distributed-optimizer-instances"),
        ("megatron", HYBRID_CP, {}, "a2a+p2p --hierarchical-context-parallel-sizes 2 4"),
        ("megatron", {}, MUON, "--optimizer muon"),
        ("megatron", {}, {"train__optimizer": "adam_8bit"}, "--exp-avg-dtype fp8 --exp-avg-sq-dtype fp8"),
        ("megatron", {}, HALF_MOMENTS, "--exp-avg-dtype bf16 --exp-avg-sq-dtype bf16"),
        ("mindspeed", {"offload": "optimizer_state"}, {}, "--swap-optimizer"),
        ("mindspeed", {"kp2": 2, "shard_group": 4}, {}, "--num-distributed-optimizer-instances"),
        ("mindspeed", HYBRID_CP, {}, "hybrid_cp_algo --ulysses-degree-in-cp 2"),
        ("mindspeed", {}, LORA, "--lora-r 8 --lora-target-modules linear_qkv linear_proj linear_fc1"),
        ("mindspeed", {}, LORA | {"train__lora_targets": "attention"}, "linear_qkv linear_proj --"),
        ("mindspeed", {"kp2": 2}, LORA | {"framework__tp_overlap": True}, "--use-ascend-mc2"),
        ("mindspeed", {}, MUON, "--optimizer muon"),
        ("mindspeed", {}, {"train__optimizer": "adam_8bit"}, "--quant-states fp8"),
        ("mindspeed", {}, HALF_MOMENTS, "--o2-optimizer"),
        ("mindspeed", {}, {"framework__chunked_loss": True}, "--loss-compute-mode chunk"),
    ],
)
def test_each_technique_is_written_and_read_back(target, knobs, changes, words, tmp_path):
    job = laid_out(target, knobs, changes)
    assert words in shlex.join(exported(job, target)[1].args)
    check_read_back(job, target, tmp_path / "launch.sh")


@pytest.mark.parametrize(
    ("target", "model", "changes"),
    [("mindspeed", "deepseek_v3", LORA), ("megatron", "mixtral_8x7b", MUON)],
)
def test_what_a_search_may_pick_is_exported(target, model, changes, tmp_path):
    for job in drawn(job_of(model, HARDWARE[target], target, model__layers=6, **changes), 3):
        check_read_back(job, target, tmp_path / "launch.sh")


@pytest.mark.parametrize("target", ["megatron", "mindspeed"])
def test_a_script_that_packs_documents_asks_for_their_length(target, tmp_path, recwarn):
    job, path = laid_out(target, {}, {"train__document_len": 512}), tmp_path / "launch.sh"
    path.write_text(exported(job, target)[1].files["launch.sh"])
    keys = f"job={path}", f"hardware={HARDWARE[target]}"
    assert sweep.load_job(*keys, "train.document_len=512").train == job.train
    assert not recwarn
    with pytest.warns(UserWarning, match="set train.document_len="):
        sweep.load_job(*keys)


def test_torchtitan_takes_the_techniques():
    changes = LORA | {"train__optimizer": "adam_bf16", "framework__chunked_loss": True}
    job = laid_out("torchtitan", {"kp1": 2, "shard_group": 8, "offload": "optimizer+weights"}, changes)
    tree = ast.parse(exported(job, "torchtitan")[1].files["shardsweep_job.py"])
    values = {node.arg: ast.unparse(node.value) for node in ast.walk(tree) if isinstance(node, ast.keyword)}
    assert (values["rank"], values["dtype"], values["enable_cpu_offload"]) == ("8", "'bfloat16'", "True")
    assert values["data_parallel_shard_degree"] == "4"
    assert values["data_parallel_replicate_degree"] == str(job.devices // 8)
    assert values["loss"].startswith("ChunkedLossWrapper")


@pytest.mark.parametrize(
    ("target", "knobs", "changes", "named"),
    [
        ("megatron", {}, LORA, "lora_rank=8.*NeMo"),
        ("megatron", {}, {"train__optimizer": "adam_bf16"}, "optimizer_bytes=8"),
        ("megatron", {}, {"framework__chunked_loss": True}, "chunked_loss"),
        ("megatron", {"zero": 3}, MUON, "zero=0 or 1"),
        ("megatron", {"offload": "optimizer", "zero": 0}, {}, "zero of 1"),
        ("megatron", {"offload": "activations", "pp": 2}, {}, "pp=1"),
        ("megatron", {"offload": "activations", "recompute": "full"}, {}, "recompute=none"),
        ("mindspeed", {}, LORA | {"train__base_dtype": "nf4"}, "base_dtype=nf4"),
        ("mindspeed", {"kp2": 2}, {"framework__chunked_loss": True}, "kp2=1"),
        ("mindspeed", {"offload": "optimizer_state"}, {"train__optimizer": "adam_8bit"}, "8 or 16 bits"),
        ("torchtitan", {}, MUON, "optimizer=muon"),
        ("torchtitan", {}, LORA, "base_dtype=fp32"),
        ("torchtitan", {"kp1": 4, "shard_group": 2}, {}, "must divide shard_group"),
    ],
)
def test_what_a_trainer_lacks_is_refused_with_the_cause(target, knobs, changes, named):
    with pytest.raises(InputError, match=named):
        exported(laid_out(target, knobs, changes), target)


@pytest.mark.parametrize("target", HARDWARE)
def test_a_new_field_cannot_slip_through(target):
    @dataclass(frozen=True, kw_only=True)
    class NewTrain(Train):
        novelty: int = 0

    job = laid_out(target, {"stages": (4,)}, {})
    job = replace(job, train=NewTrain(global_batch=64, seq_len=128, novelty=1))
    with pytest.raises(InputError, match=r"train\.novelty=1"):
        export(job, target, preset(f"framework={target}").framework)


@pytest.mark.parametrize("target", HARDWARE)
def test_a_hugging_face_model_is_exported(target):
    job = sweep.load_job(
        "model=hf", f"model.path={EXAMPLE_CONFIG}", f"hardware={HARDWARE[target]}", f"framework={target}"
    )
    job = job.with_layout(Parallelism.filled(zero=3 if target == "torchtitan" else 1))
    assert simlib.simulate(job).unlaunchable is None
    assert str(job.model.ffn_hidden) in "".join(exported(job, target)[1].files.values())


def test_a_log_of_muon():
    logged = LOGGED | {"optimizer": "muon", "use_layer_wise_distributed_optimizer": True}
    logged |= {"cp_comm_type": ["a2a+p2p"], "context_parallel_size": 8}
    logged |= {"hierarchical_context_parallel_sizes": [4, 2], "exp_avg_dtype": "torch.float32"}
    keys, _ = read("\n".join(f"  {name} ..... {value}" for name, value in logged.items()))
    assert (keys["train.optimizer"], keys["parallelism.zero"]) == ("muon", 1)
    assert keys["parallelism.ulysses_degree"] == 4


@pytest.mark.parametrize(
    "words",
    [
        "--optimizer-cpu-offload --optimizer-offload-fraction 0.5",
        "--cpu-offloading-num-layers 3",
        "--num-distributed-optimizer-instances 2",
        "--optimizer sgd",
    ],
)
def test_what_cannot_be_priced_is_listed(words):
    keys, unread = read(f"{BASE} {words}")
    assert keys == read(BASE)[0]
    assert words.split()[0] in unread
