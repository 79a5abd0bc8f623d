"""Uneven virtual stages, made equal with the empty layers of MindSpeed's ``--noop-layers``."""

from typing import NamedTuple

from simlib.pipeline.stages import even_counts
from simlib.spec.job import Job
from simlib.spec.transformer import Transformer


class Padding(NamedTuple):
    """Virtual stages that are each filled up at their end. MindSpeed numbers the empty layers too.

    >>> padding = Padding((2, 3, 3, 1))
    >>> padding.layers, padding.empty, padding.span(3)
    (12, [2, 10, 11], 4)
    """

    layer_counts: tuple[int, ...]

    @property
    def width(self) -> int:
        return max(self.layer_counts)

    @property
    def layers(self) -> int:
        return self.width * len(self.layer_counts)

    @property
    def empty(self) -> list[int]:
        """The numbers of the empty layers."""
        return [index for index in range(self.layers) if not self._is_real(index)]

    def span(self, real_layers: int) -> int:
        """Return how many layers, empty ones included, it takes to hold the first few of the model."""
        return [0, *(index + 1 for index in range(self.layers) if self._is_real(index))][real_layers]

    def _is_real(self, index: int) -> bool:
        return index % self.width < self.layer_counts[index // self.width]


def leading_dense_layers(model: Transformer) -> int:
    """Return the value of ``--first-k-dense-replace``, before any padding."""
    return model.moe_positions[0] if model.experts else 0


def needs_padding(job: Job, model: Transformer) -> bool:
    """Tell whether the job has no other way to start.

    DualPipeV has no other flag for uneven stages. And MindSpeed wants fewer leading dense layers than
    ``--num-layers // pp``, in which empty layers count.
    """
    layout = job.parallelism
    return layout.schedule == "dualpipe_v" or 0 < leading_dense_layers(model) >= model.layers // layout.pp


def padding_of(job: Job) -> Padding | None:
    """Return the padded stages; None under a rule whose layer counts only a simulation gives."""
    layout = job.parallelism
    if not isinstance(layout.stages, str):
        return Padding(layout.stages)
    return Padding(even_counts(job.model.layers, layout.pp * layout.vpp)) if layout.stages == "even" else None
