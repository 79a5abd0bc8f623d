"""Predictions beside measurements: scoring them, and fitting constants to them."""
