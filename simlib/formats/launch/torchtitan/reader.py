"""A job from a TOML file, which torchtitan took up to release 0.2. An absent key has 0.2.2's default."""

import re
import tomllib
from pathlib import Path
from typing import Any

from simlib.formats.launch.section import Section
from simlib.formats.launch.torchtitan.flavors import FLAVORS
from simlib.formats.launch.torchtitan.writer import SCHEDULES
from simlib.formats.launch.trainer import Reader, Reading
from simlib.formats.limits import CONFIG_BYTES, MAX_DEPTH
from simlib.spec.errors import InputError

Keys = dict[str, Any]

_TABLE = re.compile(r"^[ \t]*\[[ \t]*(model|training|parallelism)[ \t]*\][ \t]*(#.*)?$", re.I | re.MULTILINE)
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
"""The parser's time and memory grow as the square of a dotted key's parts."""
_FP8_CONVERTERS = {"float8", "quantize.linear.float8", "quantize.grouped_mm.float8"}
_COSTLY = re.compile(
    r"^(quantize|float8|mx|fault_tolerance|experimental)\.|early_step|disable_loss_parallel|schedule_csv"
    r"|less_layers|split_points|deterministic$|mixed_precision|force_load_balance"
)
_HARMLESS = re.compile(
    r"^(job|profiling|metrics|optimizer|lr_scheduler|checkpoint|comm|validation|debug|memory_estimation"
    r"|compile|activation_checkpoint)\.|_path$|\.(dataset|dataloader\.|max_norm|steps|warmup_steps|gc_|seed"
    r"|print_|pipeline_parallel_|context_parallel_|norm_type)"
)


def _read(path: Path, text: str) -> Reading:
    if len(text) > CONFIG_BYTES or _DEEP_KEY.search(text):
        raise InputError(f"{path}: TOML may have at most {CONFIG_BYTES:,} bytes and {MAX_DEPTH} levels")
    try:
        tree = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error!s:.200}") from None
    config = Section(path, tree)
    model, training, mesh = map(config.section, ("model", "training", "parallelism"))
    name, flavor = str(model.get("name") or "llama3"), str(model.get("flavor") or "debugmodel")
    shape = FLAVORS.get(name, {}).get(flavor, {})
    keys: Keys = {f"model.{field}": value for field, value in shape.items()}
    if shape:
        keys["model.name"] = f"{name}_{flavor}"
    keys |= _degrees(mesh, training)
    if keys["parallelism.pp"] > 1:
        keys |= _pipeline(mesh, shape.get("layers"))
    warnings: list[str] = []
    keys |= _precision(config, warnings) | _recomputation(config, warnings) | _kernels(config)
    wanted = {}
    if "train.global_batch" not in keys:
        wanted["train.global_batch"] = "has a batch of local_batch_size for each data-parallel rank"
    if (mesh.count("data_parallel_replicate_degree") or 1) > 1 and "devices" not in keys:
        wanted["parallelism.shard_group"] = "shards over the devices that its other degrees leave"
    return Reading(
        keys=keys,
        missing={} if shape else {"model": f"model whose shape we know ({name:.40} {flavor:.40} is none)"},
        wanted=wanted,
        warnings=(*warnings, *config.warnings(_COSTLY, _HARMLESS)),
    )


def _settled(section: Section, name: str) -> int | None:
    """Return a count, or None where -1 leaves it to the launch."""
    return None if section.get(name) == -1 else section.count(name)


def _degrees(mesh: Section, training: Section) -> Keys:
    """Return the degrees, the sharding and the batch, and the devices if the degrees settle them."""
    tp, cp, pp, ep, etp = (
        mesh.count(f"{kind}_parallel_degree") or 1
        for kind in ("tensor", "context", "pipeline", "expert", "expert_tensor")
    )
    local_batch = training.count("local_batch_size") or training.count("batch_size") or 8
    zero = mesh.choice("fsdp_reshard_after_forward", {"default": 3, "always": 3, "never": 2}, 3)
    micro_batch = (mesh.count("pipeline_parallel_microbatch_size") or 1) if pp > 1 else local_batch
    is_offloaded = training.switch("enable_cpu_offload")
    keys: Keys = {
        "train.seq_len": training.count("seq_len") or 2048,
        "parallelism.kp2": tp,
        "parallelism.kp1": cp,
        "parallelism.pp": pp,
        "parallelism.ep": ep,
        "parallelism.etp": etp,
        "parallelism.sequence_parallel": tp > 1,
        "parallelism.micro_batch": micro_batch,
        "parallelism.zero": 1 if pp > 1 else zero,
        "parallelism.offload": "optimizer+weights" if is_offloaded else "none",
    }
    copies = mesh.count("data_parallel_replicate_degree") or 1
    if shards := _settled(mesh, "data_parallel_shard_degree"):
        keys["devices"] = copies * shards * tp * cp * pp
        keys["train.global_batch"] = copies * shards * local_batch
        if copies > 1:
            keys["parallelism.shard_group"] = shards * cp
    if batch := _settled(training, "global_batch_size"):
        keys["train.global_batch"] = batch
    return keys


