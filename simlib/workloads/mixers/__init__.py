"""One file for each kind of mixer. ``simlib.spec.mixers`` gives them their names."""
