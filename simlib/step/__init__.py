"""From layers to a step: price them, lay them on stages, and add up time and memory."""
