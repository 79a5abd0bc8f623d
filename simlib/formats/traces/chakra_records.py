"""The records of a Chakra execution trace: protobuf messages, each after its length as a varint.

The schema is built at run time, since generated code works only with some releases of the protobuf library.
It has the fields of MLCommons' ``et_def.proto`` that we use, and the library skips the others.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from simlib.formats.files import read_bytes
from simlib.formats.limits import TRACE_BYTES
from simlib.graph.nodes import MAX_NODES
from simlib.spec.errors import InputError
from simlib.spec.operations import CollectiveKind

MAX_KNOWN = 2**20
VERSION = "1.0.0"
# An attribute's value is field 3, 5, 7 and so on for these types, and a list of them is the field after.
SCALARS = (
    *("double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64"),
    *("fixed32", "fixed64", "sfixed32", "sfixed64", "bool", "string", "bytes"),
)
# ASTRA-sim of 2025 reads an attribute of any other type as 0.
ATTRIBUTE_TYPES = {
    "is_cpu_op": "bool",
    "comm_type": "int64",
    "comm_size": "int64",
    "comm_src": "int32",
    "comm_dst": "int32",
    "comm_tag": "int32",
    "pg_name": "string",
}
_VARINT = re.compile(rb"[\x80-\xff]{1,9}[\0-\x7f]")
T = TypeVar("T")


class NodeType(IntEnum):
    INVALID = 0
    METADATA = 1
    MEM_LOAD = 2
    MEM_STORE = 3
    COMP = 4
    COMM_SEND = 5
    COMM_RECV = 6
    COMM_COLL = 7


class CommType(IntEnum):
    ALL_REDUCE = 0
    REDUCE = 1
    ALL_GATHER = 2
    GATHER = 3
    SCATTER = 4
    BROADCAST = 5
    ALL_TO_ALL = 6
    REDUCE_SCATTER = 7
    REDUCE_SCATTER_BLOCK = 8
    BARRIER = 9


KINDS: dict[CommType, CollectiveKind] = {
    CommType.ALL_REDUCE: "all_reduce",
    CommType.ALL_GATHER: "all_gather",
    CommType.ALL_TO_ALL: "all_to_all",
    CommType.REDUCE_SCATTER: "reduce_scatter",
}


@cache
def message_types() -> dict[str, Any]:
    """Return the class of each message by its name. Enums are plain integers, as they are on the wire."""
    from google.protobuf import descriptor_pb2, message_factory  # late, as most commands never need it

    file = descriptor_pb2.FileDescriptorProto(name="chakra.proto", syntax="proto3")
    field_type = descriptor_pb2.FieldDescriptorProto

    def add(message: Any, name: str, number: int, kind: str, repeated: bool = False) -> Any:
        field = message.field.add(name=name, number=number)
        field.label = field_type.LABEL_REPEATED if repeated else field_type.LABEL_OPTIONAL
        if kind in SCALARS:
            field.type = getattr(field_type, f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
        return field

    attribute = file.message_type.add(name="Attribute")
    attribute.oneof_decl.add(name="value")
    add(attribute, "name", 1, "string")
    for index, scalar in enumerate(SCALARS):
        add(file.message_type.add(name=f"{scalar}List"), "values", 1, scalar, repeated=True)
        add(attribute, f"{scalar}_val", 3 + 2 * index, scalar).oneof_index = 0
        add(attribute, f"{scalar}_list", 4 + 2 * index, f"{scalar}List").oneof_index = 0

    metadata = file.message_type.add(name="GlobalMetadata")
    add(metadata, "version", 1, "string")

    node = file.message_type.add(name="Node")
    add(node, "id", 1, "uint64")
    add(node, "name", 2, "string")
    add(node, "type", 3, "int32")
    add(node, "ctrl_deps", 4, "uint64", repeated=True)
    add(node, "data_deps", 5, "uint64", repeated=True)
    add(node, "duration_micros", 7, "uint64")
    add(node, "attr", 10, "Attribute", repeated=True)
    return dict(message_factory.GetMessages([file]))


def node_bytes(**fields: Any) -> bytes:
    """Return some fields of a node. Protobuf reads such pieces, end to end, as one message."""
    return bytes(message_types()["Node"](**fields).SerializeToString())


def attribute_bytes(**attributes: Any) -> bytes:
    """Return the piece of a node that holds these attributes."""
    return node_bytes(
        attr=[
            {"name": name, "bool_list": {"values": value}}
            if name == "involved_dim"
            else {"name": name, f"{ATTRIBUTE_TYPES[name]}_val": value}
            for name, value in attributes.items()
        ]
    )


def file_bytes(nodes: Iterable[bytes]) -> bytes:
    """Return a whole trace: the metadata, and then these nodes."""
    metadata = message_types()["GlobalMetadata"](version=VERSION).SerializeToString()
    return b"".join(_varint(len(message)) + message for message in chain([metadata], nodes))


@cache
def _varint(number: int) -> bytes:
    return node_bytes(id=number)[1:] or b"\0"  # the field, less its key


def attributes_of(node: Any) -> dict[str, Any]:
    """Return a node's attributes by name, whatever type each was written with."""
    values = {}
    for attribute in node.attr:
        if field := attribute.WhichOneof("value"):
            value = getattr(attribute, field)
            values[attribute.name] = tuple(value.values) if field.endswith("_list") else value
    return values


def read_nodes(path: Path, convert: Callable[[Any], T], known: dict[bytes, T]) -> Iterator[tuple[int, T]]:
    """Yield each node's byte offset, and what ``convert`` makes of its message.

    Ranks repeat each other's records, so ``known`` keeps those that were met, and they are parsed once.
    A first record with no node type is the metadata. A file that lacks it keeps its first node.
    """
    records = list(islice(_records(path), MAX_NODES + 1))
    if len(records) > MAX_NODES:
        raise InputError(f"{path}: one rank's trace may hold {MAX_NODES:,} records; trace fewer steps")
    for offset, record in records:
        if (converted := known.get(record)) is None:
            node = _parsed("Node", record)
            if offset == 0 and not (node and node.type) and _parsed("GlobalMetadata", record):
                continue
            if node is None:
                raise InputError(f"{path}, byte {offset}: the record is not a Chakra node; write it again")
            converted = convert(node)
            if len(known) < MAX_KNOWN:
                known[record] = converted
        yield offset, converted


def _parsed(name: str, record: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message_types()[name].FromString(record)
    except DecodeError:
        return None


def _cut_short(path: Path, offset: int) -> InputError:
    return InputError(f"{path}, byte {offset}: the record is cut short; write or copy the trace again")


def _records(path: Path) -> Iterator[tuple[int, bytes]]:
    content, offset = read_bytes(path, TRACE_BYTES), 0
    while offset < len(content):
        start, size = offset + 1, content[offset]
        if size > 0x7F:
            length = _VARINT.match(content, offset)
            if not length:
                raise _cut_short(path, offset)
            start, size = length.end(), sum((b & 0x7F) << 7 * i for i, b in enumerate(length[0]))
        if start + size > len(content):
            raise _cut_short(path, offset)
        yield offset, content[start : start + size]
        offset = start + size
