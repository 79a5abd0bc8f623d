"""One file for each schedule. ``simlib.spec.schedules`` gives them their names."""
