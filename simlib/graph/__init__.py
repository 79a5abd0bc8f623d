"""Recorded work: each rank's operations with their dependencies, and the runner that times them."""
