"""The readers of expert loads and maps."""

import json
import warnings
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from benchmarks.readers.case import Case
from benchmarks.readers.writers import (
    DEEP_JSON,
    Write,
    bomb,
    counts,
    csv_rows,
    fixed,
    repeated,
    save,
)
from simlib.formats.experts import ascend_map, sglang
from simlib.formats.experts.counts import Hints, RunLayout
from simlib.formats.experts.expert_map import read_map
from simlib.formats.experts.loads import read_windows

LAYERS, EXPERTS = 58, 256
EXPERT_HEADER = ",".join(["layer", *(f"expert_{expert}" for expert in range(EXPERTS))]) + "\n"


def loads(path: Path) -> object:
    with warnings.catch_warnings(action="ignore"):
        return read_windows([path], Hints(axes="step_layer_expert", megatron=RunLayout(ep=32, pp=1)))


def expert_map(path: Path) -> object:
    given = read_map(path, 32)
    return given.violations(given.least_experts())


def steps_table(folder: Path, times: int) -> Path:
    rows = counts(10 * times * LAYERS, EXPERTS).tolist()
    return save(
        folder / "a.csv", EXPERT_HEADER + csv_rows([at % LAYERS, *row] for at, row in enumerate(rows))
    )


def rank_tables(folder: Path, times: int) -> Path:
    text = "layer,expert,count\n" + csv_rows((*cell, 1000) for cell in np.ndindex(LAYERS, EXPERTS))
    for rank in range(8 * times):
        save(folder / f"rank{rank}.csv", text)
    return folder


def far_cells(folder: Path) -> Path:
    for rank in range(1000):
        save(folder / f"rank{rank}.csv", "layer,expert,count\n1023,4095,1\n")
    return folder


def megatron_logs(folder: Path, times: int) -> Path:
    step = "".join(json.dumps({"layer": at, "tpe": counts(16, 8).tolist()}) + "\n" for at in range(LAYERS))
    for rank in range(32):
        save(folder / f"rank{rank}.jsonl", step * 5 * times)
    return folder


def as_last_rank(write: Write) -> Write:
    return lambda folder: write(folder).rename(folder / "rank31.jsonl")


def npy(folder: Path, times: int) -> Path:
    np.save(folder / "a.npy", counts(1000 * times, LAYERS, EXPERTS))
    return folder / "a.npy"


def npy_of_a_false_shape(folder: Path) -> Path:
    with (folder / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**9,) * 3}
        )
    return folder / "a.npy"


def zip_bomb(folder: Path) -> Path:
    with ZipFile(folder / "a.pt", "w", ZIP_DEFLATED) as archive:
        archive.writestr("a/data.pkl", bytes(2**28))
    return folder / "a.pt"


def placed(folder: Path, times: int) -> Path:
    devices = (np.arange(288 * times).reshape(32, -1) % (EXPERTS * times)).tolist()
    return save(folder / "map.json", ascend_map.map_text([devices] * LAYERS))


CASES = [
    Case(
        "loads, a table of steps",
        "10 steps of 58 × 256",
        steps_table,
        loads,
        (bomb("a.csv"), repeated("a.csv", "", "1,", 2**20), fixed("a.csv", "layer,e0,e1\n999999999,1,2\n")),
    ),
    Case("loads, a table from each rank", "8 ranks of 58 × 256", rank_tables, loads, (far_cells,)),
    Case(
        "loads, JSON",
        "50 steps of 58 × 256",
        lambda at, n: save(at / "a.json", {sglang.STAT_KEY: counts(50 * n, LAYERS, EXPERTS).tolist()}),
        loads,
        (
            *(bomb("a.json", "[", "1,"), DEEP_JSON, fixed("a.json", {"0": {"999999999": 1}})),
            repeated("a.json", "[", "[1],", 2**22, "[1]]"),
        ),
    ),
    Case("loads, .npy", "1,000 steps of 58 × 256", npy, loads, (npy_of_a_false_shape,)),
    Case(
        "loads, .pt",
        "1,000 steps of 58 × 256",
        lambda at, n: save(at / "a.pt", lambda torch: torch.from_numpy(counts(1000 * n, LAYERS, EXPERTS))),
        loads,
        (
            zip_bomb,
            fixed("a.pt", lambda torch: torch.ones(1).expand(10**3, 10**3, 10**3)),
            fixed("a.pt", lambda torch: [torch.ones(10**6)] * 10**3),
            fixed("a.pt", lambda _: [[[[1] * 1000] * 1000] * 1000] * 1000),
        ),
    ),
    Case(
        "loads, Megatron's logs",
        "32 ranks, 5 steps of 16 micro-batches",
        megatron_logs,
        loads,
        (
            as_last_rank(bomb("a")),
            as_last_rank(repeated("a", "", "{}\n", 2**24)),
            as_last_rank(fixed("a", {"layer": 10**9, "tpe": [[1]]})),
        ),
    ),
    Case(
        "expert map",
        "58 layers of 288 slots",
        placed,
        expert_map,
        (bomb("a.json"), DEEP_JSON, repeated("a.json", f'{{"{sglang.MAP_KEY}": [[', "0,", 2**23, "0]]}")),
    ),
]
