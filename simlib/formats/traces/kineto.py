"""The JSON of PyTorch's profiler (Kineto): one rank's NCCL calls. Times are in microseconds.

A collective appears as up to five events. Only its kernel counts or, where kernels carry no sizes, only its
``nccl:`` annotation.

Steps are the ``ProfilerStep`` events, and the time between NCCL's kernels is computation. An annotation is
taken to span all ranks unless its buffers show fewer, and gets a time only if the kernels match the
annotations in number.
"""

import re
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import ijson

from simlib.formats.files import read_chunks
from simlib.formats.limits import PROFILE_BYTES
from simlib.formats.text import quantity, whole_number
from simlib.formats.traces.nccl_debug import NCCL_CALLS
from simlib.formats.traces.trace import Target, TraceFormat
from simlib.graph.log import CallKind, CommLog, LoggedCall, LoggedGroup
from simlib.graph.recorder import Recorder
from simlib.spec.errors import InputError
from simlib.spec.job import MAX_DEVICES

MAX_DEPTH = 4096
_KINDS: dict[str, CallKind] = {"barrier": "barrier", **NCCL_CALLS}  # the first that a name holds
_KERNEL_OF: dict[CallKind | None, CallKind] = {
    "barrier": "all_reduce",
    **dict.fromkeys(("all_to_all", "gather", "scatter", "recv"), "send"),
}
_ELEMENT_BYTES = {  # c10's names of scalar types, and the C++ names of older traces
    **dict.fromkeys(("byte", "char", "bool", "signed char", "unsigned char", "float8"), 1),
    **dict.fromkeys(("half", "bfloat16", "short", "short int", "uint16"), 2),
    **dict.fromkeys(("float", "int", "uint32"), 4),
    **dict.fromkeys(("double", "long", "long int", "uint64", "complexfloat"), 8),
    "complexdouble": 16,
}
_NAMES = ("nccl", "c10d::", "record_param_comms", "ProfilerStep#")
_DEEP_EP = re.compile(r"\bdeep_ep::(?!layout::)[\w:]{1,80}")
"""A kernel that moves tokens between experts' ranks. Those in ``layout`` only count them."""
_SWITCH_ON = "profile a run on two devices or more, with CUDA activity and record_shapes=True"


class Event(NamedTuple):
    start_us: float
    duration_us: float
    name: str
    category: str
    args: dict[str, Any]
    where: str

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us


class _Made(NamedTuple):
    launch_us: float
    call: LoggedCall
    kernel: Event | None


def read_log(path: Path, target: Target) -> CommLog:
    info, events = read_events(path, _is_traffic)
    on_host = [event for event in events if event.category not in ("kernel", "gpu_user_annotation")]
    kernels = [event for event in events if event.category == "kernel" and not _DEEP_EP.search(event.name)]
    deep_ep = [event for event in events if event.category == "kernel" and _DEEP_EP.search(event.name)]
    world_size = target.world_size or _world_size(info, path)
    if any("Collective name" in kernel.args for kernel in kernels):
        made = _from_kernels(kernels, on_host, world_size)
        notes = ["Each collective is counted once, by its kernel, and its size is the whole buffer."]
    else:
        made = _from_annotations(kernels, on_host, world_size)
        notes = ["The kernels carry no sizes: calls are the nccl: annotations, and each size is the input's."]
    if deep_ep:
        made = _with_deep_ep(path, made, deep_ep)
    if not made:
        raise InputError(f"{path} holds no NCCL call with a size: {_SWITCH_ON}")
    notes.append(
        "The time between kernels is computation. What ran beside a kernel is not replayed."
        if made[0].kernel
        else "Kernels and annotations do not pair up, so there are no logged times and no computation."
    )
    steps = [event for event in on_host if event.name.startswith("ProfilerStep#")]
    return _recorded(path, made, steps).finish(world_size, tuple(notes))


def read_events(
    path: Path, is_wanted: Callable[[dict[str, Any]], bool]
) -> tuple[dict[str, Any], list[Event]]:
    """Return a trace's ``distributedInfo``, and the wanted events that have a duration, by their start.

    The file is streamed, since other events are nearly all of a trace.
    """
    found, infos = ijson.sendable_list(), ijson.sendable_list()
    of_events = ijson.items_coro(found, "traceEvents.item", use_float=True)
    of_info = ijson.items_coro(infos, "distributedInfo", use_float=True)
    events, has_any, depth = [], False, 0
    try:
        for chunk in read_chunks(path, PROFILE_BYTES):
            depth += chunk.count(b"[") + chunk.count(b"{") - chunk.count(b"]") - chunk.count(b"}")
            if depth > MAX_DEPTH:
                raise InputError(f"{path}: the JSON is nested too deeply (past {MAX_DEPTH:,} levels)")
            of_events.send(chunk)
            if not infos:
                of_info.send(chunk)
            timed = (each for each in found if isinstance(each, dict) and each.get("ph") == "X")
            events += [_event(each, path) for each in timed if is_wanted(each)]
            has_any = has_any or bool(found)
            found.clear()
        of_events.close()
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is no whole JSON ({str(error).splitlines()[0]:.80}): export it again"
        ) from None
    finally:
        for each in (of_events, of_info):
            with suppress(ijson.JSONError, ValueError):
                each.close()
    if not has_any:
        raise InputError(f"{path} has no list of traceEvents: give the file of export_chrome_trace")
    info = next((each for each in infos if isinstance(each, dict)), {})
    return info, sorted(events, key=lambda event: event.start_us)


