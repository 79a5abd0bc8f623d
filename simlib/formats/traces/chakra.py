"""A set of Chakra traces, ``PREFIX.<rank>.et``, read as a graph. A fault is named with its file and byte.

Times are whole µs, and an all-gather's ``comm_size`` is one rank's input. A collective runs on the group of
its ``pg_name``, on the dimensions of its ``involved_dim``, or else on all ranks. A broadcast, and any
communication under ``replay-only``, takes its recorded time in the CPU's slot. Under ``roofline-enabled``, a
node with ``num_ops`` and ``tensor_size`` takes its roofline time.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from math import floor, prod
from pathlib import Path
from typing import Any, NamedTuple

from simlib.formats.astra_cluster import read_network
from simlib.formats.traces.chakra_groups import (
    GROUPS_FILE,
    NETWORK_FILE,
    as_tiles,
    read_groups,
)
from simlib.formats.traces.chakra_records import KINDS, CommType, NodeType, attributes_of, read_nodes
from simlib.formats.traces.trace import Target, Trace, TraceFormat
from simlib.graph.members import ranks_with
from simlib.graph.nodes import Call, Compute, Graph, Join, Members, Node, Receive, Send, Work
from simlib.spec.errors import InputError
from simlib.spec.fields import MAX_QUANTITY
from simlib.spec.operations import Collective, Dimensions, Group


@dataclass(frozen=True, eq=False)
class _Action:
    """What a node does, as its file has it. Nodes that do the same share one."""

    type: int
    duration_us: int
    attributes: dict[str, Any]

    def number(self, key: str, default: int | None = None, most: float = MAX_QUANTITY) -> int:
        value = self.attributes.get(key, default)
        if value is None:
            raise InputError(f"has no {key}: add that attribute")
        if type(value) is not int or not 0 <= value <= most:
            raise InputError(f"has {key} {value!r:.40}: give a whole number from 0 to {most:g}")
        return value


class _Record(NamedTuple):
    id: int
    name: str
    waits_for: tuple[int, ...]
    action: _Action


def read_trace(path: Path, target: Target) -> Trace:
    """Return the graph of all ranks, given any one rank's file."""
    reader = _Reader(_rank_files(path, target.devices), target)
    graph = Graph.of_ranks(map(reader.nodes_of, range(reader.devices)))
    graph = graph.repeated(target.passes) if target.passes > 1 else graph
    return Trace(graph, (*reader.paths, *reader.side_files), tuple(reader.notes))


def _rank_files(path: Path, devices: int | None) -> list[Path]:
    named = re.fullmatch(r"(.*)\.\d+(\.et(?:\.gz)?)", path.name, re.IGNORECASE | re.ASCII)
    if not named:
        raise InputError(f"{path}: a Chakra trace's name gives its rank; name each file PREFIX.RANK.et")
    prefix, suffix = named.groups()
    pattern = re.compile(rf"{re.escape(prefix)}\.(\d+){re.escape(suffix)}", re.ASCII)
    found = {int(match[1]): file for file in path.parent.iterdir() if (match := pattern.fullmatch(file.name))}
    for rank in range(max(len(found), devices or 0)):
        if rank not in found:
            missing = path.with_name(f"{prefix}.{rank}{suffix}")
            mend = f"add it, or set devices={len(found)}" if rank == len(found) else "add it"
            raise InputError(f"{missing} is missing, and every rank needs a trace: {mend}")
    if devices is not None and devices < len(found):
        raise InputError(
            f"devices={devices}, but {path} is one of {len(found)} traces: set devices={len(found)}"
        )
    return [found[rank] for rank in range(len(found))]


