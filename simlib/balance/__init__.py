"""The stage balancer: the layers in each cell, and how each is recomputed, for the least simulated step.

Times are in ms and memory in MB throughout. ``solver.balance`` is the way in.
"""
