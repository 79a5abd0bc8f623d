"""Each mixer against a tiny one of transformers: the parameters, and the FLOPs of the linear layers."""

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from simlib.compute import kernel_flops
from simlib.spec.mixers import mixer_named
from simlib.workloads.split import Split
from tests.jobs import changed, job_of

SEQ_LEN = 24
SHARED = {"hidden_size": 48, "intermediate_size": 32, "vocab_size": 16, "num_attention_heads": 4}
LINEAR = (
    {"linear_key_heads": 2, "linear_value_heads": 6, "linear_key_dim": 8, "linear_value_dim": 10},
    {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_key_head_dim": 8}
    | {"linear_value_head_dim": 10, "linear_conv_kernel_dim": 3, "num_hidden_layers": 1},
)
MAMBA = (
    {"mamba_heads": 6, "mamba_head_dim": 10, "mamba_state_dim": 8, "mamba_groups": 2, "mamba_chunk": 8},
    {"mamba_num_heads": 6, "mamba_head_dim": 10, "ssm_state_size": 8, "n_groups": 2, "chunk_size": 8}
    | {"conv_kernel": 3, "layers_block_type": ["mamba"]},
)
SPARSE = (
    {"kv_heads": None, "head_dim": 12, "v_head_dim": 6, "latent_q_rank": 20, "latent_kv_rank": 14}
    | {"latent_rope_dim": 4, "index_heads": 3, "index_head_dim": 16, "index_top_k": 5},
    {"qk_nope_head_dim": 8, "qk_rope_head_dim": 4, "v_head_dim": 6, "q_lora_rank": 20, "kv_lora_rank": 14}
    | {"index_n_heads": 3, "index_head_dim": 16, "index_topk": 5, "num_key_value_heads": 4}
    | {"num_hidden_layers": 1},
)
CHUNKED = (
    {"kv_heads": 2, "head_dim": 16, "attention_chunk": 8},
    {"num_key_value_heads": 2, "head_dim": 16, "attention_chunk_size": 8, "num_hidden_layers": 1}
    | {"intermediate_size_mlp": 32, "moe_layers": []},
)


@pytest.mark.parametrize(
    ("mixer", "family", "part", "ours", "theirs"),
    [
        ("gated_delta_net", "Qwen3Next", "linear_attn", *LINEAR),
        ("gated_delta_net", "Qwen3_5Text", "linear_attn", *LINEAR),
        ("mamba2", "NemotronH", "mixer", *MAMBA),
        ("sparse_attention", "DeepseekV32", "self_attn", *SPARSE),
        ("chunked_attention", "Llama4Text", "self_attn", *CHUNKED),
    ],
)
def test_parameters_and_linear_flops_are_those_of_transformers(mixer, family, part, ours, theirs):
    job = job_of()
    model = changed(job.model, hidden=48, heads=4, conv_kernel=3, **ours)
    layer = mixer_named(mixer).layer(model, Split(job.framework, "bf16", SEQ_LEN))
    config = getattr(transformers, f"{family}Config")(**SHARED, **theirs)
    whole = getattr(transformers, f"{family}Model")(config)
    module = getattr(whole.layers[0], part)
    assert layer.params == sum(each.numel() for each in module.parameters())

    with FlopCounterMode(display=False) as counter:
        whole(torch.zeros(1, SEQ_LEN, dtype=torch.long), use_cache=False)
    counts = counter.get_flop_counts()[f"{family}Model.layers.0.{part}"]
    assert sum(kernel_flops(matrix.product) for matrix in layer.matrices) == counts[torch.ops.aten.mm]
