"""Compare predictions with a table of measured runs, GEMMs, attention kernels or collectives.

Examples:
    shardsweep validate table=examples/validate/runs.csv
    shardsweep validate table=examples/validate/gemms.csv hardware=h100
"""

from dataclasses import dataclass
from pathlib import Path

from sweep.config.keys import RESULT_FILE, PresetKeys


@dataclass(frozen=True, kw_only=True)
class Keys(PresetKeys):
    primary = "validate"
    writes = (RESULT_FILE, "predictions.csv", "accuracy.png")

    table: Path
    """The header tells which kind it is. examples/validate/ has samples."""
