# No sampler: tune every shape that could still win.
sampler: exhaustive
