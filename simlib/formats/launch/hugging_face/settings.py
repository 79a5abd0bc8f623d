"""The keys that a ds_config.json, an FSDP config or a config of accelerate sets."""

import os
import re
from pathlib import Path
from typing import Any

from simlib.formats.launch.section import Section
from simlib.formats.text import read_json, read_yaml
from simlib.spec.errors import InputError

Keys = dict[str, Any]

STRATEGIES = {
    # FSDP2 has a switch where FSDP1 has a name or a number. Each is (zero, whether it shards within a node).
    **dict.fromkeys(("true", "full_shard", "1"), (3, False)),
    **dict.fromkeys(("false", "shard_grad_op", "2"), (2, False)),
    **dict.fromkeys(("no_shard", "3"), (0, False)),
    **dict.fromkeys(("hybrid_shard", "4"), (3, True)),
    **dict.fromkeys(("hybrid_shard_zero2", "5"), (2, True)),
}
_ON_HOST = {"none": False, "cpu": True}
_COSTLY = re.compile(
    r"^(pipeline|tensor_parallel|expert_parallel|torch_autocast|compile|data_types|communication_data_type)"
    r"|hpz|mics|quantized|zenflow|super_offload|ratio$|partition_activations|cpu_checkpointing"
)
_HARMLESS = re.compile(
    r"^(scheduler|optimizer\.|b?f(p|loat)?16\.|gradient_(clipping|predivide)|steps_per_print|wall_clock|dump_"
    r"|tensorboard|wandb|csv_monitor|comet|flops_profiler|comms_logger|checkpoint|prescale|zero_(allow|force)"
    r"|activation_checkpointing|memory_breakdown|aio)"
    r"|\.(stage3_|allgather_|reduce_scatter|contiguous_gradients|sub_group_size|round_robin|pin_memory"
    r"|buffer_|fast_init|nvme_path|max_in_cpu|ignore_unused)"
)


class Settings:
    """Collects keys from the files of one launch. A later file overrides an earlier one."""

    def __init__(self) -> None:
        self.keys: Keys = {}
        self.offloaded: list[str] = []
        self.warnings: list[str] = []
        self.accumulation_steps: int | None = None
        self.devices_per_node: int | None = None
        self.is_deepspeed = False

    def take(self, keys: Keys) -> None:
        self.keys |= {key: value for key, value in keys.items() if value is not None}

    def leave(self, path: Path, names: list[str]) -> None:
        if names:
            self.warnings.append(f"{path}: not modelled: {', '.join(names)}")

    def read_deepspeed(self, path: Path) -> None:
        config = Section(path, read_json(path))
        zero = config.section("zero_optimization")
        stage = zero.count("stage", 0, 3) or 0
        overlaps = zero.switch("overlap_comm", default=stage == 3)
        optimizer = config.section("optimizer")
        is_muon = optimizer.choice("type", {"adam": False, "adamw": False, "muon": True}, False)
        self.take(
            {
                "parallelism.micro_batch": config.count("train_micro_batch_size_per_gpu"),
                "train.global_batch": config.count("train_batch_size"),
                "train.dtype": "fp16" if config.section("fp16").switch("enabled") else None,
                "train.optimizer": "muon" if is_muon else None,
                "framework.dp_overlap": overlaps,
                "framework.zero_prefetch": None if overlaps or stage < 2 else False,
                "framework.bucket_params": zero.count("reduce_bucket_size"),
            }
        )
        self.accumulation_steps = config.count("gradient_accumulation_steps") or self.accumulation_steps
        self._take_zero(
            stage,
            optimizer=zero.section("offload_optimizer").choice(
                "device", _ON_HOST, zero.switch("cpu_offload")
            ),
            weights=zero.section("offload_param").choice("device", _ON_HOST, False),
        )
        self.warnings += config.warnings(_COSTLY, _HARMLESS)

    def _take_zero(self, stage: int, *, optimizer: bool, weights: bool) -> None:
        """Take DeepSpeed's stage and offloads. It ignores an offload that the stage does not have."""
        self.take({"parallelism.zero": stage})
        self.is_deepspeed = True
        self.offloaded += ["optimizer"] * (optimizer and stage > 0) + ["weights"] * (weights and stage == 3)

    def read_fsdp(self, fsdp: Section, default: str = "true") -> None:
        strategy = fsdp.choice("reshard_after_forward", STRATEGIES, STRATEGIES[default])
        zero, is_hybrid = fsdp.choice("sharding_strategy", STRATEGIES, strategy)
        self.take({"parallelism.zero": zero})
        if is_hybrid:
            self.take({"parallelism.shard_group": self.devices_per_node})
            if not self.devices_per_node:
                self.warnings.append(
                    f"{fsdp.path} shards within a node: set parallelism.shard_group to its size"
                )
        if fsdp.switch("activation_checkpointing"):
            self.take({"parallelism.recompute": "full"})
        if fsdp.switch("cpu_offload") or fsdp.switch("offload_params"):
            self.offloaded += ["optimizer", "weights"]

    def read_accelerate(self, path: Path) -> None:
        config = Section(path, read_yaml(path))
        kinds = {name: name for name in ("fsdp", "deepspeed", "multi_gpu", "multi_npu", "no", "false")}
        kind = config.choice("distributed_type", kinds, "")  # YAML reads a bare NO as false
        if not kind:
            raise InputError(f"{path}: distributed_type is empty; give FSDP, DEEPSPEED or MULTI_GPU")
        devices = config.count("num_processes")
        self.devices_per_node = devices and devices // (config.count("num_machines") or 1)
        precisions = {"bf16": "bf16", "fp16": "fp16", "fp8": "fp8", "no": None, "false": None}
        dtype = config.choice("mixed_precision", precisions, None)
        self.take({"devices": devices, "train.dtype": dtype, "parallelism.zero": 0})
        if kind == "fsdp":
            self.read_fsdp(config.section("fsdp_config"))
        elif kind == "deepspeed":
            self._read_plugin(config.section("deepspeed_config"))
        mesh = config.section("parallelism_config")
        kp1 = (mesh.count("cp_size") or 1) * (mesh.count("sp_size") or 1)
        self.take({"parallelism.kp1": kp1, "parallelism.kp2": mesh.count("tp_size")})
        if (mesh.count("dp_replicate_size") or 1) > 1 and kind == "fsdp":
            self.take({"parallelism.shard_group": (mesh.count("dp_shard_size") or 1) * kp1})

    def _read_plugin(self, plugin: Section) -> None:
        if name := plugin.get("deepspeed_config_file"):
            self.read_deepspeed(named_file(plugin.path, str(name)))
            return
        stage = plugin.count("zero_stage", 0, 3)
        stage = 2 if stage is None else stage
        self.accumulation_steps = plugin.count("gradient_accumulation_steps")
        self._take_zero(
            stage,
            optimizer=plugin.choice("offload_optimizer_device", _ON_HOST, False),
            weights=plugin.choice("offload_param_device", _ON_HOST, False),
        )


def found_file(within: Path, name: str) -> Path | None:
    """Return the file that another one names: as it is written, or else beside that one."""
    places = (within.parent / name, Path(name), within.parent / Path(name).name)
    return next((place.absolute() for place in places if os.path.exists(place)), None)  # noqa: PTH110 (any name)


def named_file(within: Path, name: str) -> Path:
    if (path := found_file(within, name)) is None:
        raise InputError(f"{within} names {name:.100}, which is not here: put it beside {within.name}")
    return path
