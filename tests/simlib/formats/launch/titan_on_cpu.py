"""Runs exported torchtitan jobs on the CPU, where it has no device module and FlexAttention no backward pass.

A launch.sh loads this file with ``--module titan_on_cpu --config job``.
"""

import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch

# Only a dispatcher that no export uses calls these kernels, and importing them needs Triton.
sys.modules["torchtitan.distributed.minimal_async_ep.kernels"] = MagicMock()

HOST = SimpleNamespace(
    **dict.fromkeys(("set_device", "reset_peak_memory_stats", "empty_cache", "synchronize"), lambda *_: None),
    current_device=lambda: 0,
    get_device_name=lambda _: "A100",
    get_device_properties=lambda _: SimpleNamespace(total_memory=2**36),
    memory_stats=lambda _: {},
)


def plain_attention(q, k, v, *, block_mask, scale, enable_gqa, **_):
    mask = torch.nn.attention.flex_attention.create_mask(
        block_mask.mask_mod, len(q), 1, q.shape[2], k.shape[2], "cpu"
    )
    output = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, mask, scale=scale, enable_gqa=enable_gqa
    )
    return output, None


def job():
    from torchtitan import trainer
    from torchtitan.components import metrics
    from torchtitan.distributed import parallel_dims
    from torchtitan.distributed import utils as distributed
    from torchtitan.models.common import attention, decoder
    from torchtitan.tools import utils

    for module in (utils, metrics, parallel_dims, distributed, trainer):
        module.device_type, module.device_module = "cpu", HOST
    utils.get_local_device = lambda: torch.device("cpu")
    attention.FlexAttention.compiled_flex_attn = staticmethod(plain_attention)
    decoder.create_attention_mask = torch.nn.attention.flex_attention.create_block_mask
    import shardsweep_job

    return shardsweep_job.job()
