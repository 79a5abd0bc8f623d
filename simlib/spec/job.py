"""Everything that a prediction depends on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from simlib.spec.astra import AstraNetwork, AstraSystem
from simlib.spec.fields import Count, Dtype, HashOnce
from simlib.spec.framework import Framework
from simlib.spec.hardware import Hardware
from simlib.spec.model import Model
from simlib.spec.parallelism import Parallelism
from simlib.spec.routing import Routing
from simlib.spec.switches import SWITCHES

MAX_DEVICES = 2**24
Optimizer = Literal["adam", "adam_bf16", "adam_8bit", "muon"]
LoraTargets = Literal["all", "attention"]
BaseDtype = Literal["bf16", "fp32", "fp8", "nf4"]


@dataclass(frozen=True, kw_only=True)
class Train(HashOnce):
    """One optimizer step's batch."""

    global_batch: Count
    """Sequences in a step."""
    seq_len: Count
    """Tokens in a sequence; by default the preset's ``context_len``."""
    dtype: Dtype = "bf16"
    """Under fp8 only the layers' GEMMs run in 8 bits."""
    document_len: Count | None = None
    """For packed documents, their mean length over the tokens: Σ length² / Σ length."""
    optimizer: Optimizer = "adam"
    lora_rank: Count | None = None
    """Freeze the model, and train LoRA adapters of this rank."""
    lora_targets: LoraTargets = "all"
    """The matrices that get adapters. Those of the router, the embedding and the head never do."""
    base_dtype: BaseDtype = "bf16"
    """How the frozen matrices are stored; ``nf4`` is QLoRA."""

    __hash__ = HashOnce.__hash__


@dataclass(frozen=True, kw_only=True)
class BackendSpec(HashOnce):
    """Which network model times the collectives."""

    name: str = "analytical"
    """A key of ``BACKENDS``."""
    system: AstraSystem | None = None
    """None derives it from the hardware, as for ``network``."""
    network: AstraNetwork | None = None
    congestion: bool = False
    """Time as ASTRA-sim's congestion-aware program does."""
    binary: Path | None = None
    """An ASTRA-sim program, which is handed the whole graph."""
    ns3_config: Path | None = None
    """The network configuration of ``binary``, if that is the ns-3 build."""
    timeout_s: float = 600.0
    """For one run of another program."""

    __hash__ = HashOnce.__hash__


@dataclass(frozen=True, kw_only=True)
class Job:
    """A model, a batch, a cluster, the software on it, and one layout."""

    model: Model
    train: Train
    hardware: Hardware
    devices: Annotated[int, Ge(1), Le(MAX_DEVICES)]
    framework: Framework
    backend: BackendSpec = BackendSpec()
    routing: Routing = Routing()  # noqa: RUF009 (it is frozen)
    parallelism: Parallelism = Parallelism()  # noqa: RUF009 (it is frozen)
    pinned: frozenset[str] = frozenset()
    """The knobs that a search must hold at their value in ``parallelism``."""
    choices: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    """(knob, values) for each knob that a search may take only from a list."""
    free_switches: frozenset[str] = frozenset()
    """Those of the framework's ``SWITCHES`` that are only defaults, so that a search may override them."""

    @property
    def tp_overlap(self) -> bool:
        own = self.parallelism.tp_overlap
        return self.framework.tp_overlap if own is None else own

    @property
    def deepep(self) -> bool:
        own = self.parallelism.deepep
        return self.framework.deepep if own is None else own

    @property
    def ep_overlap(self) -> bool:
        own = self.parallelism.ep_overlap
        return self.framework.ep_overlap if own is None else own

    @property
    def keeps_fp8_weights(self) -> bool:
        """Whether the matrices have no 16-bit copy. Offload of the optimizer and ZeRO 3 need one."""
        layout = self.parallelism
        is_possible = (
            self.train.dtype == "fp8" and layout.zero in (1, 2) and layout.offload in ("none", "activations")
        )
        return is_possible and self.framework.memory.fp8_weights and self.train.optimizer != "muon"

    def with_switches_in_framework(self) -> "Job":
        """Return the same job, with the switches that its layout overrides set in its framework instead."""
        framework = replace(self.framework, **{name: getattr(self, name) for name in SWITCHES})
        return replace(self, framework=framework, parallelism=self.parallelism.but(**dict.fromkeys(SWITCHES)))

    @property
    def given(self) -> dict[str, tuple[Any, ...]]:
        """The values that a search may take, for each knob that is pinned or has a list."""
        return {knob: (getattr(self.parallelism, knob),) for knob in sorted(self.pinned)} | dict(self.choices)

    @property
    def dp(self) -> int:
        layout = self.parallelism
        return self.devices // (layout.kp1 * layout.kp2 * layout.pp)

    @property
    def microbatches(self) -> int:
        if "micro_batch" not in self.model.knobs:
            return 1
        return self.train.global_batch // (self.dp * self.parallelism.micro_batch)

    @property
    def sequences(self) -> int:
        return 1 if self.model.has_own_batch else self.train.global_batch

    def with_layout(self, layout: Parallelism) -> "Job":
        """Return this job under another layout, several times faster than ``replace`` does."""
        job = object.__new__(Job)
        object.__setattr__(job, "__dict__", self.__dict__ | {"parallelism": layout})
        return job
