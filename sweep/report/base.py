"""What every command's answer can do, unless it is a layout."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sweep.report.terminal import discard_output

Record = dict[str, Any]


class Report(ABC):
    record: Record
    """The JSON object, less its version and the list of files."""

    @abstractmethod
    def write(self, folder: Path, draws: bool) -> list[Path]:
        """Write all the files but result.json, and return them."""

    @abstractmethod
    def metrics(self) -> Mapping[str, float | None]: ...

    @abstractmethod
    def print(self) -> None: ...

    def print_json(self, record: Record) -> None:
        print_json(record)


def print_json(record: Record) -> None:
    try:
        print(json.dumps(record, allow_nan=False), flush=True)
    except BrokenPipeError:
        discard_output(sys.stdout)