def _is_traffic(event: dict[str, Any]) -> bool:
    name = str(event.get("name"))
    return name.startswith(_NAMES) or ("deep_ep::" in name and bool(_DEEP_EP.search(name)))


def _with_deep_ep(path: Path, made: list[_Made], kernels: Sequence[Event]) -> list[_Made]:
    """Add DeepEP's kernels to the NCCL calls as unknown operations, so that they are no computation."""
    total_ms = sum(kernel.duration_us for kernel in kernels) / 1e3
    cause = f"{path}: DeepEP's {len(kernels)} kernels ({total_ms:.1f} ms) carry no sizes"
    mend = "to predict them, use simulate with framework.deepep=true"
    if not made:
        raise InputError(f"{cause}, and there is no other traffic to replay; {mend}")
    if not made[0].kernel:
        warnings.warn(f"{cause}, and are left out; {mend}", stacklevel=1)
        return made
    warnings.warn(f"{cause}, and keep their logged time on any cluster; {mend}", stacklevel=1)
    starts_us, added = [each.kernel.start_us for each in made if each.kernel], []
    for kernel in kernels:
        # A device lags behind its host, so a kernel was launched no later than the NCCL call after it.
        following = made[(at := bisect_right(starts_us, kernel.start_us)) : at + 1]
        launch_us = min([kernel.start_us, *(each.launch_us for each in following)])
        added.append(_Made(launch_us, LoggedCall(_DEEP_EP.findall(kernel.name)[0], 0, None), kernel))
    return sorted(made + added, key=lambda each: each.kernel.start_us if each.kernel else 0)


def _event(raw: dict[str, Any], path: Path) -> Event:
    name, start_us, args = str(raw.get("name")), raw.get("ts"), raw.get("args")
    where = f"{path}, event {name:.40} at ts {start_us!r:.24}"
    if not isinstance(start_us, int | float) or not abs(start_us) < 2**63:
        raise InputError(f"{where}: give ts as a number of microseconds")
    duration_us, category = quantity(raw.get("dur"), f"{where}: dur"), str(raw.get("cat")).lower()
    if name.startswith(("ncclKernel", "ncclDevKernel")):
        category = "kernel"
    return Event(start_us, duration_us, name, category, args if isinstance(args, dict) else {}, where)


def _world_size(info: dict[str, Any], path: Path) -> int | None:
    if "world_size" not in info:
        return None
    return _ranks(info["world_size"], f"{path}: distributedInfo.world_size")


def _ranks(value: Any, where: str) -> int:
    return whole_number(value, where, 1, MAX_DEVICES)


def _kind(name: str) -> CallKind | None:
    plain = name.lower().replace("_", "")
    return next((kind for word, kind in _KINDS.items() if word in plain), None)


def _element_bytes(dtype: object, where: str) -> int:
    name = str(dtype).lower().removeprefix("c10::").partition("_")[0]
    if name not in _ELEMENT_BYTES:
        raise InputError(
            f"{where}: the type {dtype!s:.40} is unknown; give one of {', '.join(_ELEMENT_BYTES)}"
        )
    return _ELEMENT_BYTES[name]


def _group(size: int, stride: int, world_size: int | None, description: str = "") -> LoggedGroup:
    """A group grows if it is called data-parallel or, with no telling name, if it spans the cluster."""
    if size == world_size:
        return LoggedGroup(size=size)
    is_named = re.search("tensor|model|pipeline|expert|context|embedding|[tpec]p$", description)
    grows = "data" in description or (not is_named and size * stride == (world_size or size * stride))
    return LoggedGroup(f"of {size} ranks, {stride} apart", size, stride, grows, "expert" in description)


