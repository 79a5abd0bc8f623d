"""A job from a YAML file of NeMo 1 or Megatron-Bridge.

Both run Megatron core, so their keys are turned into Megatron's flags, and Megatron's reader takes those.
"""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from simlib.formats.launch import megatron
from simlib.formats.launch.section import Section
from simlib.formats.launch.trainer import Reader, Reading, Trainer
from simlib.formats.text import read_yaml
from simlib.spec.errors import InputError

Flags = dict[str, Any]
"""Values by the flag's name with underscores. True is a bare flag, and None or False leaves it out."""

_MODEL_SECTION = re.compile(r"^model *:", re.MULTILINE | re.IGNORECASE)
_OWN_KEY = re.compile(r"^ +(tensor_model_parallel_size|num_attention_heads) *:", re.MULTILINE | re.IGNORECASE)
_COUNTS = (
    *("num_layers", "hidden_size", "ffn_hidden_size", "num_attention_heads", "num_query_groups"),
    *("kv_channels", "vocab_size", "seq_length", "max_position_embeddings", "mtp_num_layers"),
    *("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size"),
    *("micro_batch_size", "global_batch_size", "recompute_num_layers"),
)
_WORDS = (
    *("position_embedding_type", "recompute_granularity", "recompute_method", "recompute_modules"),
    *("pipeline_model_parallel_layout", "cp_comm_type", "sequence_parallel", "add_qkv_bias", "qk_layernorm"),
    *("account_for_embedding_in_pipeline_split", "account_for_loss_in_pipeline_split", "tp_comm_overlap"),
    *("multi_latent_attention", "q_lora_rank", "kv_lora_rank", "qk_head_dim", "qk_pos_emb_head_dim"),
    "v_head_dim",
)
_EXPERT_WORDS = (
    *("expert_model_parallel_size", "expert_tensor_parallel_size", "moe_router_topk", "moe_ffn_hidden_size"),
    *("moe_shared_expert_intermediate_size", "moe_router_num_groups", "moe_router_group_topk"),
    *("moe_token_dispatcher_type", "moe_enable_deepep", "moe_flex_dispatcher_backend"),
    *("moe_expert_capacity_factor", "moe_pad_expert_input_to_capacity", "moe_router_force_load_balancing"),
    *("overlap_moe_expert_parallel_comm", "moe_shared_expert_gate"),
)
_RENAMED = {
    "encoder_seq_length": "seq_length",
    "override_vocab_size": "vocab_size",
    "activations_checkpoint_granularity": "recompute_granularity",
    "activations_checkpoint_method": "recompute_method",
    "activations_checkpoint_num_layers": "recompute_num_layers",
    "ub_tp_comm_overlap": "tp_comm_overlap",
    "qkv_bias": "add_qkv_bias",
    "virtual_pipeline_model_parallel_size": "num_virtual_stages_per_pipeline_rank",
    "num_layers_in_first_pipeline_stage": "decoder_first_pipeline_num_layers",
    "num_layers_in_last_pipeline_stage": "decoder_last_pipeline_num_layers",
}
_COSTLY = re.compile(
    r"^(model\.)?peft|cpu_offload(ing)?$|cuda_graph$|window_size|rampup|fp32_residual|fsdp$|fp4$|hybrid_.*pattern"
    r"|partial_activation_checkpoints|checkpoint_layers_per_pipeline|use_precision_aware|reset_attention_mask"
    r"|experimental_attention_variant|attention_output_gate|fine_grained_activation_offloading"
)
_HARMLESS = re.compile(
    r"^(?!model\.)|^model\.(data|optim|tokenizer|nsys_profile|generation_config)\.|_target_|init|seed|fus(ion|ed)"
    r"|eps|rotary|rope|dtype|_process$|amp|hysteresis|persist|divisible|scaling|checkpoint$|_level|bucket"
    r"|chunk_size|mcore|transformer_(engine|impl|layer_spec|block)|fp8_|moe_|cpu_offloading_|cuda_graph_|mamba"
    r"|linear_|tp_comm_|p2p|softmax|deallocate|parallel_output|gc_|scatter_embedding|hf_model|backend"
)


def _recognise(path: Path, text: str) -> bool:
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return is_yaml and bool(_MODEL_SECTION.search(text) and _OWN_KEY.search(text))


def _read(path: Path, _: str) -> Reading:
    config = Section(path, read_yaml(path))
    model = config.section("model")
    is_nemo = config.get("trainer") is not None or model.get("encoder_seq_length") is not None
    flags = _shared_flags(model) | _block_flags(model, is_nemo)
    flags |= _nemo_flags(config) if is_nemo else _bridge_flags(config)
    words = [word for name, value in flags.items() for word in _words(name, value)]
    reader = megatron.TRAINER.reader
    assert reader is not None
    try:
        reading = reader.read(path, shlex.join(words))
    except InputError as error:
        cause = re.sub(r"(, line |:)1\b", "", str(error), count=1)  # the flags' line is not the file's
        raise InputError(f"{cause} (its keys are read as Megatron's flags)") from None
    return replace(reading, warnings=(*config.warnings(_COSTLY, _HARMLESS), *reading.warnings))


