"""The readers of logs, traces and workloads."""

from benchmarks.readers.case import Case

CASES: list[Case] = []
