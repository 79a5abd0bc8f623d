"""An expert placement as JSON, the servers' files, metrics and tables."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from simlib.experts import (
    Server,
    Slots,
    contiguous_device_loads,
    device_loads,
    duplicates,
    imbalance,
    lower_bound,
)
from simlib.formats.experts import ascend_map, ascend_placement, sglang
from simlib.formats.experts.expert_map import Violation
from simlib.spec.arrays import Floats, Ints
from sweep.files import write_files
from sweep.report.base import Report
from sweep.report.terminal import print_table

MOST_VIOLATIONS = 20
METRICS = (
    *("imbalance", "worst_layer_imbalance", "contiguous_imbalance", "lower_bound"),
    *("global_imbalance", "fresh_imbalance", "even_imbalance", "duplicates"),
)
SHARING = {
    None: "Copies share their tokens evenly, as in vLLM-Ascend 0.35. "
    "For 0.23 set server=vllm_ascend, and for SGLang server=sglang.",
    "vllm_ascend": "Each rank sends to one copy, as in vLLM-Ascend 0.23. "
    "0.35 shares evenly: leave out server= for it.",
    "sglang": "Each rank sends to its nearest copy, as in SGLang with --nnodes {nodes} "
    "and an all-to-all backend such as DeepEP.",
}


@dataclass(frozen=True)
class Recorded:
    """The loads of the MoE layers, ``[window, layer, expert]``."""

    windows: Floats
    sources: list[str]
    layers: list[int]
    """Their numbers in the model."""
    model_layers: int
    """The count of all layers, dense ones too."""

    @property
    def experts(self) -> int:
        return int(self.windows.shape[2])


@dataclass(frozen=True)
class Answer:
    settings: dict[str, Any]
    slots: Slots
    recorded: Recorded | None = None
    placement: Ints | None = None
    unconstrained: Ints | None = None
    """Beside a hierarchical placement, the same policy's global one."""
    fresh: Ints | None = None
    """Beside the user's map, the policy's own placement."""
    violations: list[Violation] = field(default_factory=list)
    server: Server | None = None
    """Whose way of choosing among copies the placements are scored by."""


