"""Collectives as packets in ns-3."""

from simlib.network.ns3.backend import Ns3Backend

__all__ = ["Ns3Backend"]
