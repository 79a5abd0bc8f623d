"""A row of a table of measured training runs, as the job that it describes.

Only inputs are read here: never a row's id, source, model name or measurements.

These columns are optional, and an empty cell takes the default:

- the cluster: ``framework``, ``devices_per_node``, ``inter_node_gbit_per_device``
- the model: ``kv_heads``, ``head_dim``, ``tied_embeddings``, ``experts``, ``top_k``, ``expert_ffn_hidden``,
  ``shared_experts``, ``dense_layers``; ``gated_mlp``, where false means GPT, with layer norms, biases and a
  tied head; and ``mla``, as ``q_rank=1536 kv_rank=512 qk_dim=192 v_dim=128``
- the training: ``dtype``, ``lora_rank``, ``lora_targets``, ``base_dtype``, ``optimizer``, ``document_len``
- the layout: ``tp``, ``cp``, ``pp``, ``ep``, ``etp``, ``micro_batch``, ``vpp``, ``zero``, ``recompute``,
  ``recompute_layers``, ``sequence_parallel``, ``schedule``, ``cp_algo``, ``ulysses_degree``, ``shard_group``,
  ``offload``; ``dp``, as a check; ``layers_per_stage``, as 7/9/9/7; and ``embedding_in_split``, if the
  embedding and the loss each take a layer's place
- the framework: ``flash_attention``, ``fused_norm``, ``compiled``, ``tp_overlap``, ``dp_overlap``,
  ``ep_overlap``, ``deepep``, ``chunked_loss``; and ``balanced_routing``, which is false for dropless routing
- the measurements: ``step_time_s``, ``peak_memory_gib``, ``oom``, and ``memory_kind``, which is allocated,
  reserved or nvidia-smi
- labels that are not read: ``software``, ``year``, ``reported_as``, ``assumed``, ``notes``
"""

import re
from dataclasses import replace
from typing import Any

from simlib.formats.measured.cells import Cells, filled, row_hardware
from simlib.pipeline.stages import even_counts
from simlib.spec.errors import InputError
from simlib.spec.fields import Dtype
from simlib.spec.job import BaseDtype, Job, LoraTargets, Optimizer, Train
from simlib.spec.offload import in_order
from simlib.spec.parallelism import CpAlgo, Parallelism, Recompute
from simlib.spec.rules import MAX_VIRTUAL_STAGES
from simlib.spec.transformer import Transformer

REQUIRED = ("devices", "layers", "hidden", "ffn_hidden", "heads", "vocab", "seq_len", "global_batch")
SWITCHES = (
    *("flash_attention", "fused_norm", "compiled", "chunked_loss"),
    *("tp_overlap", "dp_overlap", "deepep", "ep_overlap"),
)
SHAPE = ("kv_heads", "head_dim", "experts", "top_k", "expert_ffn_hidden", "shared_experts", "dense_layers")
KNOBS = {"cp": "kp1", "tp": "kp2"} | {
    name: name for name in ("pp", "vpp", "micro_batch", "ep", "etp", "zero", "ulysses_degree", "shard_group")
}
TRAIN_COUNTS = ("global_batch", "seq_len", "document_len", "lora_rank")
TRAIN_WORDS = {"dtype": Dtype, "optimizer": Optimizer, "lora_targets": LoraTargets, "base_dtype": BaseDtype}
INPUTS = (
    *REQUIRED,
    *SWITCHES,
    *SHAPE,
    *KNOBS,
    *TRAIN_COUNTS,
    *TRAIN_WORDS,
    *("hardware", "framework", "devices_per_node", "inter_node_gbit_per_device", "dp", "mla"),
    *("tied_embeddings", "gated_mlp", "sequence_parallel", "recompute", "recompute_layers", "schedule"),
    *("layers_per_stage", "embedding_in_split", "balanced_routing", "cp_algo", "offload"),
)


def run_job(cells: Cells, base: Job) -> Job:
    """Return a row's job. ``base`` gives the hardware, the framework, and the routing of a dropless run."""
    given: dict[str, Any] = {column: cells.needed_count(column) for column in REQUIRED}
    given |= filled({column: cells.count(column) for column in (*SHAPE, *KNOBS, "dp")})
    framework = replace(base.framework, **filled({column: cells.switch(column) for column in SWITCHES}))
    job = Job(
        model=_model(cells, given, dropout=not framework.flash_attention),
        train=_train(cells),
        hardware=row_hardware(cells, base.hardware),
        devices=given["devices"],
        framework=framework,
        backend=base.backend,
        routing=base.routing
        if cells.switch("balanced_routing") is False
        else replace(base.routing, skew=0.0),
        parallelism=_layout(cells, given),
    )
    layout = job.parallelism
    if layout.kp2 * layout.kp1 * layout.pp * given.get("dp", job.dp) != job.devices:
        degrees = f"{layout.kp2}·{layout.kp1}·{layout.pp}·{given.get('dp', 'dp')}"
        raise cells.refuse(f"tp·cp·pp·dp = {degrees} does not multiply to devices={job.devices}")
    return _with_stages(cells, job)


