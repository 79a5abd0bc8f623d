"""What DeepSpeed's verbose lines and its summary table share: names, sizes and bandwidths.

The verbose lines are read if there are any, and otherwise the last summary, which has no order, steps or
computation. The world size follows from busbw over algbw, or else from the printed config. Steps follow from
the timers of ``wall_clock_breakdown``, or else from the calls' period. Computation is the time between
stamps, less the calls' own. DeepSpeed's source suggests that from 0.18.3 it logs running totals, so if times
never fall, a warning offers ``running_totals=true``.
"""

import re
from collections.abc import Iterator
from math import ceil, floor
from pathlib import Path

from simlib.formats.lines import read_blocks
from simlib.graph.log import CallKind, LoggedCall

HOW_TO_LOG = (
    'put "comms_logger": {"enabled": true, "verbose": true, "prof_all": true} in DeepSpeed\'s config,'
    " and set its logger's level to INFO"
)
KINDS: dict[str, CallKind] = {
    "all_reduce": "all_reduce",
    "all_gather": "all_gather",
    "all_gather_base": "all_gather",
    "all_gather_into_tensor": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "reduce_scatter_base": "reduce_scatter",
    "reduce_scatter_tensor": "reduce_scatter",
    "all_to_all": "all_to_all",
    "all_to_all_single": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "send": "send",
    "isend": "send",
    "recv": "recv",
    "irecv": "recv",
    "barrier": "barrier",
    "log_summary_barrier": "barrier",
}
UNROOTED = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
"""For these, busbw is algbw × (n − 1) / n."""
NUMBER = r"-?\d{1,12}(?:\.\d{1,20})?"
SIZE = r"\d{1,12}(?:\.\d{1,20})? ?[KMGTP]?B"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ROUNDING_GBPS = 0.01


def plain_blocks(path: Path) -> Iterator[str]:
    return map(without_colours, read_blocks(path))


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def call_of(op: str, size: str, whole_buffers: bool = False) -> LoggedCall:
    """Return a printed call. Units are powers of 1024, and what is gathered or scattered is one piece.

    >>> call = call_of("all_gather_base", "1.5 KB")
    >>> call.size_bytes, call.whole_bytes(16)
    (1536, 24576)
    """
    number = size.rstrip("KMGTPB ")
    size_bytes = floor(float(number) * 1024 ** "BKMGTP".index(size[len(number) :].strip()[0]) + 0.5)
    kind = KINDS.get(op.lower())
    is_shard = kind in ("all_gather", "gather", "scatter") and not whole_buffers
    return LoggedCall(op, size_bytes, kind, is_shard=is_shard)


def inferred_world_size(algbw_gbps: float, busbw_gbps: float) -> tuple[int | None, tuple[str, ...]]:
    """Solve busbw = algbw (n − 1) / n. Of the counts that the rounding allows, take the roundest.

    >>> inferred_world_size(332.86, 332.75)[0], inferred_world_size(0.08, 0.07)[0]
    (3072, None)
    """
    drop_gbps = algbw_gbps - busbw_gbps
    if drop_gbps < 4 * _ROUNDING_GBPS:
        return None, ()
    least = max(ceil((algbw_gbps - _ROUNDING_GBPS) / (drop_gbps + _ROUNDING_GBPS)), 1)
    most = floor((algbw_gbps + _ROUNDING_GBPS) / (drop_gbps - _ROUNDING_GBPS))
    if not least <= most < 2**20:
        return None, ()
    size = max(range(least, most + 1), key=lambda count: count & -count)
    doubt = f" (it allows {least} to {most})" * (least < most)
    return size, (f"The world size, {size}, is inferred from busbw over algbw{doubt}; world_size= sets it.",)
