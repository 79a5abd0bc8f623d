"""The keys that turn a step time into the days and the cost of a run."""

from dataclasses import dataclass
from typing import TypeVar

from simlib.spec.errors import InputError
from simlib.spec.fields import Positive
from sweep.config.keys import JobKeys
from sweep.config.request import Request
from sweep.report.budget import Budget


@dataclass(frozen=True, kw_only=True)
class BudgetKeys(JobKeys):
    tokens: Positive | None = None
    """In the whole run."""
    price_per_device_hour: Positive | dict[str, Positive] | None = None
    """In any currency: one price, or one for each name that ``hardware=`` takes."""


K = TypeVar("K", bound=BudgetKeys)


def budget_of(request: Request[K]) -> Budget:
    """Return the request's cluster and run, or refuse a price that cannot be used."""
    tokens, price = request.keys.tokens, request.keys.price_per_device_hour
    hardware = request.presets["hardware"]
    if price is not None and tokens is None:
        raise InputError("price_per_device_hour needs the length of the run: add, say, tokens=15e12")
    if isinstance(price, dict):
        if hardware not in price:
            raise InputError(
                f"price_per_device_hour has no price for {hardware}, only for {', '.join(price) or 'none'}: "
                f"add price_per_device_hour.{hardware}=PRICE"
            )
        price = price[hardware]
    return Budget(hardware=hardware, devices=request.job.devices, tokens=tokens, price_per_device_hour=price)
