# Shapes in a seeded random order.
sampler: random
