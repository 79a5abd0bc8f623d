"""``replay``: a recorded trace on one cluster, or on a grid of them."""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from pathlib import Path

from simlib.formats.traces.registry import format_of
from simlib.formats.traces.trace import Target, Trace
from simlib.graph.chain import call_times_s
from simlib.graph.runner import run_graph
from simlib.network import Backend, backend_for, dimensions_of
from simlib.spec.errors import InputError
from simlib.spec.job import BackendSpec
from sweep.astra_binary import replayed_by_binary
from sweep.commands.multirun import describe_grid, run_points
from sweep.commands.output import given_params, note_whereabouts, publish, write_result
from sweep.commands.run_folder import run_folder
from sweep.config.arguments import Arguments
from sweep.config.grid import points_of
from sweep.config.job_file import sha256_of
from sweep.config.keys.replay_keys import Keys
from sweep.config.layers import load_keys
from sweep.report import replay as reports
from sweep.report.base import Record, print_json
from sweep.report.replay import ReplayReport
from sweep.report.replay_calls import call_rows, findings, phases
from sweep.tracking import open_run
from sweep.tracking.run import files_in


def run(arguments: Arguments) -> None:
    if arguments.multirun:
        _run_grid(arguments)
        return
    keys = load_keys(Keys, arguments)
    folder = cache(partial(run_folder, keys))  # made only once there is something to put in it
    report = _replay(keys, folder)
    publish(report, keys, folder(), report.title, _params(keys, arguments) | report.settings)


def _run_grid(arguments: Arguments) -> None:
    points = [arguments.at(point) for point in points_of(arguments)]
    all_keys = [load_keys(Keys, point) for point in points]
    for keys in all_keys:
        format_of(keys.trace, keys.trace_format)
    all_params = list(map(_params, all_keys, points))
    folder = run_folder(keys, {path for each in all_keys for path in each.inputs()}, is_grid=True)
    title, shared = describe_grid(Keys.primary, arguments, all_params[0], all_params[-1])
    with open_run(keys.tracking, title, shared) as tracked:
        records = run_points(Keys.primary, arguments, folder, _replay_point)
        for number, (record, params) in enumerate(zip(records, all_params, strict=True)):
            params |= {key: record[key] for key in ("devices", "trace_format", "reason") if key in record}
            name, metrics = reports.point_name(record), reports.metrics_of(record)
            tracked.log(name, params, metrics, {"status": record["status"]}, files_in(folder / str(number)))
        if all(record["status"] != "ok" for record in records):
            raise InputError(records[0]["reason"])
        reports.write_grid(records, folder, title, draw=keys.draws)
        tracked.log(files=files_in(folder))
        tracked.link_best("time_s")
    if keys.format == "json":
        for record in records:
            print_json(record)
    else:
        reports.print_grid(records, title)
    note_whereabouts(folder, tracked.link)


def _replay_point(arguments: Arguments, varied: dict[str, str], folder: Path) -> Record:
    """A point that has no answer is a row that says why."""
    keys = load_keys(Keys, arguments)
    try:
        report = _replay(keys, lambda: folder)
    except InputError as error:
        return {"status": "invalid", "reason": str(error), "varied": varied}
    return write_result(report, folder, keys.draws) | {"status": "ok", "varied": varied}


def _params(keys: Keys, arguments: Arguments) -> dict[str, object]:
    named = {"trace": str(keys.trace), "hardware": keys.hardware.name, "backend": keys.backend.name}
    return given_params(arguments) | named


def _replay(keys: Keys, folder: Callable[[], Path]) -> ReplayReport:
    spec, trace_format = keys.backend.load(), format_of(keys.trace, keys.trace_format)
    target = Target(
        devices=keys.devices or (prod(each.size for each in spec.network) if spec.network else None),
        passes=keys.passes,
        groups=keys.groups,
        backend=spec,
        dimensions=partial(dimensions_of, spec, keys.hardware),
        world_size=keys.world_size,
        startup_calls=keys.startup_calls,
        step_calls=keys.step_calls,
        running_totals=keys.running_totals,
    )
    trace = trace_format.read(keys.trace, target)
    backend = None if spec.binary else backend_for(spec, keys.hardware, trace.graph.devices)
    if backend:
        times = run_graph(trace.graph, backend)
    else:
        times = replayed_by_binary(trace, spec, keys.hardware, folder())
    settings = {
        "trace": str(keys.trace),
        "trace_format": trace_format.name,
        "devices": trace.graph.devices,
        "passes": keys.passes,
        "hardware": keys.hardware.name,
        "backend": spec.name,
    }
    sha256 = {str(path): sha256_of(path) for path in (*trace.files, *keys.backend.files)}
    details = _log_details(trace, keys, backend) | {"sha256": sha256}
    return ReplayReport(times, call_rows(times, trace.log, keys.passes), settings, details, trace.log)


def _log_details(trace: Trace, keys: Keys, backend: Backend | None) -> Record:
    """Logged times are judged at the log's own world size, by the analytical model."""
    log, notes = trace.log, list(trace.notes)
    if log is None:
        return {"world_size": None, "phases": {}, "findings": [], "unknown_ops": [], "notes": notes}
    own_cluster = backend_for(BackendSpec(), keys.hardware, log.world_size or trace.graph.devices)
    if unknown := sorted({call.op for call in log.counts() if call.kind is None}):
        notes.append(f"Unknown operations keep their logged time, as CPU time: {', '.join(unknown):.400}.")
    return {
        "world_size": log.world_size,
        "phases": phases(log, call_times_s(log, backend) if backend else {}),
        "findings": findings(log, call_times_s(log, own_cluster), keys.slow_factor) if log.timings else [],
        "unknown_ops": unknown,
        "notes": notes,
    }
