"""Collectives as packets in ns-3."""
