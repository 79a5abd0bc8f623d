"""Damaged logs, profiles and trainers' configs, each followed through the command that uses it."""

import json
from pathlib import Path

import pytest

from tests.fuzzing import ROUNDS, fuzz
from tests.simlib.formats.launch.test_config_files import LLAMA, NEMO, TITAN
from tests.simlib.formats.measured.test_training_log import LOGS

EXAMPLES = Path(__file__).parents[3] / "examples/validate"
JOB = f"job={EXAMPLES}/megatron.log hardware=ascend_910b"
KERNELS = [
    ("user_annotation", "ProfilerStep#1", 0, 9e6, {}),
    ("kernel", "nvjet_tst", 1e5, 3e6, {}),
    ("kernel", "ncclDevKernel_AllGather", 2e6, 3e6, {"Process Group Description": "TENSOR_MODEL_PARALLEL"}),
]
EVENTS = [
    {"ph": "X"} | dict(zip(("cat", "name", "ts", "dur", "args"), each, strict=True)) for each in KERNELS
]
DS_CONFIG = {"train_batch_size": 64, "train_micro_batch_size_per_gpu": 2, "bf16": {"enabled": True}}
DS_CONFIG |= {"zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}}}
TRAINER = """torchrun --nproc_per_node 8 train.py --bf16 True --per_device_train_batch_size 2 \\
  --gradient_accumulation_steps 4 --gradient_checkpointing True --model_max_length 2048 --lora_r 16 \\
  --fsdp "full_shard auto_wrap"
"""
HYBRID = {"model_type": "qwen3_next", "num_hidden_layers": 4, "hidden_size": 256, "vocab_size": 512}
HYBRID |= {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 512, "num_experts": 8}
HYBRID |= {"num_experts_per_tok": 2, "linear_num_key_heads": 4, "full_attention_interval": 2}
NCCL = "h:1:2 [0] NCCL INFO {}: opCount 0 sendbuff 0x1 recvbuff 0x2 count 4096 datatype 9 op 0 root 0 "
NCCL += "comm 0x3 [nranks=8] stream 0x4\n"
ROUTES = [{"layer": layer, "topk_ids": ids} for layer in (0, 1) for ids in ([0, 3], [1, 3], [2, 0])]

SAMPLES = {
    "megatron.log": ("validate logs={} hardware=ascend_910b", (EXAMPLES / "megatron.log").read_text()),
    "kernel_details.csv": (f"validate {JOB} trace={{}}", (EXAMPLES / "kernel_details.csv").read_text()),
    "profile.json": (f"validate {JOB} trace={{}}", json.dumps({"traceEvents": EVENTS}, indent=1)),
    "torchtitan.log": (f"validate {JOB} logs={{}}", LOGS["torchtitan"][0]),
    "deepspeed.log": (f"validate {JOB} logs={{}}", LOGS["DeepSpeed"][0]),
    "nccl.log": ("replay trace={}", "".join(map(NCCL.format, ["AllGather", "AllReduce"] * 3))),
    "train.toml": ("simulate job={} hardware=h100", TITAN),
    "nemo.yaml": ("simulate job={} hardware=h100", NEMO + LLAMA),
    "ds_config.json": ("simulate job={} hardware=h100 model=llama3_8b devices=8", json.dumps(DS_CONFIG)),
    "finetune.sh": ("simulate job={} hardware=h100 model=llama3_8b", TRAINER),
    "config.json": ("simulate model=hf model.path={} train.seq_len=256", json.dumps(HYBRID)),
    "routes.jsonl": ("place loads={} experts=4 devices=2", "\n".join(map(json.dumps, ROUTES))),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_fuzz_a_file_through_its_command(run_cli, name):
    command, text = SAMPLES[name]
    Path(name).write_text(text)
    assert run_cli(*command.format(name).split()).code == 0

    def run(path):
        done = run_cli(*command.format(path).split())
        assert done.code == 0 or (done.code == 2 and "error: " in done.stderr), done.stderr

    fuzz(Path(name), run, ROUNDS // 6)
