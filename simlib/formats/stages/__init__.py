"""Profiled layers, and their assignment to pipeline stages."""
