"""What a layout's params and metrics are called in MLflow.

MLflow's comparison plots the first three params that differ and the first metric, in alphabetical
order. The names are chosen so that those are the cluster or the degrees, against the step time.
"""

from sweep.report.records import Entry, prefixed

_DEGREES = ("ep", "kp1", "kp2", "pp")
_NAME_ENDS = {"ok": "", "oom": " (out of memory)", "invalid": " (invalid)"}


def params_of(entry: Entry) -> dict[str, object]:
    """Return ``cluster.``, ``degree.``, ``job.`` and ``layout.`` params."""
    params: dict[str, object] = {}
    given = {key.lstrip("+"): value for key, _, value in (word.partition("=") for word in entry.overrides)}
    for key, value in (given | entry.scenario()).items():
        group = key.partition(".")[0]
        if group != "parallelism":
            params[f"{'cluster' if group in ('hardware', 'devices') else 'job'}.{key}"] = value
    for knob, setting in entry.knobs().items():
        params[f"{'degree' if knob in _DEGREES else 'layout'}.{knob}"] = setting
    return params


def name_of(entry: Entry) -> str:
    return entry.name() + _NAME_ENDS[entry.result.status]


def metrics_of(entry: Entry) -> dict[str, float | None]:
    """A layout that does not fit has its speed under other names, so that it never tops a sorted table."""
    result = entry.result
    unless_oom = "_if_it_fit" * (result.status == "oom")
    return {
        f"step_time_s{unless_oom}": result.step_time_s,
        f"tokens_per_s{unless_oom}": result.tokens_per_s,
        **prefixed("time_s", result.breakdown_s),
        "trainable_params": result.trainable_params,
        "usage.host_memory_gib": result.host_memory_gib,
        "usage.idle_rack_devices": result.idle_rack_devices,
        "usage.mfu": result.mfu,
        "usage.peak_memory_gib": result.peak_memory_gib,
        **prefixed("usage.memory_gib", result.memory_gib),
        **entry.measured_figures(),
        **prefixed("whole_run", entry.run_figures()),
    }


def tags_of(entry: Entry) -> dict[str, str]:
    result = entry.result
    tags = {"status": result.status, "reason": result.reason, "unlaunchable": result.unlaunchable}
    return {key: value for key, value in tags.items() if value} | {"command": entry.command()}