class PlacementReport(Report):
    """Every figure is a mean over the layers and the windows, each window being scored by itself."""

    def __init__(self, answer: Answer, name: str) -> None:
        self.answer, self.name, self.is_given = answer, name, "map" in answer.settings
        self._maps: dict[str, Path] = {}
        recorded, slots, placement = answer.recorded, answer.slots, answer.placement
        self.scores: dict[str, Floats] = {}
        self.loads: dict[str, Floats] = {}
        if recorded:
            windows = recorded.windows
            self.loads["contiguous"] = np.stack([contiguous_device_loads(w, slots.devices) for w in windows])
            rivals = {"placed": placement, "global": answer.unconstrained, "fresh": answer.fresh}
            for key, rival in rivals.items():
                if rival is not None:
                    self.loads[key] = device_loads(windows, rival, slots.devices, answer.server)
            if answer.server and placement is not None:
                self.loads["even"] = device_loads(windows, placement, slots.devices)
            self.scores = {key: imbalance(loads).mean(axis=0) for key, loads in self.loads.items()}
            self.scores["bound"] = np.mean([lower_bound(w, slots, answer.server) for w in windows], axis=0)
        means = {key: float(by_layer.mean()) for key, by_layer in self.scores.items()}
        self.record = {
            "imbalance": means.get("placed"),
            "contiguous_imbalance": means.get("contiguous"),
            "lower_bound": means.get("bound"),
            "worst_layer_imbalance": float(self.scores["placed"].max()) if recorded else None,
            "global_imbalance": means.get("global"),
            "fresh_imbalance": means.get("fresh"),
            "even_imbalance": means.get("even"),
            "duplicates": None if placement is None else duplicates(placement, slots.devices),
            **answer.settings,
            "slots_per_device": slots.per_device(answer.settings["experts"]),
            "violations": [
                {"layer": v.layer, "device": v.device, "fault": v.fault} for v in answer.violations
            ],
            "layers": recorded.layers if recorded else None,
            "layer_imbalance": self.scores["placed"].tolist() if recorded else None,
            "placement": None if placement is None else placement.tolist(),
        }

    def write(self, folder: Path, draws: bool) -> list[Path]:
        recorded, placement = self.answer.recorded, self.answer.placement
        if not recorded or placement is None:
            return []
        if not self.is_given:
            devices = self.answer.slots.devices
            by_device = placement.reshape(len(placement), devices, -1)
            rows = dict(zip(recorded.layers, placement.tolist(), strict=True))
            texts = {
                "ascend": ascend_map.map_text(by_device.tolist()),
                "sglang": sglang.map_text(rows, recorded.model_layers, recorded.experts),
            }
            if not self.record["duplicates"]:
                texts["ascend_placement"] = ascend_placement.map_text(
                    placement.tolist(), devices, recorded.experts
                )
            paths = write_files({f"{self.name}.{form}.json": text for form, text in texts.items()}, folder)
            self._maps = dict(zip(texts, paths, strict=True))
        files = list(self._maps.values())
        if not draws:
            return files
        from sweep.report.experts import draw_balance  # matplotlib takes a second to import

        # Sorted first, so that the busiest of the mean is the mean of each window's busiest.
        before, after = (np.sort(self.loads[key]).mean(axis=0) for key in ("contiguous", "placed"))
        draw_balance(plot := folder / f"{self.name}.png", before, after, recorded.layers)
        return [*files[:2], plot, *files[2:]]  # programs find the first three by position

    def metrics(self) -> dict[str, float | None]:
        return {name: self.record[name] for name in METRICS} | {"violations": len(self.answer.violations)}

    def print(self) -> None:
        record = self.record
        title = "{experts} experts and {redundant} redundant on {devices} devices, {slots_per_device} on each"
        title = title.format_map(record)
        if self.scores:
            own = "your map" if self.is_given else f"placed ({record['policy']})"
            names = {
                "contiguous": "contiguous",
                "placed": own,
                "fresh": f"placed afresh ({record['policy']})",
            }
            names |= {"even": f"{own}, if copies shared evenly"}
            names |= {"bound": "lower bound", "global": "placed with constraint=global"}
            rows = [
                {"": name, "imbalance": f"{score.mean():.4f}", "worst layer": f"{score.max():.4f}"}
                for key, name in names.items()
                if (score := self.scores.get(key)) is not None
            ]
            print_table(f"{title}: busiest device over mean device", rows)
        else:
            print(f"{title}\n")
        if record["violations"]:
            faults = record["violations"]
            cut = f": the first {MOST_VIOLATIONS} of {len(faults):,}" * (len(faults) > MOST_VIOLATIONS)
            print_table(f"Violations{cut}", faults[:MOST_VIOLATIONS])
        print(*self._remarks(), sep="\n")

    def _remarks(self) -> list[str]:
        record, recorded = self.record, self.answer.recorded
        lines = [self._constraint()]
        if recorded and record["redundant"]:
            lines.append(SHARING[record["server"]].format_map(record))
        if self.is_given and not record["violations"]:
            lines.append("The map has no violations.")
        if recorded and len(recorded.sources) > 1:
            lines.append(
                f"Figures are means over {len(recorded.sources)} windows, and the bound is each one's own."
            )
        if recorded and (dense := recorded.model_layers - len(recorded.layers)):
            lines.append(
                f"Layers without load ({dense} of {recorded.model_layers}) count as dense, "
                "and are in neither the score nor vLLM-Ascend's maps."
            )
        elif recorded and not self.is_given:
            lines.append(
                "SGLang counts dense layers too: if the model begins with some, set first_layer "
                "(3 for DeepSeek-V3)."
            )
        redundant = record["redundant"]
        lines.append(f"The server must be given {redundant} redundant experts.")
        return lines + [
            f"  {_loading(form, str(path), redundant)}" for form, path in sorted(self._maps.items())
        ]

    def _constraint(self) -> str:
        record = self.record
        nodes, groups = record["nodes"], record["groups"]
        if record["constraint"] == "global" or nodes == 1:
            why = f", as nodes={nodes} does not divide groups={groups}" if groups % nodes else ""
            return f"Constraint: global{why}. An expert may be on any device."
        text = f"Constraint: hierarchical. Each node holds {groups // nodes} of the {groups} groups whole."
        if record["global_imbalance"]:
            cost = record["imbalance"] / record["global_imbalance"] - 1
            text += f"\nThat saves traffic between nodes, and costs {cost:.1%} on the busiest device."
        return text


def _loading(form: str, path: str, redundant: int) -> str:
    """Name the server that reads a map, with the flags that load it."""
    if form == "sglang":
        words = ["--init-expert-location", path, "--ep-num-redundant-experts", str(redundant)]
        return f"SGLang: {shlex.join(words)}"
    spare = {"num_redundant_experts": redundant}
    if form == "ascend":
        config = {"eplb_config": {"expert_map_path": path, **spare}}
        return f"vLLM-Ascend 0.23: {shlex.join(['--additional-config', json.dumps(config)])}"
    static = {"eplb_config": {"mode": "static", "expert_placement_path": path}}
    words = ["--enable-expert-parallel", "--enable-eplb", "--eplb-config", json.dumps(spare)]
    return f"vLLM-Ascend 0.35: {shlex.join([*words, '--additional-config', json.dumps(static)])}"
