"""What a whole training run takes, from the speed of one step."""

from dataclasses import dataclass

from simlib.spec.errors import InputError
from simlib.spec.result import Result
from sweep.config.keys import JobKeys

_S_PER_HOUR = 3600
_HOURS_PER_DAY = 24


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A cluster, and the run that it is to do."""

    hardware: str
    devices: int
    tokens: float | None = None
    price_per_device_hour: float | None = None

    def figures(self, result: Result) -> dict[str, float | None]:
        """Return the figures that were asked for; each is None for a layout that cannot run.

        The run is steps alone, at the predicted tokens a second: no start-up, checkpoint or failure.
        """
        if self.tokens is None:
            return {}
        hours = self.tokens / result.tokens_per_s / _S_PER_HOUR if result.tokens_per_s else None
        per_hour = {"days": 1 / _HOURS_PER_DAY, "device_hours": float(self.devices)}
        if self.price_per_device_hour is not None:
            per_hour["cost"] = self.devices * self.price_per_device_hour
        return {
            name: hours * rate if hours and result.status == "ok" else None for name, rate in per_hour.items()
        }


def budget_of(keys: JobKeys, hardware: str) -> Budget:
    """Return the run on the preset ``hardware``, or refuse a price that cannot be used."""
    tokens, price = keys.tokens, keys.price_per_device_hour
    if price is not None and tokens is None:
        raise InputError("price_per_device_hour needs the length of the run: add, say, tokens=15e12")
    if isinstance(price, dict):
        if hardware not in price:
            priced = ", ".join(price) or "none"
            raise InputError(
                f"price_per_device_hour has no price for {hardware}, only for {priced:.200}: "
                f"add price_per_device_hour.{hardware}=PRICE"
            )
        price = price[hardware]
    return Budget(hardware=hardware, devices=keys.devices, tokens=tokens, price_per_device_hour=price)
