"""Recorded logs, traces and workloads, which ``replay`` reads."""
