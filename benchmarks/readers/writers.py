"""Ways to make the files that the cases read."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.readers.case import gzipped

Write = Callable[[Path], Path]


def save(path: Path, content: Any) -> Path:
    if path.suffix == ".pt":
        import torch

        torch.save(content(torch), path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def fixed(name: str, content: Any) -> Write:
    return lambda folder: save(folder / name, content)


def repeated(name: str, head: str, body: str, times: int, tail: str = "") -> Write:
    return lambda folder: save(folder / name, head + body * times + tail)


def bomb(name: str, head: str = "", body: str = "\n") -> Write:
    return lambda folder: gzipped(folder / name, head.encode(), body.encode(), 2**32)


def counts(*shape: int) -> Any:
    return np.random.default_rng(0).integers(10**4, 10**5, shape, np.int32)


def csv_rows(rows: Any) -> str:
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


DEEP_JSON, DEEP_YAML = repeated("a.json", "", "[", 10**5), repeated("a.yaml", "a: ", "[", 10**5)