def _words(name: str, value: Any) -> list[str]:
    if value is None or value is False:
        return []
    values = [] if value is True else value if isinstance(value, list) else [value]
    return [f"--{name.replace('_', '-')}", *map(str, values)]


def _value(section: Section, name: str) -> Any:
    """Return a value, following a reference to a neighbour, such as ``${.encoder_seq_length}``."""
    value = section.get(name)
    if isinstance(value, str) and (neighbour := re.fullmatch(r"\$\{(?:model)?\.(\w+)\}", value)):
        value = section.get(neighbour[1])
    if isinstance(value, dict) or (isinstance(value, str) and "${" in value):
        raise InputError(f"{section.path}: {name} is {value!r:.60}: write its plain value there")
    return value


def _shared_flags(model: Section) -> Flags:
    flags = {name: _value(model, name) or None for name in (*_COUNTS, *_WORDS)}
    flags |= {flag: value for name, flag in _RENAMED.items() if (value := _value(model, name))}
    flags["group_query_attention"] = bool(flags["num_query_groups"])
    of_experts = {name: _value(model, name) for name in _EXPERT_WORDS}
    if experts := model.count("num_moe_experts", 0):
        pattern = _value(model, "moe_layer_freq")
        flags |= of_experts | {"num_experts": experts, "moe_layer_freq": pattern and str(pattern)}
    return flags


def _block_flags(model: Section, is_nemo: bool) -> Flags:
    """Return what the two name differently in a layer. An absent key has the default of a GPT."""
    norms = {"rmsnorm": "RMSNorm", "layernorm": "LayerNorm", "layernorm1p": "LayerNorm"}
    is_gated = str(model.get("activation")).lower().endswith("glu") or model.switch("gated_linear_unit")
    model.get("activation_func")
    dropouts = {name: _value(model, name) for name in ("hidden_dropout", "attention_dropout")}
    return dropouts | {
        "swiglu": is_gated,
        "normalization": model.choice("normalization", norms, "LayerNorm"),
        "disable_bias_linear": not model.switch("bias" if is_nemo else "add_bias_linear", True),
        "untie_embeddings_and_output_weights": not model.switch("share_embeddings_and_output_weights", True),
    }


def _nemo_flags(config: Section) -> Flags:
    trainer, model = config.section("trainer"), config.section("model")
    optimizer = model.section("optim")
    precisions = {"bf16": "bf16", "bf16-mixed": "bf16", "16": "fp16", "16-mixed": "fp16"}
    is_sharded = "distributed" in str(optimizer.get("name"))
    flags: Flags = {
        trainer.choice("precision", precisions, "bf16"): True,
        "fp8_format": "hybrid" if model.switch("fp8") else None,
        "use_distributed_optimizer": is_sharded,
        "overlap_grad_reduce": is_sharded and optimizer.switch("overlap_grad_sync", True),
        "overlap_param_gather": is_sharded and optimizer.switch("overlap_param_sync"),
        "grad_reduce_in_bf16": optimizer.get("grad_sync_dtype") == "bf16",
    }
    if trainer.get("devices") != -1 and (per_node := trainer.count("devices")):
        flags["world_size"] = per_node * (trainer.count("num_nodes") or 1)
    return flags


def _bridge_flags(config: Section) -> Flags:
    model, train, ddp = map(config.section, ("model", "train", "ddp"))
    recipe = config.get("mixed_precision")  # the name of a recipe, or its fields
    precision = config.section("mixed_precision") if isinstance(recipe, dict) else model
    name = recipe if isinstance(recipe, str) else ""
    is_fp16 = precision.switch("fp16") | model.switch("fp16") or name.startswith("fp16")
    is_fp8 = any([precision.get("fp8"), model.get("fp8"), "fp8" in name])
    model.get("bf16")
    overlaps, optimizer = config.section("comm_overlap"), config.section("optimizer")
    flags: Flags = {
        "fp16" if is_fp16 else "bf16": True,
        "fp8_format": "hybrid" if is_fp8 else None,
        "micro_batch_size": train.count("micro_batch_size"),
        "global_batch_size": train.count("global_batch_size"),
        "use_distributed_optimizer": any(
            section.switch("use_distributed_optimizer") for section in (optimizer, ddp)
        ),
        "grad_reduce_in_bf16": not (is_fp16 or ddp.switch("grad_reduce_in_fp32", True)),
        "tp_comm_overlap": overlaps.switch("tp_comm_overlap", model.switch("tp_comm_overlap")),
    }
    if (kind := optimizer.get("optimizer")) not in (None, "adam"):
        flags["optimizer"] = kind
    for switch in ("overlap_grad_reduce", "overlap_param_gather"):
        flags[switch] = overlaps.switch(switch, ddp.switch(switch))
    if ddp.switch("use_megatron_fsdp"):
        strategy = ddp.get("data_parallel_sharding_strategy")
        flags |= {"use_megatron_fsdp": True, "data_parallel_sharding_strategy": strategy}
    return flags


TRAINER = Trainer(
    reader=Reader(
        reads="a YAML file of NeMo or Megatron-Bridge",
        recognise=_recognise,
        read=_read,
        presets={"framework": "megatron", "model": "transformer"},
    )
)
