"""What a whole training run takes, from the speed of one step."""

from dataclasses import dataclass

from simlib.spec.result import Result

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
