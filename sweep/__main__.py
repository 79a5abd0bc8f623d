"""``python -m sweep`` is the ``shardsweep`` command."""

from sweep.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
