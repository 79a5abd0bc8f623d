"""A model that is a plain list of matrix products."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from simlib.spec.fields import HashOnce
from simlib.spec.plain_model import PlainModel


@dataclass(frozen=True, kw_only=True)
class GemmList(PlainModel):
    """Each ``Y[m,n] = X[m,k] W[k,n]`` runs once a step, forward and backward. Its m is the whole batch."""

    kind: Literal["gemms"] = "gemms"
    name: str
    shapes: tuple[tuple[int, int, int], ...] = field(repr=False)
    """(m, n, k)"""

    idle_knobs: ClassVar[tuple[str, ...]] = ("pp", "micro_batch", "cp_algo", "recompute")
    one_pass: ClassVar[bool] = True
    has_own_batch: ClassVar[bool] = True
    __hash__ = HashOnce.__hash__

    @property
    def layers(self) -> int:
        return len(self.shapes)
