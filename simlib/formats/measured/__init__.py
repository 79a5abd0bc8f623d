"""Measured runs, kernels and collectives."""
