"""The readers of tables, loads, maps, models, flags and examples."""

from benchmarks.readers.case import Case

CASES: list[Case] = []
