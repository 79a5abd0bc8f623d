"""The ``shardsweep`` command: pick a subcommand, and turn its failures into an exit status."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module

from simlib.spec import compiling
from simlib.spec.errors import InputError, NothingFitsError, nearest_name
from sweep.commands import COMMANDS
from sweep.passwords import without_passwords
from sweep.report.terminal import discard_output, note, print_error
from sweep.version import VERSION

BAD_INPUT, NOTHING_FITS, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # a search keeps millions of objects, and walking them took a sixth of its time
    atexit.register(gc.freeze)  # nor need they be walked on the way out
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and idle threads spin
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warner()
            _dispatch(list(sys.argv[1:] if argv is None else argv), is_whole_process=argv is None)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has left, as `head` does
        discard_output(sys.stdout)
        return BROKEN_PIPE
    except OSError as error:
        return _fail(f"{error.filename or 'cannot read or write'}: {error.strerror or error}", BAD_INPUT)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except NothingFitsError as error:
        return _fail(str(error), NOTHING_FITS)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    return 0


def _dispatch(words: list[str], is_whole_process: bool) -> None:
    name = words[0] if words else "--help"
    if name in ("-h", "--help"):
        print(_overview())
    elif name == "--version":
        print(VERSION)
    elif name in COMMANDS:
        _run(name, words[1:], is_whole_process)
    else:
        raise InputError(f"unknown command {name}: {nearest_name(name, COMMANDS)}")


def _run(name: str, words: list[str], is_whole_process: bool) -> None:
    """The keys are read first, so that neither the help nor a mistyped key waits for numba or MLflow."""
    from sweep.config.arguments import parse
    from sweep.config.grid import with_experiment_grid

    interface = import_module(f"sweep.config.keys.{name}_keys")
    if "-h" in words or "--help" in words:
        from sweep.config.usage import usage

        print(usage(interface.__doc__ or "", interface.Keys))
        return
    arguments = with_experiment_grid(interface.Keys, parse(interface.Keys, words))
    if (arguments.multirun or arguments.axes) and not interface.Keys.has_grid:
        raise InputError(f"{name} has no grid: leave out -m, and give each key one value")
    if arguments.hydra_words and not arguments.multirun:
        raise InputError(f"{arguments.hydra_words[0]} concerns only a grid: add -m")
    if is_whole_process:
        compiling.on_compile.append(
            cache(lambda: note("Compiling the simulator's loops, which is done only once."))
        )
    import_module(f"sweep.commands.{name}_command").run(replace(arguments, is_whole_process=is_whole_process))


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: shardsweep COMMAND [-m] key=value ...\n\n"
        f"Find the fastest way to lay a training job over a cluster.\n\n{commands}\n\n"
        "Try: shardsweep search model=llama3_70b hardware=h100 devices=128\n"
        "`shardsweep COMMAND --help` gives a command's keys and examples."
    )


def _warner() -> Callable[..., None]:
    """Return a printer that shows each warning once, in one line, however many jobs of a grid raise it."""
    say = cache(note)
    return lambda message, *_: say(f"warning: {message}")


def _fail(message: str, status: int) -> int:
    print_error(f"error: {without_passwords(message)}")
    return status
