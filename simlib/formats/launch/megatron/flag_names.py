"""What the writers and the reader of Megatron's flags share. MindSpeed builds on the same flags."""

import re
from collections.abc import Sequence
from itertools import groupby

from simlib.spec.model import MAX_LAYERS

COUNTS = {
    "model.layers": "--num-layers",
    "model.hidden": "--hidden-size",
    "model.ffn_hidden": "--ffn-hidden-size",
    "model.heads": "--num-attention-heads",
    "model.vocab": "--vocab-size",
    "model.mtp_layers": "--mtp-num-layers",
    "train.seq_len": "--seq-length",
    "train.global_batch": "--global-batch-size",
    "parallelism.micro_batch": "--micro-batch-size",
    "parallelism.pp": "--pipeline-model-parallel-size",
    "framework.vocab_multiple": "--make-vocab-size-divisible-by",
    "framework.bucket_params": "--ddp-bucket-size",
}
"""Keys whose value is a flag's value. None and 0 leave the flag out."""
EXPERT_COUNTS = {
    "model.experts": "--num-experts",
    "model.top_k": "--moe-router-topk",
    "model.expert_ffn_hidden": "--moe-ffn-hidden-size",
    "model.expert_latent_dim": "--moe-latent-size",
    "parallelism.ep": "--expert-model-parallel-size",
    "parallelism.etp": "--expert-tensor-parallel-size",
}
LATENT_COUNTS = {
    "model.latent_q_rank": "--q-lora-rank",
    "model.latent_kv_rank": "--kv-lora-rank",
}
LINEAR_COUNTS = {
    "model.linear_key_heads": "--linear-num-key-heads",
    "model.linear_value_heads": "--linear-num-value-heads",
    "model.linear_key_dim": "--linear-key-head-dim",
    "model.linear_value_dim": "--linear-value-head-dim",
    "model.conv_kernel": "--linear-conv-kernel-dim",
}
MAMBA_COUNTS = {
    "model.mamba_heads": "--mamba-num-heads",
    "model.mamba_head_dim": "--mamba-head-dim",
    "model.mamba_state_dim": "--mamba-state-dim",
    "model.mamba_groups": "--mamba-num-groups",
}
MINDSPEED_MAMBA_COUNTS = {"model.mamba_chunk": "--mamba-chunk-size", "model.conv_kernel": "--mamba-d-conv"}
INDEX_COUNTS = {
    "model.index_heads": "--dsa-indexer-n-heads",
    "model.index_head_dim": "--dsa-indexer-head-dim",
    "model.index_top_k": "--dsa-indexer-topk",
}
MINDSPEED_INDEX_COUNTS = {
    "model.index_heads": "--index-n-heads",
    "model.index_head_dim": "--index-head-dim",
    "model.index_top_k": "--index-topk",
}
SPARSE_LOSS = "--dsa-indexer-use-sparse-loss"
MINDSPEED_FUSED_SPARSE = (
    *("--use-sparse-flash-attn", "--enable-mla-absorb", "--mla-mm-split"),
    *("--use-fused-lightning-indexer", "--use-fused-lightning-indexer-loss"),
)
"""The flags under which it runs sparse attention as that is modelled."""
SWITCHES = {
    "model.gated_mlp": ("--swiglu", True),
    "model.tied_embeddings": ("--untie-embeddings-and-output-weights", False),
    "model.linear_bias": ("--disable-bias-linear", False),
    "parallelism.sequence_parallel": ("--sequence-parallel", True),
}
"""Keys with the flag, and the value that it gives them."""

NORMS = {"rms": "RMSNorm", "layer": "LayerNorm"}
MODULES = {
    "attention": "core_attn",
    "norm": "layernorm",
    "expert_activation": "moe_act",
    "experts": "moe",
    "latent": "mla_up_proj",
    "gated_norm": "gdn_norm_out",
}
SHARDING = {0: "no_shard", 1: "optim", 2: "optim_grads", 3: "optim_grads_params"}
CP_TYPES = {"ring": "p2p", "ulysses": "a2a", "hybrid": "a2a+p2p"}
MINDSPEED_CP_TYPES = {"ring": "megatron_cp_algo", "ulysses": "ulysses_cp_algo", "hybrid": "hybrid_cp_algo"}
MLP_MATRICES = ("linear_fc1", "linear_fc2")

HALF_MOMENTS_BYTES = 8
"""The ``framework.optimizer_bytes`` of an fp32 master weight and two 16-bit moments."""

DROPOUT = 0.1
"""Megatron's default rate. Only whether there is dropout changes a prediction."""

_REPEAT = re.compile(r"(?:\(([Et|mL]*)\)|([Et|mL]))(?:\*(\d{1,5}))?")


def adapted_matrices(targets: str, has_latent_kv: bool, has_latent_q: bool) -> list[str]:
    """Return MindSpeed's names for the matrices that a value of ``train.lora_targets`` stands for."""
    latent = ["linear_q_up_proj"] * has_latent_q + ["linear_kv_up_proj"] * has_latent_kv
    return ["linear_qkv", *latent, "linear_proj", *(MLP_MATRICES if targets == "all" else ())]


def layout_text(layer_counts: Sequence[int], mtp_layers: int) -> str:
    """Return the value of --pipeline-model-parallel-layout.

    >>> layout_text([3, 2, 2, 2, 0], mtp_layers=1)
    'Et*3|(tt|)*3mL'
    """
    first, *middle, last = layer_counts
    runs = [("t" * layers + "|", len(list(run))) for layers, run in groupby(middle)]
    inner = "".join(f"({text})*{times}" if times > 1 else text for text, times in runs)
    return f"E{f't*{first}' * (first > 0)}|{inner}{f't*{last}' * (last > 0)}{'m' * mtp_layers}L"


def layout_letters(text: str) -> list[str]:
    """Return each virtual stage of a layout as its letters. Raises ``ValueError`` for what is no layout.

    >>> layout_letters("Et*3|(tt|)*2,m|L")
    ['Ettt', 'tt', 'tt', 'm', 'L']
    """
    text = re.sub(r"[,\\]", "", text)
    parts = [(group or letter, int(times or 1)) for group, letter, times in _REPEAT.findall(text)]
    if _REPEAT.sub("", text) or sum(len(part) * times for part, times in parts) > 3 * MAX_LAYERS:
        raise ValueError(text)
    return "".join(part * times for part, times in parts).split("|")
