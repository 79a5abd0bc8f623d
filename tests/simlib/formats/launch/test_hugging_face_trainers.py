import json
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

import simlib
import sweep
from simlib import InputError, Parallelism
from simlib.formats.launch.targets import export
from simlib.formats.models.hugging_face import read_config
from simlib.formats.models.hugging_face.writer import config_of
from tests.jobs import changed, job_of, preset, random_layouts, run

TINY = {"layers": 2, "hidden": 64, "ffn_hidden": 128, "heads": 4, "vocab": 256}
LORA = {"train__lora_rank": 8}
QLORA = LORA | {"train__base_dtype": "nf4", "train__lora_targets": "attention"}
LIGER = {"framework__fused_norm": True, "framework__chunked_loss": True, "train__document_len": 512}
JOBS = [
    ("transformers", {}, {"zero": 0}),
    ("transformers", QLORA, {"zero": 3, "recompute": "full", "offload": "optimizer+weights+activations"}),
    ("transformers", LORA | {"train__base_dtype": "fp32"}, {"zero": 2, "micro_batch": 2}),
    ("transformers", {"train__optimizer": "adam_bf16"}, {"zero": 3, "shard_group": 8, "kp1": 2}),
    ("transformers", LIGER | {"train__optimizer": "adam_8bit", "framework__compiled": True}, {"zero": 3}),
    ("deepspeed", {"train__dtype": "fp16", "framework__dp_overlap": False}, {"zero": 1}),
    ("deepspeed", LIGER, {"zero": 3, "recompute": "full", "offload": "optimizer+weights"}),
    ("deepspeed", {"train__optimizer": "muon"}, {"zero": 2, "micro_batch": 2}),
    ("deepspeed", QLORA, {"zero": 3, "kp1": 4, "cp_algo": "ulysses"}),
]


def written(folder, job, **knobs):
    result = run(job, **knobs)
    assert result.status != "invalid", result.reason
    name = job.framework.name
    exported = export(job.with_layout(result.parallelism), name, preset(f"framework={name}").framework)
    for file, text in exported.files.items():
        (folder / file).write_text(text)
    return result, exported


def tiny(model="llama2_7b", **changes):
    sizes = {f"model__{name}": size for name, size in TINY.items()}
    return job_of(model, framework="transformers", devices=1, batch=2, train__seq_len=16, **sizes | changes)


def read(path, *overrides):
    return sweep.load_job(f"job={path}", "hardware=a100", *overrides)


@pytest.mark.filterwarnings("error:.*not modelled")
@pytest.mark.parametrize(("framework", "changes", "knobs"), JOBS)
def test_an_export_reads_back_as_the_same_prediction(tmp_path, framework, changes, knobs):
    job = job_of(framework=framework, **changes)
    result, _ = written(tmp_path, job, **knobs)
    again = read(tmp_path / "launch.sh")
    assert (again.train, again.devices, again.framework) == (job.train, job.devices, job.framework)
    repeated = simlib.simulate(again)
    assert repeated.parallelism == result.parallelism
    assert (repeated.step_time_s, repeated.params) == (pytest.approx(result.step_time_s), result.params)


@pytest.mark.parametrize("framework", ["transformers", "deepspeed"])
@pytest.mark.parametrize("changes", [{}, QLORA | LIGER, {"train__optimizer": "adam_8bit"}])
def test_every_layout_of_a_search_can_be_exported(framework, changes):
    job = job_of(framework=framework, **changes)
    for layout in random_layouts(job, 25):
        result = simlib.simulate(job.with_layout(layout))
        files = export(job.with_layout(result.parallelism), framework, job.framework).files
        assert f"--per_device_train_batch_size {layout.micro_batch} " in files["launch.sh"]


@pytest.mark.parametrize(
    ("framework", "changes", "knobs", "cause"),
    [
        ("transformers", {"train__optimizer": "muon"}, {}, "framework=deepspeed has"),
        ("transformers", {"train__document_len": 512}, {"kp1": 2, "zero": 3}, "plain causal attention"),
        ("transformers", {}, {"kp1": 2, "zero": 0}, "runs under FSDP"),
        ("transformers", {}, {"kp1": 2, "zero": 3, "shard_group": 2}, "multiple of kp1=2, and larger"),
        ("transformers", {"model__post_norms": True, "model__qkv_bias": True}, {}, "no Hugging Face family"),
        ("deepspeed", {}, {"offload": "activations"}, "needs recompute=full"),
        ("deepspeed", {}, {"zero": 3, "shard_group": 8}, "no hybrid sharding"),
        ("deepspeed", {"train__optimizer": "adam_bf16"}, {}, "master copy"),
        ("deepspeed", {"train__optimizer": "adam_8bit"}, {"zero": 2, "offload": "optimizer"}, "on the host"),
        ("deepspeed", QLORA | {"model__experts": 4}, {}, "does not quantise the experts"),
    ],
)
def test_what_the_trainer_lacks_is_refused_with_the_cause(tmp_path, framework, changes, knobs, cause):
    with pytest.raises(InputError, match=cause):
        written(tmp_path, job_of(framework=framework, **changes), **knobs)


