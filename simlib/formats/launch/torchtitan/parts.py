"""What shardsweep_job.py needs beyond torchtitan's own configs: a model of any size, mock data and a timer.

The model is put together from torchtitan's public configs, and runs under one of its own families.
"""

import inspect
import time
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from unittest.mock import patch

import torch
from torch import nn
from torchtitan.components import lora
from torchtitan.components.dataloader import BaseDataLoader
from torchtitan.components.metrics import MetricsProcessor
from torchtitan.components.tokenizer import BaseTokenizer
from torchtitan.distributed.pipeline_parallel import pipeline_llm
from torchtitan.models import deepseek_v3, llama3, qwen3
from torchtitan.models.common import ComplexRoPE, CosSinRoPE, Embedding, Linear, RMSNorm, config_utils
from torchtitan.tools.logging import logger

NORMAL = partial(nn.init.normal_, std=0.02)
MATRIX_INIT = {"weight": NORMAL, "bias": nn.init.zeros_}
NORM_INIT = {"weight": nn.init.ones_}
EXPERTS_INIT = dict.fromkeys(("w1_EFD", "w2_EDF", "w3_EFD"), NORMAL)

if not hasattr(torch.distributed, "set_timeout"):  # torchtitan calls it, and torch 2.13 keeps it private
    torch.distributed.set_timeout = torch.distributed.distributed_c10d._set_pg_timeout


def adapter_sharding(base, split_sharding=lora._lora_adapter_sharding):
    """Keep the adapters of an unsplit matrix whole. torchtitan refuses those, as in latent attention."""
    is_whole = base and base.state_shardings.get("weight") == lora.dense_param_placement(tp=lora.spmd.R)
    return (base, base) if is_whole else split_sharding(base)


lora._lora_adapter_sharding = adapter_sharding


def norm(width):
    return RMSNorm.Config(normalized_shape=width, param_init=NORM_INIT)


def grouped_attention(*, dim, head_dim, qk_norm, qkv_bias, rope, family, **heads):
    rope_kind = ComplexRoPE if family is llama3 else CosSinRoPE  # as the family's checkpoints expect
    attention = config_utils.make_gqa_config(
        dim=dim,
        head_dim=head_dim,
        **heads,
        wqkv_param_init=MATRIX_INIT,
        wo_param_init=MATRIX_INIT,
        inner_attention=config_utils.get_attention_config("flex"),
        rope=rope_kind.Config(dim=head_dim, **rope),
        fuse_qkv=True,
        qk_norm=norm(head_dim) if qk_norm else None,
    )
    attention.qkv_linear.wqkv.bias = qkv_bias
    return attention


def latent_attention(*, rope, **sizes):
    return deepseek_v3.make_mla_attention_config(
        layer_id=0,
        **sizes,
        attn_backend="flex",
        linear_init=MATRIX_INIT,
        norm_init=NORM_INIT,
        depth_init=lambda _: MATRIX_INIT,
        rope=ComplexRoPE.Config(dim=sizes["qk_rope_head_dim"], **rope),
    )


def mlp(dim, hidden_dim):
    return config_utils.make_ffn_config(
        dim=dim, hidden_dim=hidden_dim, w1_param_init=MATRIX_INIT, w2w3_param_init=MATRIX_INIT
    )


def experts(*, dim, num_experts, top_k, hidden_dim, shared_hidden_dim, comm_backend, **router):
    sizes = {"dim": dim, "num_experts": num_experts, "top_k": top_k}
    return config_utils.make_moe_config(
        num_experts=num_experts,
        router=config_utils.make_router_config(**sizes, **router, gate_param_init=MATRIX_INIT),
        routed_experts=config_utils.make_routed_experts_config(
            **sizes, hidden_dim=hidden_dim, param_init=EXPERTS_INIT, comm_backend=comm_backend
        ),
        shared_experts=mlp(dim, shared_hidden_dim) if shared_hidden_dim else None,
    )


