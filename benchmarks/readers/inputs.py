"""The readers of tables, models, stages, flags and examples."""

import json
from collections import deque
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.balance import load_cases, problem_of
from benchmarks.readers import experts
from benchmarks.readers.case import Case
from benchmarks.readers.writers import (
    DEEP_JSON,
    DEEP_YAML,
    bomb,
    counts,
    csv_rows,
    fixed,
    repeated,
    save,
)
from simlib.formats.embedding.examples import ExampleReader, read_table_sizes
from simlib.formats.launch.megatron.reader import READER
from simlib.formats.limits import LOG_BYTES
from simlib.formats.measured.nccl import read_log
from simlib.formats.models import deepflow, hugging_face
from simlib.formats.stages import assignment, mindformers, sapp
from simlib.formats.text import read_text

EXAMPLES = Path(__file__).parents[2] / "examples"
FLAGS = "--num-layers 16 --hidden-size 512 --num-attention-heads 8 --bf16 "
LOGGED = "num_layers .... 16\nhidden_size .... 512\nnum_attention_heads .... 8\nbf16 .... True\n"
BODY = {"type": "BODY", "nb_layer": 4, "time": 10, "memory_parameter": 5, "memory_activation": 9}
NCCL_HEADER = "# size count type redop root time algbw busbw #wrong\n"
NCCL_ROW = "4096 1024 float sum -1 31.5 0.13 0.20 0\n"
NCCL_DEBUG = "host0:11:12 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM\n"


def cycled(name: str, rows: int) -> Callable[[Path, int], Path]:
    """Return the writer of a table of measurements that repeats a shipped example's rows."""

    def write(folder: Path, times: int) -> Path:
        header, *body = (EXAMPLES / name).read_text().splitlines(keepends=True)
        return save(folder / "t.csv", header + "".join(islice(cycle(body), rows * times)))

    return write


def measurements(path: Path) -> object:
    from sweep.accuracy.base_jobs import Presets
    from sweep.accuracy.measurements import read_measurements

    return read_measurements(path, Presets())


def flags(path: Path) -> object:
    return READER.read(path, read_text(path, LOG_BYTES))


def stages(form: Any) -> Callable[[Path], object]:
    return lambda path: form.read_assignment(path, problem_of(load_cases()["bal06"]))


def criteo(folder: Path, times: int) -> Path:
    lines = ["\t".join(["1", *["5"] * 13, *(f"a{n:07x}" for n in row)]) + "\n" for row in counts(1000, 26)]
    return save(folder / "day_0", "".join(lines) * 20 * times)


def padded(name: str, sample: Any, keys: int) -> Callable[[Path, int], Path]:
    """Return the writer of a config that also has so many keys which are not read."""

    def write(folder: Path, times: int) -> Path:
        text = sample.read_text() if isinstance(sample, Path) else json.dumps(sample)
        others = {f"key_{at}": at for at in range(keys * times)}
        if name.endswith(".json"):
            return save(folder / name, json.loads(text) | others)
        return save(folder / name, text + "".join(f"{key}: {value}\n" for key, value in others.items()))

    return write


