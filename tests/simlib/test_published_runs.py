"""Step times that papers and READMEs print. The fit saw these, so they only catch regressions."""

import pytest

from tests.jobs import job_of, time_s


def gpt(layers, hidden, heads, **job):
    shape = {"layers": layers, "hidden": hidden, "ffn_hidden": 4 * hidden, "heads": heads, "vocab": 51200}
    return {"model": "gpt3_175b", **{f"model__{name}": value for name, value in shape.items()}, **job}


SELENE = {"hardware": "a100", "framework": "megatron_legacy"}
DGX = {"hardware": "h100", "framework": "megatron"}
MPT = {"hardware": "h100", "framework": "fsdp", "model__dropout": False}
ATLAS = {
    "hardware": "ascend_910b",
    "framework": "mindspeed",
    "train__seq_len": 2048,
    "framework__dp_overlap": False,
}
FULL = {"recompute": "full", "sequence_parallel": False}

RUNS = {
    "Korthikanti et al., arXiv 2205.05198, table 5: 175B, full": (
        gpt(96, 12288, 96, devices=64, batch=64, **SELENE),
        {"kp2": 8, "pp": 8, "vpp": 3, **FULL},
        18.13,
    ),
    "Korthikanti et al., arXiv 2205.05198, table 5: 175B, selective": (
        gpt(96, 12288, 96, devices=64, batch=64, **SELENE),
        {"kp2": 8, "pp": 8, "vpp": 3, "recompute": "selective"},
        13.75,
    ),
    "Korthikanti et al., arXiv 2205.05198, table 5: 530B, selective": (
        gpt(105, 20480, 128, devices=280, batch=280, **SELENE),
        {"kp2": 8, "pp": 35, "vpp": 3, "recompute": "selective"},
        37.83,
    ),
    "Narayanan et al., arXiv 2104.04473: 3.6B at 138 TFLOP/s": (
        gpt(30, 3072, 32, devices=64, batch=512, **SELENE),
        {"kp2": 2, "micro_batch": 16, **FULL},
        3.70,
    ),
    "Narayanan et al., arXiv 2104.04473: 145B at 148 TFLOP/s": (
        gpt(80, 12288, 96, devices=1536, batch=2304, **SELENE),
        {"kp2": 8, "pp": 8, "vpp": 2, "micro_batch": 2, **FULL},
        24.8,
    ),
    "NVIDIA/dgxc-benchmarking v25.01: Llama 3 8B": (
        {"devices": 16, "batch": 256, **DGX},
        {"kp1": 2, "zero": 1},
        13.0,
    ),
    "NVIDIA/dgxc-benchmarking v25.01: Llama 3 405B in fp8": (
        {
            "model": "llama3_405b",
            "model__kv_heads": 16,
            "model__vocab": 51200,
            "devices": 1152,
            "batch": 504,
            "train__dtype": "fp8",
            "framework__tp_overlap": True,
            **DGX,
        },
        {"kp1": 2, "kp2": 8, "pp": 9, "vpp": 7, "zero": 1},
        11.31,
    ),
    "mosaicml/llm-foundry benchmarking README: MPT-30B at 550,022 tokens/s": (
        gpt(48, 7168, 56, devices=256, batch=2048, **MPT),
        {"micro_batch": 8, "zero": 3, **FULL},
        7.63,
    ),
    "mosaicml/llm-foundry benchmarking README: MPT-1B at 418,201 tokens/s": (
        gpt(24, 2048, 16, devices=8, batch=1792, train__seq_len=512, **MPT),
        {"micro_batch": 56, "zero": 3},
        2.19,
    ),
    "pytorch/torchtitan docs/performance.md: Llama 2 70B at 355 tokens/s a GPU": (
        {
            "model": "llama3_70b",
            "model__vocab": 32000,
            "framework": "torchtitan",
            "devices": 64,
            "batch": 64,
            "train__seq_len": 4096,
        },
        {"zero": 3, "recompute": "selective"},
        11.54,
    ),
    "Ascend/MindSpeed-LLM 1.0.RC3 README: Aquila2-7B at 3,323 tokens/s an NPU": (
        {
            "model": "llama2_7b",
            "model__vocab": 100008,
            "devices": 8,
            "batch": 64,
            "framework__tp_overlap": True,
            **ATLAS,
        },
        {"kp2": 8, "micro_batch": 8},
        4.93,
    ),
    "yanring/Megatron-MoE-ModelZoo: Qwen3-235B at 32k tokens, forced balance, 335 TFLOP/s": (
        {
            "model": "qwen3_235b_a22b",
            "devices": 256,
            "batch": 256,
            "train__seq_len": 32768,
            "routing__skew": 0.0,
            "framework__deepep": True,
            "framework__selective": ("norm", "experts"),
            **DGX,
        },
        {"kp1": 2, "kp2": 4, "pp": 8, "vpp": 4, "ep": 8, "zero": 1, "recompute": "selective"},
        27.4,
    ),
}


@pytest.mark.parametrize("source", RUNS)
def test_within_a_tenth(source):
    job, layout, measured_s = RUNS[source]
    assert time_s(job_of(**job), **layout) == pytest.approx(measured_s, rel=0.1)