class _Reader:
    def __init__(self, paths: list[Path], target: Target) -> None:
        self.paths, self.target, self.devices = paths, target, len(paths)
        self.side_files: list[Path] = []
        self.notes = {
            "Chakra: an all-gather's size is one rank's input, and ctrl_deps count as data_deps do.": None
        }
        self._records: dict[bytes, _Record] = {}
        self._actions: dict[tuple[object, ...], _Action] = {}
        self._network_in = cache(read_network)
        self._groups: dict[str, Sequence[int]] | None = None
        self._first_joins: dict[Sequence[int], tuple[int, Counter[Collective]]] = {}

    def nodes_of(self, rank: int) -> list[Node]:
        """Return a rank's nodes by id, which is their priority."""
        path = self.paths[rank]
        records = sorted(read_nodes(path, self._record, self._records), key=lambda pair: pair[1].id)
        if not records:
            raise InputError(
                f"{path}, byte {path.stat().st_size}: the trace ends with no nodes; write it again"
            )

        def fault(place: int, text: object) -> InputError:
            offset, record = records[place]
            return InputError(f"{path}, byte {offset}: node {record.id} ({record.name!r:.60}) {text}")

        places = {record.id: place for place, (_, record) in enumerate(records)}
        nodes, work_of = [], cache(partial(self._work, rank=rank))
        for place, (_, (number, name, waits_for, action)) in enumerate(records):
            if places[number] != place:
                raise fault(places[number], "has the id of an earlier node: give each its own")
            try:
                after, (work, call) = tuple(map(places.__getitem__, waits_for)), work_of(action)
            except KeyError as missing:
                raise fault(
                    place, f"waits for node {missing}, which is not in the file: add or drop it"
                ) from None
            except InputError as error:
                raise fault(place, error) from None
            nodes.append(Node(name, work, after, call))
        if cycle := _cycle(nodes):
            ids = " → ".join(str(records[place][1].id) for place in cycle[:12])
            raise fault(cycle[0], f"waits for itself, in the cycle {ids}: drop one of these dependencies")
        if odd := self._disagreement(rank, nodes):
            raise fault(*odd)
        return nodes

    def _record(self, node: Any) -> _Record:
        key = node.type, node.duration_micros, *(attribute.SerializeToString() for attribute in node.attr)
        if key not in self._actions:
            self._actions[key] = _Action(node.type, node.duration_micros, attributes_of(node))
        return _Record(
            node.id, node.name, tuple(sorted({*node.data_deps, *node.ctrl_deps})), self._actions[key]
        )

    def _work(self, action: _Action, rank: int) -> tuple[Work, Call | None]:
        on_cpu, system = bool(action.attributes.get("is_cpu_op")), self.target.backend.system
        if action.type == NodeType.METADATA:
            return Compute(0, on_cpu=True), None
        if system and system.replay_only:
            return Compute(action.duration_us * 1000, on_cpu or action.type != NodeType.COMP), None
        if action.type == NodeType.COMP:
            return Compute(action.duration_us * 1000 if on_cpu else self._device_ns(action), on_cpu), None
        if action.type in (NodeType.MEM_LOAD, NodeType.MEM_STORE):
            raise InputError("uses remote memory, which is not modelled: make it a compute node")
        if action.type not in (NodeType.COMM_COLL, NodeType.COMM_SEND, NodeType.COMM_RECV):
            raise InputError(f"has the type {action.type}, which is no work: give it a type from 4 to 7")
        if on_cpu:
            raise InputError("communicates, but has is_cpu_op set: make that false")
        if action.type == NodeType.COMM_COLL:
            return self._collective(action, rank)
        sends = action.type == NodeType.COMM_SEND
        own, other = ("comm_src", "comm_dst") if sends else ("comm_dst", "comm_src")
        if action.number(own, rank) != rank:
            raise InputError(f"has {own} {action.number(own)} in the trace of rank {rank}: make them agree")
        offset, size_bytes = action.number(other, most=self.devices - 1) - rank, action.number("comm_size")
        message = (Send if sends else Receive)(offset, size_bytes, action.number("comm_tag", 0))
        return message, Call("SEND" if sends else "RECV", size_bytes)

    def _device_ns(self, action: _Action) -> int:
        """Under ``roofline-enabled``, ASTRA-sim times a kernel by its operations and bytes."""
        system = self.target.backend.system
        if system is None or system.roofline_tflops is None:
            return action.duration_us * 1000
        operations, moved_bytes = action.number("num_ops", 0, 2**63), action.number("tensor_size", 0)
        if not operations:
            raise InputError("has no num_ops, which roofline-enabled needs: add it, or turn that off")
        flop_per_s = system.roofline_tflops * 1e12
        if moved_bytes and system.memory_gb_per_s:
            flop_per_s = min(flop_per_s, system.memory_gb_per_s * 1e9 * operations / moved_bytes)
        return floor(1e9 * operations / flop_per_s)

    def _collective(self, action: _Action, rank: int) -> tuple[Work, Call]:
        kind = CommType(action.number("comm_type", most=max(CommType).value))
        if kind == CommType.BROADCAST:
            self.notes["A BROADCAST takes its recorded duration, as in ASTRA-sim."] = None
            return Compute(action.duration_us * 1000, on_cpu=True), Call(
                kind.name, action.number("comm_size", 0)
            )
        members = self._members_of(action, rank)
        if kind == CommType.BARRIER:
            self.notes["A BARRIER is timed as an all-reduce of one byte."] = None
            return Join(Collective("all_reduce", 1), members), Call(kind.name, 0)
        if kind not in KINDS:
            raise InputError(
                f"is a {kind.name}, which is not modelled: use {', '.join(k.name for k in KINDS)}"
            )
        size_bytes = action.number("comm_size")
        shards = len(ranks_with(members, rank)) if kind == CommType.ALL_GATHER else 1
        return Join(Collective(KINDS[kind], size_bytes * shards), members), Call(kind.name, size_bytes)

    def _members_of(self, action: _Action, rank: int) -> Members:
        name, involved = str(action.attributes.get("pg_name", "")), action.attributes.get("involved_dim")
        if name in ("", "0") and involved is None:
            return Group("world", self.devices)
        return self._spanned(involved, rank) if name in ("", "0") else self._named(name, rank)

    def _named(self, name: str, rank: int) -> Members:
        path = self.target.groups or self.paths[0].with_name(GROUPS_FILE)
        if self._groups is None:
            if not path.is_file():
                raise InputError(
                    f"names group {name:.40}, but there is no {path}: name the file with groups="
                )
            self._groups = read_groups(path, self.devices)
            self.side_files.append(path)
        if rank not in self._groups.get(name, ()):
            raise InputError(f"names group {name:.40}, but {path} has no such group with rank {rank}: add it")
        return as_tiles(self._groups[name], self.devices)

    def _spanned(self, involved: Any, rank: int) -> Members:
        """Count the dimensions of ``backend.network``, or of a file beside the trace, or the hardware's."""
        sizes = simulated = self.target.dimensions(self.devices)
        beside = self.paths[0].with_name(NETWORK_FILE)
        if self.target.backend.network is None and beside.is_file():
            written = tuple(dimension.size for dimension in self._network_in(beside))
            if prod(written) == self.devices:
                sizes = written
                self.notes[f"involved_dim counts the dimensions of {beside}."] = None
                self.side_files += [beside] * (beside not in self.side_files)
        flags = tuple(map(bool, involved)) if isinstance(involved, tuple) else ()
        if len(flags) < len(sizes) or not any(flags[: len(sizes)]):
            raise InputError(
                f"has involved_dim {involved!r:.80}, on a network of {' × '.join(map(str, sizes))}: "
                f"give a flag for each dimension, one of them true, or put its own {NETWORK_FILE} beside it"
            )
        members = Dimensions(sizes, flags[: len(sizes)])
        return members if sizes == simulated else as_tiles(ranks_with(members, rank), self.devices)

    def _disagreement(self, rank: int, nodes: list[Node]) -> tuple[int, str] | None:
        """Find a collective that the first of its group's ranks runs with another kind or size."""
        joins: dict[Members, list[tuple[Collective, int]]] = defaultdict(list)
        for place, node in enumerate(nodes):
            if isinstance(node.work, Join):
                joins[node.work.members].append((node.work.collective, place))
        by_group: dict[Sequence[int], list[tuple[Collective, int]]] = defaultdict(list)
        for members, own in joins.items():
            by_group[ranks_with(members, rank)] += own
        for ranks, own in by_group.items():
            counts = Counter(collective for collective, _ in own)
            first, wanted = self._first_joins.setdefault(ranks, (rank, counts))
            if (extra := counts - wanted) and (lacking := wanted - counts):
                ours, place = next(pair for pair in own if pair[0] in extra)
                mine, theirs = (f"{kind} of {size:.0f} bytes" for kind, size in (ours, next(iter(lacking))))
                return place, f"is a whole {mine}, where rank {first} has {theirs}: the members must agree"
        return None


def _cycle(nodes: list[Node]) -> list[int]:
    if any(node.after and node.after[-1] >= place for place, node in enumerate(nodes)):
        try:
            TopologicalSorter({place: node.after for place, node in enumerate(nodes)}).prepare()
        except CycleError as error:
            return list(error.args[1])
    return []


def _recognises(head: bytes) -> bool:
    """A length, then the key of a message's first field; and control bytes, which text does not have."""
    starts_well = re.match(rb"\0?[\x80-\xff]{0,4}[\x01-\x7f][\x08\x0a\x12\x18]", head)
    return bool(starts_well and re.search(rb"[\0-\x08]", head))


FORMAT = TraceFormat("Chakra traces", _recognises, read_graph=read_trace, keys=("groups",))