def _train(cells: Cells) -> Train:
    counts = {column: cells.count(column) for column in TRAIN_COUNTS}
    words = {column: cells.word(column, options) for column, options in TRAIN_WORDS.items()}
    return Train(**filled(counts | words))


def _model(cells: Cells, given: dict[str, Any], dropout: bool) -> Transformer:
    """An ungated MLP is taken to mean GPT's other traits too: layer norms, biases and a tied head."""
    is_gpt = cells.switch("gated_mlp") is False
    tied = cells.switch("tied_embeddings")
    shape = {
        name: given[name]
        for name in (*SHAPE, "layers", "hidden", "ffn_hidden", "heads", "vocab")
        if name in given
    }
    if text := cells.text("mla"):
        sizes = {name: int(size) for name, size in re.findall(r"\b(\w++) *= *([1-9]\d{0,8})\b", text.lower())}
        if not {"kv_rank", "qk_dim", "v_dim"} <= sizes.keys():
            raise cells.refuse("mla should read like q_rank=1536 kv_rank=512 qk_dim=192 v_dim=128")
        shape |= {
            "latent_q_rank": sizes.get("q_rank"),
            "latent_kv_rank": sizes["kv_rank"],
            "head_dim": sizes["qk_dim"],
        }
        shape |= {"v_head_dim": sizes["v_dim"], "latent_rope_dim": max(0, sizes["qk_dim"] - sizes["v_dim"])}
    return Transformer(
        gated_mlp=not is_gpt,
        norm="layer" if is_gpt else "rms",
        qkv_bias=is_gpt,
        linear_bias=is_gpt,
        tied_embeddings=is_gpt if tied is None else tied,
        dropout=is_gpt and dropout,
        **shape,
    )


def _layout(cells: Cells, given: dict[str, Any]) -> Parallelism:
    knobs = {knob: given[column] for column, knob in KNOBS.items() if column in given}
    if not given.get("experts"):
        knobs |= {"ep": 1, "etp": 1}
    others = {
        "sequence_parallel": cells.switch("sequence_parallel"),
        "recompute": cells.word("recompute", Recompute),
        "recompute_layers": cells.count("recompute_layers"),
        "schedule": cells.text("schedule").lower() or None,
        "cp_algo": cells.word("cp_algo", CpAlgo),
        "offload": _offload(cells),
    }
    return Parallelism.filled(**knobs, **filled(others))


def _offload(cells: Cells) -> str:
    try:
        return in_order(cells.text("offload") or "none")
    except InputError as error:
        raise cells.refuse(str(error).removeprefix("parallelism.")) from None


def _with_stages(cells: Cells, job: Job) -> Job:
    layout, layers = job.parallelism, job.model.layers
    if text := cells.text("layers_per_stage"):
        if not re.fullmatch(r"\d{1,5}([/,;\s]++\d{1,5})*", text):
            raise cells.refuse(f"layers_per_stage={text[:40]} should read like 7/9/9/7")
        counts = [int(count) for count in re.findall(r"\d+", text)]
        if len(counts) == layout.pp and layout.pp * layout.vpp <= MAX_VIRTUAL_STAGES:  # by stage, not by cell
            by_stage = [even_counts(count, layout.vpp) for count in counts]
            counts = [chunks[chunk] for chunk in range(layout.vpp) for chunks in by_stage]
    elif layout.pp * layout.vpp > layers + 2 or layout.pp == 1:
        return job
    elif cells.switch("embedding_in_split"):
        counts = list(even_counts(layers + 2, layout.pp * layout.vpp))
        counts[0] -= 1
        counts[-1] -= 1
    elif job.framework.stages_by_weights and layout.vpp == 1 and isinstance(job.model, Transformer):
        counts = _by_weights(job.model, layout.pp)
        job = replace(job, devices=job.devices // layout.pp * len(counts))
        layout = layout.but(pp=len(counts))
    else:
        return job
    return job.with_layout(layout.but(stages=tuple(counts)))


def _by_weights(model: Transformer, stages: int) -> list[int]:
    """nanotron's rule: a stage takes layers until it passes its share of the weights, the head's included.

    Stages after the head's get nothing, and are left out.
    """
    layer = 4 * model.hidden * model.heads * model.qk_dim + 3 * model.hidden * model.ffn_hidden
    share = (model.layers * layer + model.vocab * model.hidden) / stages
    counts = [0]
    for placed in range(1, model.layers + 1):
        counts[-1] += 1
        if placed * layer > share * len(counts):
            counts.append(0)
    return counts