def _pipeline(mesh: Section, layers: int | None) -> Keys:
    """Return the schedule and the virtual stages. torchtitan counts the embedding and the head as layers."""
    spellings = {theirs.lower(): ours for ours, theirs in SCHEDULES.items()}
    schedule = mesh.choice("pipeline_parallel_schedule", spellings, "1f1b")
    pp = mesh.count("pipeline_parallel_degree") or 1
    count = pp * (1 if schedule in ("1f1b", "gpipe") else 2)
    keys: Keys = {"parallelism.schedule": schedule}
    if parts := mesh.get("module_fqns_per_model_part"):
        if not isinstance(parts, list) or not all(isinstance(part, list) for part in parts):
            raise InputError(f"{mesh.path}: module_fqns_per_model_part should list each stage's modules")
        count = len(parts)
        keys["parallelism.stages"] = [sum(str(name).startswith("layers.") for name in part) for part in parts]
    elif layers:
        first, last = (
            1 if (less := mesh.count(f"pipeline_parallel_{end}_stage_less_layers", 0)) is None else less
            for end in ("first", "last")
        )
        total = layers + first + last
        if each := mesh.count("pipeline_parallel_layers_per_stage"):
            count = -(-total // each)
        if count > layers + 2:
            raise InputError(f"{mesh.path}: {count} virtual stages are too many for {layers} layers")
        stages = [total // count + (index < total % count) for index in range(count)]
        stages[0] -= first
        stages[-1] -= last
        keys["parallelism.stages"] = stages
    return keys | {"parallelism.vpp": max(1, count // pp)}


def _precision(config: Section, warnings: list[str]) -> Keys:
    training = config.section("training")
    training.choice("mixed_precision_param", {"bfloat16": None}, None)
    training.choice("mixed_precision_reduce", {"float32": None}, None)
    config.section("optimizer").choice("name", {"adamw": None, "adam": None}, None)
    listed = config.section("model").get("converters") or []
    converters = set(map(str, listed) if isinstance(listed, list) else str(listed).split(","))
    if others := sorted(converters - _FP8_CONVERTERS):
        warnings.append(f"{config.path}: not modelled: model.converters {', '.join(others):.200}")
    if not converters:  # its own files carry these tables whether or not a converter reads them
        for table in ("quantize", "float8", "mx"):
            config.get(table)
    return {
        "train.dtype": "fp8" if converters & _FP8_CONVERTERS else "bf16",
        "train.optimizer": training.choice("dtype", {"float32": "adam", "bfloat16": "adam_bf16"}, "adam"),
    }


def _recomputation(config: Section, warnings: list[str]) -> Keys:
    section = config.section("activation_checkpoint")
    mode = section.choice("mode", {name: name for name in ("none", "selective", "full")}, "selective")
    option = str(section.get("selective_ac_option") or "2")
    if mode == "selective" and option == "1":
        mode = "full"
    elif mode == "selective" and option != "op":
        warnings.append(
            f"{config.path}: not modelled: selective_ac_option={option:.20} recomputes one whole layer in "
            f'{option:.20}; it is priced as "op"'
        )
    return {"parallelism.recompute": mode}


def _kernels(config: Section) -> Keys:
    mesh, compiler = config.section("parallelism"), config.section("compile")
    compiles_model = compiler.switch("enable") and "model" in str(compiler.get("components") or "model")
    backends = {"standard": False, "deepep": True}
    return {
        "framework.compiled": config.section("training").switch("compile") or compiles_model,
        "framework.tp_overlap": mesh.switch("enable_async_tensor_parallel"),
        "framework.deepep": mesh.choice("expert_parallel_comm_backend", backends, False),
    }


READER = Reader(
    reads="a TOML file of torchtitan",
    recognise=lambda path, text: path.suffix.lower() != ".sh" and bool(_TABLE.search(text)),
    read=_read,
    presets={"framework": "torchtitan", "model": "transformer"},
)
