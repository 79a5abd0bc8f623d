"""Choose the layers in each virtual stage, and how each is recomputed, for the shortest step that fits.

The layers come from layers=FILE, or else from the job. A key overrides config=, which overrides those.

Examples:
    shardsweep balance layers=examples/balance/layers.json config=examples/balance/pipeline.yaml
    shardsweep balance model=llama3_8b devices=16 parallelism.tp=2 train.global_batch=16 stages=4
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Gt, Le

from simlib.spec.fields import Count, CountOrZero, NonNegative, Positive
from sweep.config.keys import RESULT_FILE, CommandKeys, JobKeys


@dataclass(frozen=True, kw_only=True)
class LayerKeys(CommandKeys):
    """Its own keys."""

    primary = "balance_layers"  # a run on a layer file need not wait for the presets of a job
    writes = (RESULT_FILE, "mindformers.yaml", "pipeline.png", "pipeline.trace.json")

    layers: Path | None = None
    """Profiled layers, in SAPP-PPB's JSON."""
    config: Path | None = None
    """SAPP-PPB's YAML, which may give the keys below."""
    assignment: Path | None = None
    """A result.json or MindFormers' YAML, to be scored beside the answer."""
    stages: Count | None = None
    """Pipeline stages."""
    chunks: Count | None = None
    """Virtual stages on each device; by default 1, or 2 if the schedule needs them."""
    microbatches: Count | None = None
    """Micro-batches in a step; by default the job's."""
    schedule: str | None = None
    """As for parallelism.schedule; by default 1f1b, or interleaved with chunks."""
    memory_limit_mb: Positive | None = None
    """The most that a stage may hold; by default what the job's device can allocate."""
    constant_memory_mb: NonNegative | None = None
    """What every stage holds besides its layers."""
    p2p_time_ms: NonNegative | None = None
    """One send between stages."""
    p2p: Literal["blocking", "overlapped"] | None = None
    """By default blocking for layers=, and overlapped for a job."""
    seed: CountOrZero = 0
    """The same seed gives the same answer."""
    effort: Annotated[float, Gt(0), Le(1000)] = 1.0
    """Multiplies the length of the search."""


@dataclass(frozen=True, kw_only=True)
class Keys(LayerKeys, JobKeys):
    primary = "balance"
