"""Why one layout is faster than another, in plain words, from the parts of their steps."""

from collections.abc import Sequence
from typing import NamedTuple

from sweep.report.names import knob_value
from sweep.report.records import Entry, is_too_close

PARTS = {
    "compute": "computation",
    "tensor_comm": "tensor-parallel traffic",
    "context_comm": "context-parallel traffic",
    "expert_comm": "sending tokens to experts",
    "recompute": "recomputation",
    "zero_comm": "ZeRO traffic",
    "offload": "offloading to the host",
    "host": "waiting for the host",
    "pipeline_comm": "hand-offs between stages",
    "pipeline_bubble": "idle time in the pipeline",
    "gradient_sync": "gradient sync",
    "optimizer": "the optimizer step",
    "step_overhead": "fixed work in each step",
    "embedding_comm": "moving embedding rows",
}
MOST_CAUSES = 3
LEAST_CAUSE = 0.05
"""A part is named if its change is at least this share of the largest change."""
LEAST_MEMORY_GIB = 0.5


class Comparison(NamedTuple):
    rival: Entry
    sentences: list[str]
    differences: list[tuple[str, str, str]]
    """Each swept key or knob that differs, with the winner's value and the rival's."""


def compare(winner: Entry, rival: Entry) -> Comparison:
    """Say what the winner saves and what it pays. Both must have a step time."""
    ours, theirs = winner.result, rival.result
    sentences = [_verdict(winner, rival)]
    saved_s = {part: theirs.breakdown_s.get(part, 0) - spent_s for part, spent_s in ours.breakdown_s.items()}
    least_s = max(LEAST_CAUSE * max(map(abs, saved_s.values())), 1e-6)
    for verb, sign in (("saves", 1), ("pays", -1)):
        causes = sorted(((sign * change_s, part) for part, change_s in saved_s.items()), reverse=True)
        more = " more" * (sign < 0)
        if named := [f"{duration(s)}{more} on {PARTS.get(part, part)}" for s, part in causes if s >= least_s]:
            sentences.append(f"It {verb} {_listed(named[:MOST_CAUSES])}.")
    extra_gib = (ours.peak_memory_gib or 0) - (theirs.peak_memory_gib or 0)
    if abs(extra_gib) >= LEAST_MEMORY_GIB:
        sentences.append(f"It needs {abs(extra_gib):.1f} GiB {'more' if extra_gib > 0 else 'less'} memory.")
    host_gib = (ours.host_memory_gib or 0) - (theirs.host_memory_gib or 0)
    if abs(host_gib) >= LEAST_MEMORY_GIB:
        way = "more" if host_gib > 0 else "less"
        sentences.append(f"It needs {abs(host_gib):,.1f} GiB {way} of a node's host memory.")
    if theirs.status == "oom":
        sentences.append("The other layout is predicted to run out of memory.")
    return Comparison(rival, sentences, _differences(winner, rival))


def duration(time_s: float) -> str:
    """Return a time in the unit that suits it.

    >>> duration(13.7512), duration(0.04321)
    ('13.75 s', '43.2 ms')
    """
    return f"{time_s:,.2f} s" if time_s >= 0.9995 else f"{1e3 * time_s:.3g} ms"


def _verdict(winner: Entry, rival: Entry) -> str:
    ours_s, theirs_s = winner.result.step_time_s or 0, rival.result.step_time_s or 0
    gap = abs(ours_s / theirs_s - 1)
    if gap < 1e-6:
        verdict = "The two take the same time"
    else:
        share = f"{gap:.1%}" if gap >= 0.001 else "under 0.1%"
        way = "shorter" if ours_s < theirs_s else "longer"
        verdict = f"The recommended step is {duration(abs(ours_s - theirs_s))} {way} ({share})"
    if winner.scenario() != rival.scenario():
        ratio = (winner.result.tokens_per_s or 0) / (rival.result.tokens_per_s or 1)
        return (
            f"These are different jobs: the recommended one does {ratio:.2f} times the "
            f"{winner.result.unit} a second. {verdict}."
        )
    faster, slower = (winner, rival) if ours_s <= theirs_s else (rival, winner)
    return verdict + ", which is too close to call" * is_too_close(slower.result, faster.result) + "."


def _differences(winner: Entry, rival: Entry) -> list[tuple[str, str, str]]:
    ours, theirs = winner.scenario() | winner.knobs(), rival.scenario() | rival.knobs()
    keys = [key for key in ours if ours[key] != theirs.get(key)]
    if keys != ["stages"]:  # a long list, which mostly follows from the other knobs
        keys = [key for key in keys if key != "stages"]
    return [(key, _value(key, ours[key]), _value(key, theirs.get(key))) for key in keys]


def _value(key: str, value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    text = str(knob_value(key, value))
    return text.replace("+", " + ") if key == "offload" else text  # a narrow cell breaks at spaces


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