def _from_kernels(kernels: Sequence[Event], on_host: Sequence[Event], world_size: int | None) -> list[_Made]:
    """A kernel with no label among labelled ones is an unknown operation."""
    launches_us = {
        str(each.args["External id"]): each.start_us for each in on_host if "External id" in each.args
    }
    made = []
    for kernel in kernels:
        args, where = kernel.args, kernel.where
        op = str(args.get("Collective name", kernel.name.partition("(")[0]))
        if op == "wait":
            continue
        call = LoggedCall(op, 0, None)
        if "Collective name" in args:
            kind, size = _kind(op), _ranks(args.get("Group size", world_size), f"{where}: Group size")
            inputs, outputs = (
                quantity(args.get(key), f"{where}: {key}") for key in ("In msg nelems", "Out msg nelems")
            )
            elements = round(max(inputs * (size if kind == "all_gather" else 1), outputs))
            first, second, *_ = *re.findall(r"\d{1,7}", str(args.get("Process Group Ranks"))[:40]), 0, 0
            description = str(args.get("Process Group Description", "")).lower()
            group = _group(size, max(int(second) - int(first), 1), world_size, description)
            call = LoggedCall(
                op, elements and elements * _element_bytes(args.get("dtype"), where), kind, group
            )
        made.append(_Made(launches_us.get(str(args.get("External id")), kernel.start_us), call, kernel))
    return made


def _from_annotations(
    kernels: Sequence[Event], on_host: Sequence[Event], world_size: int | None
) -> list[_Made]:
    """Kernels are paired with annotations in order, if there are as many of each kind."""
    made, operator = [], None
    for event in on_host:
        if event.name.startswith("c10d::"):
            operator = event
        elif event.name.startswith("nccl:"):
            around = operator if operator and event.start_us <= operator.end_us else None
            made.append(_Made(event.start_us, _annotated(event, around, world_size), None))
    waiting: dict[CallKind | None, list[Event]] = defaultdict(list)
    for kernel in reversed(kernels):
        waiting[_kind(kernel.name)].append(kernel)
    paired = [
        each._replace(kernel=its.pop())
        for each in made
        if (its := waiting[_KERNEL_OF.get(each.call.kind, each.call.kind)])
    ]
    return paired if len(paired) == len(made) == len(kernels) else made


def _annotated(event: Event, operator: Event | None, world_size: int | None) -> LoggedCall:
    """A gather's or scatter's two buffers show its group's size. Other calls span all ranks."""
    op, types = event.name.removeprefix("nccl:"), event.args.get("Input type")
    if "Input Dims" not in event.args or not isinstance(types, list):
        raise InputError(f"{event.where} has no Input Dims and Input type: {_SWITCH_ON}")
    inputs = zip(_elements(event), types, strict=False)
    size_bytes = sum(count * _element_bytes(dtype, event.where) for count, dtype in inputs if dtype)
    kind, group = _kind(op), LoggedGroup()
    if operator and kind in ("all_gather", "reduce_scatter") and "_base" in operator.name:
        shard, whole = sorted([*_elements(operator), 1, 1][:2])
        if 0 < shard < whole and whole % shard == 0:
            group = _group(_ranks(whole // shard, f"{operator.where}: the buffers' ratio"), 1, world_size)
    return LoggedCall(op, size_bytes, kind, group, is_shard=kind in ("all_gather", "gather"))


def _elements(event: Event) -> list[int]:
    shapes, where = event.args.get("Input Dims", []), f"{event.where}: Input Dims"
    if not isinstance(shapes, list) or not all(isinstance(each, list) and len(each) < 17 for each in shapes):
        raise InputError(f"{where} is no list of shapes: export the trace again")
    return [round(quantity(prod(quantity(side, where) for side in shape), where)) for shape in shapes]


def _recorded(path: Path, made: Sequence[_Made], steps: Sequence[Event]) -> Recorder:
    """A call belongs to the step that launched it. Calls before the first step are start-up."""
    starts_us, recorder = [step.start_us for step in steps], Recorder(path)
    in_step = defaultdict(list)
    for each in made:
        in_step[bisect_right(starts_us, each.launch_us)].append(each)
    ends_us = [*starts_us, steps[-1].end_us] if steps else []
    now_us = min([made[0].launch_us, *starts_us[:1]])
    for index in range(len(steps) + 1):
        for _, call, kernel in in_step[index]:
            if kernel is None:
                recorder.add(call)
                continue
            recorder.add(call, kernel.duration_us / 1e6, max(kernel.start_us - now_us, 0) / 1e6)
            now_us = max(now_us, kernel.end_us)
        if steps:
            tail_us = max(ends_us[index] - now_us, 0) if made[0].kernel else 0
            (recorder.end_step if index else recorder.end_startup)(tail_us / 1e6)
            now_us += tail_us
    return recorder


def _recognises(head: bytes) -> bool:
    is_object = head.lstrip().startswith(b"{")
    return is_object and bool(re.search(rb'"(traceEvents|deviceProperties|distributedInfo)"', head))


FORMAT = TraceFormat("PyTorch profiler JSON", _recognises, read_log=read_log)