AUTO_CONFIG = {
    "fp16": {"enabled": "auto"},
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu"}, "reduce_bucket_size": 5e8},
}
ACCELERATE_CONFIG = """\
distributed_type: FSDP
mixed_precision: fp16
num_machines: 4
num_processes: 16
fsdp_config:
  fsdp_sharding_strategy: HYBRID_SHARD
  fsdp_activation_checkpointing: true
  fsdp_offload_params: false
"""


@pytest.mark.filterwarnings("ignore:.*leaves settings")
class TestUsersFiles:
    def test_auto_values_are_asked_for(self, tmp_path):
        (path := tmp_path / "zero2.json").write_text(json.dumps(AUTO_CONFIG))
        with pytest.raises(InputError, match="set model="):
            read(path, "devices=8")
        with pytest.raises(InputError, match=r"set train\.global_batch="):
            read(path, "devices=8", "model=llama3_8b")
        job = read(path, "devices=8", "model=llama3_8b", "train.global_batch=32")
        assert (job.parallelism.zero, job.parallelism.offload, job.train.dtype) == (2, "optimizer", "bf16")
        framework = job.framework
        assert (framework.name, framework.dp_overlap, framework.bucket_params) == ("deepspeed", False, 5e8)

    def test_the_three_batch_sizes_give_the_devices(self, tmp_path):
        sizes = {
            "train_batch_size": 96,
            "train_micro_batch_size_per_gpu": 2,
            "gradient_accumulation_steps": 4,
        }
        (path := tmp_path / "ds_config.json").write_text(json.dumps(sizes))
        assert read(path, "model=llama3_8b").devices == 12

    def test_a_script_is_read_with_the_config_of_accelerate_that_it_names(self, tmp_path):
        (tmp_path / "fsdp.yaml").write_text(ACCELERATE_CONFIG)
        (path := tmp_path / "run.sh").write_text(
            "accelerate launch --config_file configs/fsdp.yaml sft.py --model_name_or_path $MODEL "
            "--per_device_train_batch_size 2 --gradient_accumulation_steps 3 --max_seq_length 1024 "
            "--lora_r 16 --lora_target_modules q_proj v_proj --neftune_noise 5"
        )
        with pytest.warns(UserWarning, match="not modelled: --neftune-noise$"):
            job = read(path, "model=llama3_8b")
        assert job.parallelism == Parallelism.filled(zero=3, shard_group=4, recompute="full", micro_batch=2)
        assert job.train == replace(
            job.train, global_batch=96, seq_len=1024, dtype="fp16", lora_rank=16, lora_targets="attention"
        )

    @pytest.mark.parametrize(
        ("zero", "cause"),
        [
            ({"stage": 4}, "zero_optimization.stage is 4"),
            ({"stage": 3, "offload_param": {"device": "nvme"}}, "device is 'nvme'; we model none, cpu"),
            ([3], "zero_optimization should hold keys"),
        ],
    )
    def test_a_wrong_value_is_named(self, tmp_path, zero, cause):
        (path := tmp_path / "ds_config.json").write_text(json.dumps({"zero_optimization": zero}))
        with pytest.raises(InputError, match=cause):
            read(path)


def training_script():
    from simlib.formats.launch.hugging_face import train  # only now, since transformers is slow to import

    return train


@pytest.mark.parametrize(("framework", "changes", "knobs"), JOBS)
def test_their_own_parsers_take_the_files(tmp_path, monkeypatch, framework, changes, knobs):
    from deepspeed.runtime.config import DeepSpeedConfig
    from transformers import HfArgumentParser, LlamaConfig, TrainingArguments
    from transformers.integrations.deepspeed import unset_hf_deepspeed_config

    monkeypatch.setattr(os, "environ", dict(os.environ))  # the arguments set variables
    monkeypatch.chdir(tmp_path)
    job = job_of(framework=framework, **changes)
    result, exported = written(tmp_path, job, **knobs)
    layout = result.parallelism
    replicas = job.devices // layout.kp1
    parser = HfArgumentParser((training_script().JobArguments, TrainingArguments))
    if framework == "deepspeed" and layout.kp1 == 1:  # this process is a world of one device
        config = json.loads(exported.files["ds_config.json"])
        assert config["train_batch_size"] == job.train.global_batch
        config["train_batch_size"] //= replicas
        (tmp_path / "ds_config.json").write_text(json.dumps(config))
    own, args = parser.parse_args_into_dataclasses([*exported.args, "--use_cpu", "true"])
    unset_hf_deepspeed_config()  # or the next model would be built under ZeRO-3
    assert args.per_device_train_batch_size * args.gradient_accumulation_steps * replicas == 64
    assert (own.lora_r, args.activation_checkpointing) == (job.train.lora_rank, layout.recompute == "full")
    if framework == "transformers":
        fsdp = args.fsdp_plugin_args or {}
        assert fsdp.get("reshard_after_forward") == {0: None, 2: False, 3: True}[layout.zero]
        assert fsdp.get("cpu_offload", False) == ("weights" in layout.offload)
        return

    args.hf_deepspeed_config.trainer_config_finalize(args, SimpleNamespace(config=LlamaConfig()), 5)
    parsed = DeepSpeedConfig(args.hf_deepspeed_config.config)
    assert parsed.zero_optimization_stage == layout.zero
    assert bool(parsed.zero_config.offload_optimizer) == ("optimizer" in layout.offload)
    assert bool(parsed.zero_config.offload_param) == ("weights" in layout.offload)
    assert (parsed.optimizer_name == "muon") == (job.train.optimizer == "muon")


