"""The stage balancer: it finds the split of a pipeline whose simulated step is shortest.

It chooses the layers in each virtual stage, and how each layer is recomputed.
Times are in ms and memory in MB throughout. ``solver.balance`` is the way in.
"""
