"""Our expert placement beside EPLB, on the load that was placed for and on unseen load.

Usage: python benchmarks/placement.py LOADS_FOLDER [EXPERT_REFERENCE.csv]

The recordings are from SGLang's attachment_ep_statistics.zip, which states no licence. Near-copies among
them form six clusters, each of which is held out in turn.
The folder holds dsv3_*.csv, with a row for each layer. The reference file holds the imbalance of DeepSeek's
own code, against which the eplb policy is checked.
"""

import csv
import sys
from pathlib import Path
from time import process_time

import numpy as np

from simlib.experts import Slots, device_loads, duplicates, imbalance, lower_bound, place

SETTINGS = [
    Slots(32, 0, 4, 8),
    Slots(32, 0),
    Slots(32, 32, 4, 8),
    Slots(32, 32),
    Slots(64, 64, 8, 8),
    Slots(64, 64),
    Slots(144, 32),
    Slots(320, 64),
]
NEAR_COPY_CORRELATION = 0.99


def read(path: Path) -> np.ndarray:
    return np.loadtxt(path, delimiter=",")


def score(loads: np.ndarray, placement: np.ndarray, slots: Slots) -> float:
    return float(np.nanmean(imbalance(device_loads(loads, placement, slots.devices))))


def timed(windows: np.ndarray, slots: Slots, policy: str, quick: bool = False) -> tuple[np.ndarray, float]:
    start_s = process_time()
    return place(windows, slots, policy, quick=quick), process_time() - start_s


def label(slots: Slots) -> str:
    return f"| {slots.devices}, {slots.redundant} | {slots.nodes if slots.nodes > 1 else 'global'} "


def on_placed_load(files: np.ndarray) -> None:
    print("| Devices, redundant | Nodes | EPLB | Quick | Default | Bound | Gap | Worst file's gap |", end="")
    print(" Duplicates: EPLB, ours | CPU ms: EPLB, quick, default |")
    for slots in SETTINGS:
        runs = []
        for loads in files:
            for policy, quick in (("eplb", False), ("default", True), ("default", False)):
                placement, cpu_s = timed(loads[None], slots, policy, quick)
                runs.append((score(loads, placement, slots), duplicates(placement, slots.devices), cpu_s))
        scores, twice, cpu_s = np.reshape(runs, (len(files), 3, 3)).T
        bounds = np.array([lower_bound(loads, slots).mean() for loads in files])
        gaps = scores[2] / bounds - 1
        print(
            label(slots) + "".join(f"| {each.mean():.4f} " for each in (*scores, bounds)),
            f"| {gaps.mean():.3%} | {gaps.max():.3%} | {twice[0].mean():.0f}, {twice[1:].sum():.0f} | ",
            ", ".join(f"{1e3 * each.mean():.0f}" for each in cpu_s) + " |",
            sep="",
        )


def clusters(files: np.ndarray) -> np.ndarray:
    """Number the files, so that near-copies, and their near-copies in turn, share a number."""
    near = np.corrcoef(files.reshape(len(files), -1)) > NEAR_COPY_CORRELATION
    return np.linalg.matrix_power(near, len(files)).argmax(axis=1)


def on_unseen_load(files: np.ndarray) -> None:
    cluster = clusters(files)
    print(
        f"\nEach of {len(set(cluster))} clusters held out in turn, sizes {np.unique_counts(cluster).counts}"
    )
    print(
        "| Devices, redundant | Nodes | EPLB | Default | Excess removed | Files won | CPU ms: EPLB, default |"
    )
    for slots in SETTINGS[:-1]:
        scores, cpu_s = np.empty((2, len(files))), np.empty((2, len(files)))
        for number in set(cluster):
            out = cluster == number
            for row, policy in enumerate(("eplb", "default")):
                placement, cpu_s[row, out] = timed(files[~out], slots, policy)
                scores[row, out] = [score(loads, placement, slots) for loads in files[out]]
        eplb, ours = scores.mean(axis=1)
        print(
            f"{label(slots)}| {eplb:.4f} | {ours:.4f} | {(eplb - ours) / (eplb - 1):.0%} "
            f"| {(scores[1] < scores[0]).sum()} of {len(files)} "
            f"| {1e3 * cpu_s[0].mean():.0f}, {1e3 * cpu_s[1].mean():.0f} |"
        )


def against_deepseek(folder: Path, reference: Path) -> None:
    with reference.open() as file:
        rows = [row for row in csv.DictReader(file) if row["policy"] == "deepseek"]
    errors = []
    for row in rows:
        keys = Slots._fields if row["constraint"] == "hierarchical" else Slots._fields[:2]
        loads, slots = read(folder / row["load_file"]), Slots(*(int(row[key]) for key in keys))
        errors.append(abs(score(loads, place(loads[None], slots, "eplb"), slots) - float(row["imbalance"])))
    equal = sum(error < 1e-6 for error in errors)
    print(
        f"\neplb equals DeepSeek's imbalance on {equal} of {len(rows)} rows; largest error {max(errors):.1e}"
    )


def main() -> None:
    if len(sys.argv) < 2 or not (paths := sorted(Path(sys.argv[1]).glob("dsv3_*.csv"))):
        sys.exit(__doc__)
    files = np.stack([read(path) for path in paths])
    for windows in (files[:1, :1], files[:2, :1]):  # compile every kernel before any is timed
        place(windows, Slots(144, 32))
    on_placed_load(files)
    on_unseen_load(files)
    if len(sys.argv) > 2:
        against_deepseek(Path(sys.argv[1]), Path(sys.argv[2]))


if __name__ == "__main__":
    main()
