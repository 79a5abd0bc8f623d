"""The graph that Chakra's text converter makes of each type of ASTRA-sim's text workload."""

from collections.abc import Callable, Sequence

from simlib.formats.traces.layer_rows import FORWARD, INPUT_GRAD, KINDS, WEIGHT_GRAD, Row
from simlib.graph.nodes import Call, Compute, Join, Node
from simlib.spec.operations import Collective, Group

_PASS_NAMES = ("FWD", "BWD_IG", "BWD_WG")


class Builder:
    """Adds nodes in the converter's order, which is their priority. Each method adds one pass."""

    def __init__(self, rows: Sequence[Row], last_bottom: int, devices: int, none_reduces: bool) -> None:
        self.rows, self.last_bottom = rows, last_bottom
        self.layers = range(len(self.rows))
        self.everyone, self.none_reduces = Group("world", devices), none_reduces
        self.nodes: list[Node] = []
        self.updated: dict[int, int] = {}
        """The node of the pass before that each layer's forward pass waits for."""
        self.none_lines: set[int] = set()

    def micro(self) -> None:
        for layer in self.layers:
            self._collective(layer, WEIGHT_GRAD, None)

    def data(self) -> None:
        last = None
        for layer in self.layers:
            last = self._compute(layer, FORWARD, last, self.updated.get(layer))
        for layer in reversed(self.layers):
            weights = self._compute(layer, WEIGHT_GRAD, last)
            self.updated[layer] = self._collective(layer, WEIGHT_GRAD, weights)
            if layer:
                last = self._compute(layer, INPUT_GRAD, weights)

    def model(self, syncs: bool = False) -> None:
        last = weights = None
        for layer in self.layers:
            last = self._collective(
                layer, FORWARD, self._compute(layer, FORWARD, last, self.updated.get(layer))
            )
        for layer in reversed(self.layers):
            inputs = self._compute(layer, INPUT_GRAD, last, weights)
            if layer:
                last = self._collective(layer, INPUT_GRAD, inputs)
            weights = self._compute(layer, WEIGHT_GRAD, inputs)
            self.updated[layer] = self._collective(layer, WEIGHT_GRAD, weights) if syncs else weights

    def hybrid(self) -> None:
        self.model(syncs=True)

    def dlrm(self) -> None:
        """Layer 0 is the embedding, whose exchanges run beside the bottom layers."""
        lookups: int | None = None
        last = gradients = None
        for layer in self.layers:
            arrived = lookups if layer == self.last_bottom else None
            last = self._compute(layer, FORWARD, last, self.updated.get(layer), arrived)
            if self._name(layer, FORWARD) == "ALLTOALL":
                exchange = self._collective(layer, FORWARD, last)
                lookups = lookups if layer else exchange
        for layer in reversed(self.layers):
            weights = self.updated[layer] = self._compute(
                layer, WEIGHT_GRAD, last, None if layer else gradients
            )
            if self._name(layer, WEIGHT_GRAD) != "NONE":
                self.updated[layer] = self._collective(layer, WEIGHT_GRAD, weights)
            if layer:
                last = self._compute(layer, INPUT_GRAD, weights)
            if layer == self.last_bottom + 1:
                gradients = self._collective(0, INPUT_GRAD, last)

    def _name(self, layer: int, which: int) -> str:
        return self.rows[layer].parts[which][1]

    def _compute(self, layer: int, which: int, *after: int | None) -> int:
        row = self.rows[layer]
        time_us, _, _ = row.parts[which]
        work = Compute(time_us * 1000)
        return self._add(f"COMP_NODE_{row.name}_{_PASS_NAMES[which]}", work, after, None)

    def _collective(self, layer: int, which: int, after: int | None) -> int:
        """Add a collective, and return what to wait for in order to follow it."""
        row = self.rows[layer]
        name, size_bytes = self._name(layer, which), int(row.size_bytes(which))
        if name == "NONE":
            if not self.none_reduces:
                return -1 if after is None else after
            self.none_lines.add(row.line)
        kind = KINDS.get(name, "all_reduce")
        shards = self.everyone.size if kind == "all_gather" else 1
        work = Join(Collective(kind, size_bytes * shards), self.everyone)
        return self._add(f"COMM_COLL_NODE_{row.name}_{name}", work, (after,), Call(name, size_bytes))

    def _add(self, name: str, work: Compute | Join, after: tuple[int | None, ...], call: Call | None) -> int:
        self.nodes.append(Node(name, work, tuple({place for place in after if place is not None}), call))
        return len(self.nodes) - 1


PASSES: dict[str, Callable[[Builder], None]] = {
    "MICRO": Builder.micro,
    "DATA": Builder.data,
    "MODEL": Builder.model,
    "HYBRID_DATA_MODEL": Builder.hybrid,
    "HYBRID_MODEL_DATA": Builder.hybrid,
    "HYBRID_DLRM": Builder.dlrm,
    "HYBRID_DLRM_ENHANCED": Builder.dlrm,
}