ALIASES = fixed(
    "a.yaml", "k0: &k0 [1]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(60))
)
SPELLINGS = fixed("t.csv", "hardware,m,n,k\n" + csv_rows(("a100" + "!" * n, 1, 1, 1) for n in range(1000)))
CASES = [
    *experts.CASES,
    Case(
        "measured runs",
        "1,000 rows",
        cycled("validate/runs.csv", 1000),
        measurements,
        (bomb("t.csv"), repeated("t.csv", "", "\n", 2**25 - 1), SPELLINGS),
    ),
    Case(
        "measured kernels",
        "9,000 rows",
        cycled("validate/gemms.csv", 9000),
        measurements,
        (repeated("t.csv", "m,n,k\n", "1,1,1\n", 2**20), repeated("t.csv", "m,n,k\n", ",", 2**24)),
    ),
    Case(
        "nccl-tests log",
        "5 tests of 30 sizes, and 10,000 debug lines",
        lambda at, n: save(at / "a.log", (NCCL_DEBUG * 2000 + NCCL_HEADER + NCCL_ROW * 30) * 5 * n),
        read_log,
        (bomb("a.log"), repeated("a.log", "", "1\n", 2**24), repeated("a.log", "", NCCL_HEADER, 10**5)),
    ),
    Case(
        "Hugging Face config",
        "100 keys",
        padded("a.json", EXAMPLES / "models/config.json", 100),
        lambda path: hugging_face.read_config(path, "model"),
        (bomb("a.json"), DEEP_JSON, fixed("a.json", {"model_type": "llama", "num_hidden_layers": 10**9})),
    ),
    Case(
        "GEMM list",
        "1,000 GEMMs",
        lambda at, n: save(at / "a.txt", "4096 1024 8192\n" * 1000 * n),
        lambda path: deepflow.read_gemms(path, None),
        (bomb("a.txt"), repeated("a.txt", "", "1 1 1\n", 10**5)),
    ),
    Case(
        "DeepFlow hardware",
        "200 keys",
        padded("a.yaml", EXAMPLES / "gemms/chip.yaml", 200),
        deepflow.read_hardware,
        (bomb("a.yaml"), DEEP_YAML, ALIASES, repeated("a.yaml", "sw_param: {precision: ", "1", 10**5, "x}")),
    ),
    Case(
        "SAPP-PPB layers",
        "12 entries",
        lambda at, n: save(
            at / "a.json", {"layers_description": [BODY | {"name": f"b{b}"} for b in range(12 * n)]}
        ),
        sapp.read_layers,
        (bomb("a.json"), DEEP_JSON, repeated("a.json", '{"layers_description": [', "{},", 10**5, "{}]}")),
    ),
    Case(
        "SAPP-PPB config",
        "20 keys",
        padded("a.yaml", EXAMPLES / "balance/pipeline.yaml", 20),
        sapp.read_config,
        (bomb("a.yaml"), DEEP_YAML, ALIASES),
    ),
    Case(
        "MindFormers YAML",
        "200 keys",
        lambda at, n: save(at / "a.yaml", "offset: 0\n" + "".join(f"k{k}: 1\n" for k in range(200 * n))),
        stages(mindformers),
        (bomb("a.yaml"), ALIASES, fixed("a.yaml", "offset: 1000000000\n")),
    ),
    Case(
        "assignment",
        "a result of 100 keys",
        padded("a.json", {"assignment": {"decoder": {"none": [[8, 8, 8, 8]]}}}, 100),
        stages(assignment),
        (bomb("a.json"), DEEP_JSON),
    ),
    Case(
        "Megatron log",
        "700 arguments, after 20,000 other lines",
        lambda at, n: save(at / "a.log", (NCCL_DEBUG * 20_000 + "lr .... 0.1\n" * 700) * n + LOGGED),
        flags,
        (bomb("a.log", LOGGED), repeated("a.log", LOGGED, "\n", 2**25)),
    ),
    Case(
        "launch script",
        "200 flags in variables",
        lambda at, n: save(
            at / "a.sh",
            "".join(f'V{v}="--flag-{v} 1"\n' for v in range(200 * n))
            + f"python a.py {FLAGS}"
            + " ".join(f"$V{v}" for v in range(200 * n)),
        ),
        flags,
        (
            repeated("a.sh", "A=x\n", "A=$A$A\n", 99),
            repeated("a.sh", "A=(", "x ", 2**19 - 9),
            repeated("a.sh", "", "$(", 2**19),
            fixed("a.sh", f"{FLAGS} --pipeline-model-parallel-layout '(t|)*999999999'"),
            repeated("a.sh", f"{FLAGS} --num-experts 8 --moe-layer-freq ", f"[{'1,' * 4999}1]*9999+ ", 99),
        ),
    ),
    Case(
        "examples",
        "20,000 lines of raw Criteo",
        criteo,
        lambda path: deque(ExampleReader(path, 2048), maxlen=0),
        (
            bomb("a.gz"),
            bomb("a.gz", "C1\n", "1"),
            repeated("a", "C1", ",", 10**6),
            repeated("a", '{"sparse":', "[", 10**5),
        ),
    ),
    Case(
        "table sizes",
        "26 tables",
        lambda at, n: save(at / "a.txt", "1460\n" * 26 * n),
        read_table_sizes,
        (bomb("a.txt"), repeated("a.txt", "", "1\n", 2**19)),
    ),
]