GROUPED = {"model__kv_heads": 2}
WINDOWED = GROUPED | {"model__sliding_window": 8}
BIASES = {"model__qkv_bias": True, "model__linear_bias": True}
WHOLE_QK_NORM = {"model__qk_norm": True, "model__qk_norm_kind": "projection"}
OLMO = WHOLE_QK_NORM | {"model__pre_norms": False, "model__post_norms": True}
HYBRID = {"model__mixers": ("gated_delta_net", "attention")}
FAMILIES = {
    "llama": ("llama3_8b", GROUPED),
    "mistral": ("llama3_8b", WINDOWED),
    "qwen2": ("qwen25_72b", GROUPED),
    "qwen3": ("llama3_8b", GROUPED | {"model__qk_norm": True}),
    "gemma2": ("llama3_8b", WINDOWED | {"model__post_norms": True, "model__full_attention_every": 2}),
    "gemma3_text": ("llama3_8b", WINDOWED | {"model__post_norms": True, "model__qk_norm": True}),
    "gpt2": ("gpt3_175b", {}),
    "gpt_neox": ("gpt3_175b", {"model__learned_positions": 0, "model__dropout": False}),
    "mixtral": ("mixtral_8x7b", GROUPED),
    "qwen3_moe": ("qwen3_30b_a3b", GROUPED),
    "gpt_oss": ("mixtral_8x7b", WINDOWED | BIASES | {"model__attention_sinks": True}),
    "deepseek_v3": ("deepseek_v3", {"model__dense_layers": 1}),
    "olmo2": ("llama3_8b", GROUPED | OLMO),
    "olmo3": ("llama3_8b", WINDOWED | OLMO),
    "seed_oss": ("qwen25_72b", GROUPED | {"model__dropout": True}),
    "glm4_moe": ("qwen3_30b_a3b", GROUPED | {"model__shared_experts": 1, "model__dense_layers": 1}),
    "minimax_m2": ("mixtral_8x7b", GROUPED | WHOLE_QK_NORM),
    "qwen2_moe": ("mixtral_8x7b", GROUPED | {"model__shared_experts": 2, "model__shared_expert_gate": True}),
    "qwen3_next": ("qwen3_next", HYBRID),
    "qwen3_5_text": ("llama3_8b", GROUPED | HYBRID | {"model__qk_norm": True, "model__attention_gate": True}),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_builds_the_model_and_the_adapters_that_were_priced(tmp_path, family):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    job = tiny(FAMILIES[family][0], **FAMILIES[family][1])
    (path := tmp_path / "config.json").write_text(json.dumps(config_of(job.model, 16)))
    assert read_config(path, job.model.name).model.pattern() == job.model.pattern()
    config = AutoConfig.from_pretrained(path)
    assert config.model_type == family
    for targets in ("all", "attention"):
        result = run(changed(job, train__lora_rank=4, train__lora_targets=targets))
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config)
            assert model.num_parameters() == run(job).params
            adapted = training_script().with_adapters(model, SimpleNamespace(lora_r=4, lora_targets=targets))
        # Qwen3.5 holds a gated DeltaNet's input as four matrices, where Qwen3-Next's two are priced.
        unpriced = 2 * 4 * job.model.hidden * (family == "qwen3_5_text")
        share = (adapted.get_nb_trainable_parameters()[0] - unpriced) / result.trainable_params
        # A fused q, k and v, or an expert's fused gate and up, has one adapter where several are priced.
        is_fused = family in ("gpt2", "gpt_neox") or (job.model.experts and targets == "all")
        assert 0.75 <= share < 1 if is_fused else share == 1


def test_the_config_carries_the_rotary_base_the_epsilon_and_the_router():
    from transformers import AutoConfig

    numerics = {"model__rope_base": 123.0, "model__norm_eps": 0.25, "model__router_normalized": True}
    config = AutoConfig.for_model(**config_of(tiny("qwen3_30b_a3b", **GROUPED | numerics).model, 16))
    assert (config.rope_parameters["rope_theta"], config.rms_norm_eps) == (123.0, 0.25)
    assert config.norm_topk_prob


def test_an_exported_lora_job_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path)
    _, exported = written(tmp_path, tiny(**LORA), zero=0, recompute="full")
    subprocess.run(["bash", "-n", "launch.sh"], check=True)
    monkeypatch.setattr(sys, "argv", ["train", *exported.args, "--use_cpu", "true", "--max_steps", "2"])
    runpy.run_path("shardsweep_train.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert "step 2: " in printed and "'train_loss': '5." in printed  # near ln 256