def model_spec(
    *, family, dim, vocab_size, n_layers, hidden_dim, tied, norm_eps, rope, attention, converters, **optional
):
    """Return a family's spec with a model of these sizes.

    ``optional`` may hold ``moe``, which the layers after the first ``n_dense_layers`` get, and
    ``n_mtp_layers``.
    """
    family = {"llama3": llama3, "qwen3": qwen3, "deepseek_v3": deepseek_v3}[family]
    spec = family.model_registry("debugmodel")
    make_attention = latent_attention if family is deepseek_v3 else partial(grouped_attention, family=family)

    def layer(index):
        is_dense = index < optional.get("n_dense_layers", n_layers)
        return replace(
            spec.model.layers[0],
            attention=make_attention(dim=dim, rope=rope, **attention),
            attention_norm=norm(dim),
            ffn_norm=norm(dim),
            feed_forward=mlp(dim, hidden_dim) if is_dense else None,
            moe=None if is_dense else experts(dim=dim, **optional["moe"]),
        )

    model = replace(
        spec.model,
        dim=dim,
        vocab_size=vocab_size,
        enable_weight_tying=tied,
        tok_embeddings=Embedding.Config(num_embeddings=vocab_size, embedding_dim=dim, param_init=MATRIX_INIT),
        layers=[layer(index) for index in range(n_layers)],
        norm=norm(dim),
        lm_head=Linear.Config(in_features=dim, out_features=vocab_size, param_init=MATRIX_INIT),
    )
    for _ in range(optional.get("n_mtp_layers", 0)):
        model.mtp_layers.append(mtp_layer(deepcopy(model.layers[-1]), dim))
    for _, config, _, _ in model.traverse(RMSNorm.Config):
        config.eps = norm_eps
    for converter in converters:
        model = converter.build().convert(model)
    return replace(spec, flavor="shardsweep", model=model, pipelining_fn=pipeline)


def mtp_layer(layer, dim):
    return deepseek_v3.MTPTransformerBlock.Config(
        **{field.name: getattr(layer, field.name) for field in fields(layer) if field.init},
        enorm=norm(dim),
        hnorm=norm(dim),
        mtp_norm=norm(dim),
        eh_proj=Linear.Config(in_features=2 * dim, out_features=dim, param_init=MATRIX_INIT),
    )


def parallelize_stage(parallelize, stage, **options):
    """Parallelize one virtual stage. torchtitan's context parallelism fails on one that has no layers."""
    if stage.layers:
        return parallelize(stage, **options)
    with patch.object(inspect.getmodule(parallelize), "apply_cp_to_forward"):
        return parallelize(stage, **options)


def pipeline(model, *, parallelize_fn, **options):
    """Return torchtitan's pipeline, with a schedule that takes ready micro-batches even under torch 2.13."""
    schedule, *rest = pipeline_llm(
        model, parallelize_fn=partial(parallelize_stage, parallelize_fn), **options
    )
    whole_batch_step = schedule.step

    def step(*, arg_mbs, kwarg_mbs, target_mbs, **others):
        schedule._split_inputs = lambda *_: (arg_mbs or [()] * len(kwarg_mbs), kwarg_mbs)
        return whole_batch_step(target=torch.cat(target_mbs) if target_mbs else None, **others)

    if "arg_mbs" not in inspect.signature(whole_batch_step).parameters:
        schedule.step = step
    return schedule, *rest


class MockTokenizer(BaseTokenizer):
    """Stands for a tokenizer where there is no text, so that no files are needed."""

    @dataclass(kw_only=True, slots=True)
    class Config(BaseTokenizer.Config):
        vocab_size: int

    def __init__(self, config, **_):
        super().__init__()
        self.vocab_size = config.vocab_size

    def encode(self, text, **_):
        return list(text.encode())

    def decode(self, tokens, **_):
        return " ".join(map(str, tokens))

    def get_vocab_size(self):
        return self.vocab_size


class MockData(BaseDataLoader):
    """Yields random tokens without end, in documents of equal length."""

    @dataclass(kw_only=True, slots=True)
    class Config(BaseDataLoader.Config):
        document_len: int

    def __init__(self, config, *, dp_rank, tokenizer, seq_len, local_batch_size, **_):
        self.generator = torch.Generator().manual_seed(dp_rank)
        self.vocab_size = tokenizer.get_vocab_size()
        self.positions = (torch.arange(seq_len) % config.document_len).repeat(local_batch_size, 1)

    def __iter__(self):
        while True:
            tokens = torch.randint(self.vocab_size, self.positions.shape, generator=self.generator)
            yield {"input": tokens, "positions": self.positions.clone()}, tokens.roll(-1, dims=1)

    def state_dict(self):
        return {"generator": self.generator.get_state()}

    def load_state_dict(self, state):
        self.generator.set_state(state["generator"])


class StepReport(MetricsProcessor):
    """Logs each step's time beside torchtitan's own line, which has the memory but only tokens a second."""

    @dataclass(kw_only=True, slots=True)
    class Config(MetricsProcessor.Config):
        log_freq: int = 1

    def log(self, step, *args, **kwargs):
        steps = 1 if step == 1 else self.config.log_freq
        logger.info(f"step {step}: {(time.perf_counter() - self.time_last_log) / steps:.3f} s")
        super().log(step, *args, **kwargs)
