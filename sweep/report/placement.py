"""An expert placement as JSON, the servers' files, metrics and tables."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from simlib.experts import Slots, contiguous_device_loads, device_loads, duplicates, imbalance, lower_bound
from simlib.formats.experts import ascend_map, sglang
from simlib.formats.experts.expert_map import Violation
from simlib.spec.arrays import Floats, Ints
from simlib.spec.errors import InputError
from sweep.files import write_json, write_text
from sweep.report.terminal import print_table

FORMAT_VERSION = 1
METRICS = (
    *("imbalance", "worst_layer_imbalance", "contiguous_imbalance", "lower_bound"),
    *("global_imbalance", "fresh_imbalance", "duplicates"),
)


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


def file_names(name: str, *, has_maps: bool, has_plot: bool = True) -> list[str]:
    if not re.fullmatch(r"[^/\\\x00-\x1f]{1,100}", name):
        raise InputError(
            f"name={name:.100}: give up to 100 characters and no slash; output_dir= sets the folder"
        )
    maps = [f"{name}.ascend.json", f"{name}.sglang.json"] if has_maps else []
    return [*maps, *([f"{name}.png"] if has_plot else []), "result.json"]


class PlacementReport:
    """Every figure is a mean over the layers and the windows, each window being scored by itself."""

    def __init__(self, answer: Answer, folder: Path, name: str, draws: bool) -> None:
        self.answer, self.is_given = answer, "map" in answer.settings
        names = file_names(name, has_maps=not self.is_given, has_plot=draws and bool(answer.recorded))
        self.files = [folder / each for each in names]
        recorded, slots, placement = answer.recorded, answer.slots, answer.placement
        self.scores: dict[str, Floats] = {}
        self.loads: dict[str, Floats] = {}
        if recorded:
            windows = recorded.windows
            self.loads["contiguous"] = np.stack([contiguous_device_loads(w, slots.devices) for w in windows])
            rivals = {"placed": placement, "global": answer.unconstrained, "fresh": answer.fresh}
            for key, rival in rivals.items():
                if rival is not None:
                    self.loads[key] = np.stack([device_loads(w, rival, slots.devices) for w in windows])
            self.scores = {key: imbalance(loads).mean(axis=0) for key, loads in self.loads.items()}
            self.scores["bound"] = np.mean([lower_bound(w, slots) for w in windows], axis=0)
        means = {key: float(by_layer.mean()) for key, by_layer in self.scores.items()}
        self.record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "imbalance": means.get("placed"),
            "contiguous_imbalance": means.get("contiguous"),
            "lower_bound": means.get("bound"),
            "worst_layer_imbalance": float(self.scores["placed"].max()) if recorded else None,
            "global_imbalance": means.get("global"),
            "fresh_imbalance": means.get("fresh"),
            "duplicates": None if placement is None else duplicates(placement, slots.devices),
            **answer.settings,
            "slots_per_device": slots.per_device(answer.settings["experts"]),
            "violations": [
                {"layer": v.layer, "device": v.device, "fault": v.fault} for v in answer.violations
            ],
            "files": [str(path) for path in self.files],
            "layers": recorded.layers if recorded else None,
            "layer_imbalance": self.scores["placed"].tolist() if recorded else None,
            "placement": None if placement is None else placement.tolist(),
        }

    def _file(self, ending: str) -> Path | None:
        return next((path for path in self.files if path.name.endswith(ending)), None)

    def write(self) -> None:
        recorded, placement = self.answer.recorded, self.answer.placement
        if recorded and placement is not None:
            if path := self._file(".ascend.json"):
                by_device = placement.reshape(len(placement), self.answer.slots.devices, -1)
                write_text(path, ascend_map.map_text(by_device.tolist()))
            if path := self._file(".sglang.json"):
                rows = dict(zip(recorded.layers, placement.tolist(), strict=True))
                write_text(path, sglang.map_text(rows, recorded.model_layers, recorded.experts))
            if path := self._file(".png"):
                from sweep.report.experts import draw_balance  # matplotlib takes a second to import

                # Sorted first, so that the busiest of the mean is the mean of each window's busiest.
                before, after = (np.sort(self.loads[key]).mean(axis=0) for key in ("contiguous", "placed"))
                draw_balance(path, before, after, recorded.layers)
        write_json(self.files[-1], self.record)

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
            print_table("Violations", record["violations"])
        print(*self._remarks(), sep="\n")

    def _remarks(self) -> list[str]:
        record, recorded = self.record, self.answer.recorded
        lines = [self._constraint()]
        if self.is_given and not record["violations"]:
            lines.append("The map has no violations.")
        if recorded and len(recorded.sources) > 1:
            lines.append(
                f"Figures are means over {len(recorded.sources)} windows, and the bound is each one's own."
            )
        if recorded and (dense := recorded.model_layers - len(recorded.layers)):
            lines.append(
                f"Layers without load ({dense} of {recorded.model_layers}) count as dense, "
                "and are in neither the score nor vLLM-Ascend's map."
            )
        elif recorded and not self.is_given:
            lines.append(
                "SGLang counts dense layers too: if the model begins with some, set first_layer "
                "(3 for DeepSeek-V3)."
            )
        redundant = record["redundant"]
        lines.append(f"The server must be given {redundant} redundant experts.")
        if path := self._file(".ascend.json"):
            config = {"eplb_config": {"expert_map_path": str(path), "num_redundant_experts": redundant}}
            lines.append(f"  vLLM-Ascend: --additional-config {shlex.quote(json.dumps(config))}")
        if path := self._file(".sglang.json"):
            words = ["--init-expert-location", str(path), "--ep-num-redundant-experts", str(redundant)]
            lines.append(f"  SGLang: {shlex.join(words)}")
        return lines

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
