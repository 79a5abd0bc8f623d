"""What a whole training run takes, from the speed of one step."""

from dataclasses import dataclass
from math import exp, expm1, sqrt

from simlib.spec.errors import InputError
from simlib.spec.result import Result
from sweep.config.keys import Downtime, JobKeys

S_PER_HOUR = 3600
HOURS_PER_DAY = 24
CHECKPOINT_BYTES = 14
"""For each trained parameter: 16-bit weights, and Adam's master copy and two moments in 32 bits."""
MOST_FAILURES_PER_INTERVAL = 20


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A cluster, and the run that it is to do."""

    hardware: str
    devices: int
    tokens: float | None = None
    price_per_device_hour: float | None = None
    downtime: Downtime | None = None

    def figures(self, result: Result) -> dict[str, float | None]:
        """Return the figures that were asked for; each is None for a layout that cannot run."""
        if self.tokens is None:
            return {}
        is_timed = result.status == "ok" and result.tokens_per_s
        hours = self.tokens / (result.tokens_per_s or 1) / S_PER_HOUR
        losses = {}
        if self.downtime:
            interval_s, stretch = _with_failures(self.downtime, self.devices, result.trainable_params or 1)
            losses = {"checkpoint_interval_s": interval_s, "downtime_share": 1 - 1 / stretch}
            hours *= stretch
        figures = {"days": hours / HOURS_PER_DAY, "device_hours": hours * self.devices}
        if self.price_per_device_hour is not None:
            figures["cost"] = hours * self.devices * self.price_per_device_hour
        return {name: value if is_timed else None for name, value in (figures | losses).items()}


def _with_failures(downtime: Downtime, devices: int, trained_params: int) -> tuple[float, float]:
    """Return the seconds of training between checkpoints, and how many times longer the run then takes.

    Failures come at random, each costs a restart and the work since the last checkpoint, and training stands
    still while a checkpoint is written. Both formulas are Daly's (Future Generation Computer Systems 22,
    2006).
    """
    between_s = downtime.device_mtbf_hours * S_PER_HOUR / devices
    write_s = (downtime.checkpoint_gb or trained_params * CHECKPOINT_BYTES / 1e9) / downtime.write_gb_per_s
    share = write_s / (2 * between_s)
    best_s = (
        2 * between_s * sqrt(share) * (1 + sqrt(share) / 3 + share / 9) - write_s if share < 1 else between_s
    )
    interval_s = downtime.interval_s or best_s
    if interval_s + write_s + downtime.restart_s > MOST_FAILURES_PER_INTERVAL * between_s:
        raise InputError(
            f"{devices} devices would fail every {between_s:.3g} s, far sooner than a restart and a "
            "checkpoint end: check the downtime. keys and their units"
        )
    wall_s = between_s * exp(downtime.restart_s / between_s) * expm1((interval_s + write_s) / between_s)
    return interval_s, wall_s / interval_s


def budget_of(keys: JobKeys, hardware: str) -> Budget:
    """Return the run on the preset ``hardware``, or refuse a price that cannot be used."""
    tokens, price = keys.tokens, keys.price_per_device_hour
    if (price is not None or keys.downtime) and tokens is None:
        key = "downtime" if price is None else "price_per_device_hour"
        raise InputError(f"{key} needs the length of the run: add, say, tokens=15e12")
    if isinstance(price, dict):
        if hardware not in price:
            priced = ", ".join(price) or "none"
            raise InputError(
                f"price_per_device_hour has no price for {hardware}, only for {priced:.200}: "
                f"add price_per_device_hour.{hardware}=PRICE"
            )
        price = price[hardware]
    return Budget(
        hardware=hardware,
        devices=keys.devices,
        tokens=tokens,
        price_per_device_hour=price,
        downtime=keys.downtime,
    )
