"""``size``: the smallest cluster that fits or meets a deadline, or the longest sequence that fits."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from math import inf

from simlib import InputError, Job, NothingFitsError, Result
from simlib.spec.rules import check_job
from sweep.commands.output import job_params, publish
from sweep.commands.run_folder import launch_folder
from sweep.config.arguments import Arguments
from sweep.config.budget import HOURS_PER_DAY, S_PER_HOUR
from sweep.config.keys.search_keys import SearchSettings
from sweep.config.keys.size_keys import Keys
from sweep.config.request import BATCH, Request, load_request
from sweep.report.capacity import CapacityReport
from sweep.report.records import Entry, chosen_entry, entry_of, ranked
from sweep.report.terminal import progress
from sweep.study.batches import with_batch
from sweep.study.capacity import cluster_sizes, has_layout, longest_sequence
from sweep.study.driver import search

SEQ_LEN = "train.seq_len"
NEIGHBOURS = 1
"""The valid sizes that are shown on either side of the answer."""

Advance = Callable[[str, int, int], None]


def run(arguments: Arguments) -> None:
    request = load_request(Keys, arguments)
    check_job(request.job)
    folder = launch_folder([request])
    with progress() as advance:
        chosen, entries = (_longest if request.keys.longest else _smallest)(request, advance)
    own = request.with_keys({key: int(value) for key, value in chosen.varied.items()})
    report = CapacityReport(own, chosen, entries)
    publish(
        report,
        request.keys,
        folder,
        f"size {request.job.model.name}",
        job_params(own) | {"days": request.keys.days},
    )


def _smallest(request: Request[Keys], advance: Advance) -> tuple[Entry, list[Entry]]:
    """Return the answer, and the sizes around it."""
    keys, jobs = request.keys, _jobs(request)
    steps_s = [_longest_step_s(job, keys) for job in jobs]
    sizes = cluster_sizes(jobs, steps_s, keys.most_devices)

    def verdicts(devices: int, below_s: Iterable[float]) -> list[bool | None]:
        sized = (replace(job, devices=devices) for job in jobs)
        return [has_layout(job, keys.search.headroom_gib, s) for job, s in zip(sized, below_s, strict=True)]

    def neighbours(counts: Iterable[int]) -> list[Entry]:
        valid = (count for count in counts if verdicts(count, [0] * len(jobs)) != [None] * len(jobs))
        return [_recommended(request, {"devices": count}) for count in islice(valid, NEIGHBOURS)]

    for number, devices in enumerate(sizes):
        advance(f"{devices:,} devices", number, len(sizes))
        if any(verdicts(devices, steps_s)):
            entry = _recommended(request, {"devices": devices})
            if entry.result.status == "ok" and (entry.run_figures().get("days") or 0) <= (keys.days or inf):
                below, above = (
                    range(devices - sizes.step, 0, -sizes.step),
                    range(devices + sizes.step, 2 * devices + 1, sizes.step),
                )
                return entry, [*neighbours(below), entry, *neighbours(above)]
    if not sizes:
        raise NothingFitsError(
            f"no cluster of up to {sizes.stop - 1:,} devices {keys.goal}: it takes at least {sizes.start:,}"
        )
    raise NothingFitsError(
        f"no cluster of up to {sizes[-1]:,} devices {keys.goal}: "
        f"list a larger {BATCH}, free some knobs, or raise most_devices"
    )


def _longest(request: Request[Keys], advance: Advance) -> tuple[Entry, list[Entry]]:
    """Return the answer, and the lengths around it."""

    def fits(seq_len: int) -> bool:
        advance(f"{seq_len:,} tokens", 0, 1)
        jobs = _jobs(request.with_keys({SEQ_LEN: seq_len}))
        return any(has_layout(job, request.keys.search.headroom_gib) for job in jobs)

    if request.job.model.kind != "transformer":
        raise InputError(f"longest=seq_len needs a transformer, not a {request.job.model.kind} model")
    if (lengths := longest_sequence(fits)) is None:
        reason = _recommended(request, {SEQ_LEN: request.job.train.seq_len}).result.reason
        raise NothingFitsError(f"no sequence fits on {request.job.devices} devices: {reason}")
    entries = [_recommended(request, {SEQ_LEN: seq_len}) for seq_len in (lengths[0] // 2, *lengths)]
    return entries[1], entries


def _jobs(request: Request[Keys]) -> list[Job]:
    return [with_batch(request.job, batch) for batch in request.batches] or [request.job]


def _longest_step_s(job: Job, keys: Keys) -> float:
    """Return the step time at which the run just ends in time, if nothing fails."""
    if not (keys.days and keys.tokens):
        return inf
    return keys.days * HOURS_PER_DAY * S_PER_HOUR * job.sequences * job.train.seq_len / keys.tokens


def _recommended(request: Request[Keys], values: dict[str, int]) -> Entry:
    """Return what a search recommends under some keys, with a list's best batch, or why it has nothing."""
    settings, entries = (
        SearchSettings(sampler="exhaustive", headroom_gib=request.keys.search.headroom_gib),
        [],
    )
    for changed in [values | {BATCH: batch} for batch in request.batches] or [values]:
        own = request.with_keys(changed)
        try:
            if has_layout(own.job, settings.headroom_gib) is False:  # a search would go on to look for mends
                raise NothingFitsError("no layout fits")
            found = search(own.job, settings)
            entry = chosen_entry(own, found.recommended or found.best)
        except (InputError, NothingFitsError) as error:
            failed = Result(status="invalid", reason=str(error), parallelism=own.job.parallelism)
            entry = entry_of(
                own, replace(failed, status="oom") if isinstance(error, NothingFitsError) else failed
            )
        entries.append(replace(entry, varied={key: str(value) for key, value in changed.items()}))
    return ranked(entries)[0]
