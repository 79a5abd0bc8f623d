"""Shell scripts, which are parsed and followed as far as their own text decides. Nothing is run."""
