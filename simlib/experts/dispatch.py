"""Which copy of an expert each rank of a server sends its tokens to. All ranks send the same mix of tokens.

In vLLM-Ascend 0.23, rank r takes copy r modulo the number of copies. In SGLang 1.0.1 a rank takes the copy on
its own device, or else the first on its node unless all are there, or else one that is dealt to it by lot.
The lots are seeded, so a map always gets the same tables, and they are drawn here as the server draws them.
The draws run on from layer to layer, so a change to one layer changes the later ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from simlib.experts.lots import deal, random_words
from simlib.spec.arrays import Floats, Ints
from simlib.spec.compiling import compiled, inlined

ServerName = Literal["vllm_ascend", "sglang"]
SGLANG_SEED = 42
BY_LOT = -1


@dataclass(frozen=True)
class Server:
    name: ServerName
    nodes: int = 1
    """The nodes that hold the devices, whether or not the placement keeps groups on them."""
    dense_rows: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The rows of dense layers in SGLang's file, by layer number. SGLang draws lots for them too."""

    @property
    def takes_nearest(self) -> bool:
        return self.name == "sglang"


def slot_shares(placement: Ints, devices: int, server: Server) -> Floats:
    """Return the share of its expert's tokens that each slot gets, as [layer, slot]."""
    is_moe = np.ones(len(placement) + len(server.dense_rows), np.bool_)
    rows = np.empty((len(is_moe), placement.shape[1]), np.int64)
    for layer, row in server.dense_rows.items():
        rows[layer], is_moe[layer] = row, False
    rows[is_moe] = placement
    by_expert = np.argsort(rows, axis=1, kind="stable")
    experts = np.take_along_axis(rows, by_expert, axis=1)
    spare = int((experts[:, 1:] == experts[:, :-1]).sum())
    words = random_words(SGLANG_SEED, draws=2 * spare * devices * server.takes_nearest)
    senders, per_node = np.zeros(rows.shape), devices // server.nodes
    _count_senders(experts, by_expert, devices, per_node, server.takes_nearest, words, senders)
    return np.asarray(senders[is_moe] / devices)


@inlined
def choose(holders: Ints, copies: int, per_node: int, takes_nearest: bool, picks: Ints) -> int:
    """Fill in each rank's copy, given the copies' devices in rising order. Return how many go by lot."""
    for rank in range(len(picks)):
        picks[rank] = BY_LOT if takes_nearest else rank % copies
    if not takes_nearest:
        return 0
    if holders[0] // per_node != holders[copies - 1] // per_node:
        for copy in range(copies - 1, -1, -1):
            first = holders[copy] // per_node * per_node
            for rank in range(first, first + per_node):
                picks[rank] = copy
    for copy in range(copies - 1, -1, -1):
        picks[holders[copy]] = copy
    by_lot = 0
    for rank in range(len(picks)):
        by_lot += picks[rank] == BY_LOT
    return by_lot


@compiled
def _count_senders(
    experts: Ints,
    by_expert: Ints,
    devices: int,
    per_node: int,
    takes_nearest: bool,
    words: Ints,
    senders: Floats,
) -> None:
    """Count the ranks that send to each slot.

    Every rank of SGLang deals for all that have no near copy, but only where it has none itself. So each has
    got to its own place in the same stream of random words.
    """
    layers, width = experts.shape
    slots, holders = np.empty(width, np.int64), np.empty(width, np.int64)
    picks, dealt = np.empty(devices, np.int64), np.empty(devices, np.int64)
    places, pool = np.zeros(devices, np.int64), np.empty(width, np.int64)
    for layer in range(layers):
        copies = 0
        for at in range(width):
            slots[copies], holders[copies] = by_expert[layer, at], by_expert[layer, at] * devices // width
            if takes_nearest or copies == 0 or holders[copies] != holders[copies - 1]:
                copies += 1  # vLLM-Ascend knows one copy on a device
            if at + 1 < width and experts[layer, at + 1] == experts[layer, at]:
                continue
            if copies == 1:
                senders[layer, slots[0]], copies = devices, 0
                continue
            by_lot = choose(holders, copies, per_node, takes_nearest, picks)
            turn, start, end = 0, -1, -1
            for rank in range(devices):
                if picks[rank] == BY_LOT:
                    if places[rank] != start:
                        start = places[rank]
                        end = deal(copies, by_lot, words, start, dealt, pool)
                    picks[rank], places[rank] = dealt[turn], end
                    turn += 1
                senders[layer, slots[picks[rank]]] += 1
            copies = 0
