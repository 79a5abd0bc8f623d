"""The readers of torchtitan's TOML, of NeMo's and Megatron-Bridge's YAML, and of DeepSpeed's spare keys."""

import json
import warnings

import pytest

import simlib
import sweep
from simlib import InputError, Parallelism

TITAN = """\
[job]
dump_folder = "./outputs"
[model]
name = "llama3"
flavor = "8B"
[training]
local_batch_size = 4
seq_len = 8192
[activation_checkpoint]
mode = "selective"
selective_ac_option = "op"
[parallelism]
data_parallel_replicate_degree = 2
data_parallel_shard_degree = 2
tensor_parallel_degree = 2
"""
NEMO = """\
trainer: {devices: 8, num_nodes: 2, precision: bf16, max_steps: 10}
model:
  micro_batch_size: 1
  global_batch_size: 64
  tensor_model_parallel_size: 2
  pipeline_model_parallel_size: 2
  virtual_pipeline_model_parallel_size: 4
  encoder_seq_length: 8192
  max_position_embeddings: ${.encoder_seq_length}
  override_vocab_size: 128256
  activation: fast-swiglu
  bias: false
  normalization: rmsnorm
  optim: {name: distributed_fused_adam, lr: 1e-4}
"""
BRIDGE = """\
_target_: megatron.bridge.training.config.ConfigContainer
train: {micro_batch_size: 1, global_batch_size: 64, train_iters: 10}
optimizer: {use_distributed_optimizer: true}
mixed_precision: bf16_mixed
model:
  tensor_model_parallel_size: 2
  pipeline_model_parallel_size: 2
  virtual_pipeline_model_parallel_size: 4
  seq_length: 8192
  vocab_size: 128256
  gated_linear_unit: true
  add_bias_linear: false
  normalization: RMSNorm
  num_moe_experts: null
  moe_router_topk: 2
"""
LLAMA = """\
  num_layers: 32
  hidden_size: 4096
  ffn_hidden_size: 14336
  num_attention_heads: 32
  num_query_groups: 8
  position_embedding_type: rope
  share_embeddings_and_output_weights: false
  hidden_dropout: 0.0
  attention_dropout: 0.0
"""
LLAMA_PARAMS = 8_030_261_248


@pytest.fixture
def read(tmp_path):
    def job_and_warnings(name, text, *overrides):
        (tmp_path / name).write_text(text)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            job = sweep.load_job(f"job={tmp_path / name}", "hardware=h100", *overrides)
        return job, [str(each.message) for each in caught if each.category is UserWarning]

    return job_and_warnings


def test_a_toml_file_gives_the_model_the_devices_and_the_layout(read):
    job, said = read("titan.toml", TITAN)
    assert (job.framework.name, job.devices, job.train.global_batch, said) == ("torchtitan", 8, 16, [])
    assert job.parallelism == Parallelism.filled(
        kp2=2, sequence_parallel=True, micro_batch=4, zero=3, shard_group=2, recompute="selective"
    )
    assert simlib.simulate(job).params == LLAMA_PARAMS


def test_torchtitan_counts_the_embedding_and_the_head_as_layers_of_a_pipeline(read):
    more = 'pipeline_parallel_degree = 2\npipeline_parallel_schedule = "Interleaved1F1B"\n'
    layout = read("titan.toml", TITAN + more)[0].parallelism
    assert (layout.stages, layout.vpp, layout.zero, layout.micro_batch) == ((8, 9, 8, 7), 2, 1, 1)


@pytest.mark.parametrize("text", [NEMO, BRIDGE], ids=["nemo", "bridge"])
def test_a_yaml_file_gives_the_model_and_the_layout(read, text):
    job, said = read("run.yaml", text + LLAMA, *["devices=16"] * (text is BRIDGE))
    layout = job.parallelism
    assert (job.devices, job.train.global_batch, job.train.seq_len, said) == (16, 64, 8192, [])
    assert (layout.kp2, layout.pp, layout.vpp, layout.zero) == (2, 2, 4, 1)
    assert simlib.simulate(job).params == LLAMA_PARAMS


DEEPSPEED = {"train_batch_size": 8, "steps_per_print": 5, "wobble": 1}
DEEPSPEED["zero_optimization"] = {"stage": 3, "zero_quantized_weights": True, "sub_group_size": 1e9}


@pytest.mark.parametrize(
    ("name", "text", "costly"),
    [
        ("titan.toml", TITAN + "wobble = 1\ndisable_loss_parallel = true\n", "disable_loss_parallel"),
        ("run.yaml", NEMO + LLAMA + "  wobble: 1\n  cpu_offloading: true\n", "cpu_offloading"),
        ("ds_config.json", json.dumps(DEEPSPEED), "zero_quantized_weights"),
    ],
    ids=["toml", "yaml", "json"],
)
def test_costly_keys_are_named_before_unknown_ones_and_harmless_ones_never(read, name, text, costly):
    first, second, *_ = read(name, text, "devices=16", *["model=llama3_8b"] * name.endswith("json"))[1]
    assert first.endswith(costly) and second.endswith("wobble")
    assert "," not in first.rpartition(": ")[2] + second.rpartition(": ")[2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("titan.toml", TITAN + "oops", "not valid TOML"),
        ("titan.toml", TITAN.replace("8B", "9B"), "llama3 9B.*set model="),
        ("titan.toml", TITAN.replace("8192", "-5"), "training.seq_len"),
        ("run.yaml", NEMO + LLAMA + "  kv_channels: ${divide:4,2}\n", "kv_channels.*plain value"),
        ("run.yaml", NEMO + LLAMA.replace("4096", "wide"), "hidden-size.*whole number"),
    ],
    ids=["syntax", "flavor", "count", "resolver", "word"],
)
def test_a_wrong_value_is_named(read, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("titan.toml", TITAN + "a" + ".a" * 5000 + " = 1"),
        ("titan.toml", TITAN + "[a" + ' . "a"' * 5000 + "]"),
        ("titan.toml", TITAN + "a = " + "{a.a.a.a.a.a.a.a.a.a.a.a = " * 100 + "1" + "}" * 100),
        ("titan.toml", TITAN + "#" * 2**20),
        ("ds_config.json", '{"zero_optimization": ' + '{"a": ' * 100 + "1" + "}" * 101),
    ],
    ids=["key", "table", "inline", "size", "json"],
)
def test_a_config_beyond_the_limits_is_refused(read, name, text):
    with pytest.raises(InputError, match=r"at most .*16 levels"):
        read(name, text)


def test_a_comment_with_flags_leaves_a_toml_file_one(read):
    text = "# Run it with (--job.config_file, and it's --num-layers 2\n" + TITAN + 'note = "--a (b"\n'
    assert read("titan.toml", text)[0].model.layers == 32
