"""How tokens spread over the experts: a part that lasts, and a part that changes between micro-batches."""

from dataclasses import dataclass, field
from math import sqrt
from typing import Annotated, Literal

from annotated_types import Ge, Le

from simlib.spec.fields import CountOrZero, HashOnce, NonNegative, Positive

Skew = Annotated[float, Ge(0), Le(10)]
OwnBalancing = Literal["aux_loss", "bias"]
Balancing = Literal["aux_loss", "bias", "forced"]
Loads = tuple[tuple[float, ...], ...]
MAX_SIGMA = 10.0


@dataclass(frozen=True, kw_only=True)
class Spread:
    """Sigmas of an expert's lognormal load. The first four are where top_k is half of the experts."""

    aux_loss_lasting: Skew = 0.0
    bias_lasting: Skew = 0.0
    aux_loss_changing: Skew = 0.0
    bias_changing: Skew = 0.0
    """What changes from one micro-batch to the next, however many tokens are counted together."""
    sparsity_power: Annotated[float, Ge(0), Le(2)] = 0.0
    """Those four grow with this power of ``experts / top_k - 1``."""
    doubling_tokens: NonNegative = 0.0
    """With only so many tokens counted together, the changing part has twice the variance."""
    variance_power: Annotated[float, Ge(1), Le(2)] = 2.0
    """An expert's variance grows with this power of its load. Below 2, busy experts are the steadier."""
    drift: Skew = 0.0
    """From the one window that a placement was made for to another, over that window's own variation."""


@dataclass(frozen=True, kw_only=True)
class Routing(HashOnce):
    """How tokens spread over the experts."""

    skew: Skew | None = 0.0
    """The sigma of the lasting expert weights; None for that of ``balancing``, and 0 for even load."""
    seed: CountOrZero = 0
    loads: Loads | None = field(default=None, repr=False)
    """Recorded loads by layer and expert, which replace ``skew``. Of several windows, this is the first."""
    later_loads: tuple[Loads, ...] = field(default=(), repr=False)
    balancing: Balancing | None = None
    """None for the model's own."""
    capacity_factor: Positive | None = None
    """An expert drops the tokens beyond this multiple of the mean load."""
    padded: bool = False
    """Whether every expert's tokens are also padded to that capacity."""
    spread: Spread = Spread()
    is_sample: bool = False
    """Whether ``loads`` are one of our made-up samples."""

    __hash__ = HashOnce.__hash__

    @property
    def is_even(self) -> bool:
        return self.balancing == "forced" or (self.loads is None and self.skew == 0)

    @property
    def is_made_up(self) -> bool:
        return self.loads is None or self.is_sample

    def lasting_sigma(self, own: OwnBalancing, experts: int, top_k: int) -> float:
        """Return the sigma of the loads that are assumed where none were recorded."""
        if self.skew is not None:
            return self.skew
        return self._scaled(getattr(self.spread, f"{self.balancing or own}_lasting"), experts, top_k)

    def changing_sigma(self, own: OwnBalancing, experts: int, top_k: int, tokens: int) -> float:
        """Return the sigma of an expert's load in one micro-batch, with ``tokens`` routed together."""
        sigma = self._scaled(getattr(self.spread, f"{self.balancing or own}_changing"), experts, top_k)
        return min(MAX_SIGMA, sigma * sqrt(1 + self.spread.doubling_tokens / tokens))

    def _scaled(self, sigma: float, experts: int, top_k: int) -> float:
        return float(min(MAX_SIGMA, sigma * (experts / top_k - 1) ** self.spread.sparsity_power))
