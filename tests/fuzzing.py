"""Damage a sound file in seeded ways, and demand an answer or a clear error from its reader.

FUZZ_ROUNDS=20000 make test PYTEST_ARGS="-k fuzz" is the long run.
"""

import os
import random
import re
import warnings

from simlib import InputError, NothingFitsError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
TOKEN = re.compile(rb"-?\d+(?:\.\d+)?|[A-Za-z_]\w*|\"[^\"\n]*\"|\S")
NUMBER = re.compile(rb"\d+(?:\.\d+)?")
ODD_NUMBERS = b"0 1 2 3 7 -1 0.5 1e-9 4096 65537 16777216 2147483647 999999999999 1e15 1e300".split()
ODD_TOKENS = [
    *b"0 -1 1.5 1,5 1e400 1e-400 -0 nan inf 4294967296 null true".split(),
    *rb"""[] {} [[]] "" "x" x , ; : = - ' " ( $ \ #""".split(),
    *(b"", b"\t", b"\n", b"\r", b"\0", b"\xff", b"9" * 30, b"9" * 5000),
    *(text.encode() for text in ("²", "٣", "é", "\u2028")),
]


def fuzz(path, read, rounds=ROUNDS):
    """Call ``read(path)`` on damaged copies of the file. A failure leaves its copy at ``path``."""
    sound = path.read_bytes()
    read(path)
    for seed in range(rounds):
        rng, content = random.Random(seed), sound
        for _ in range(rng.choice((1, 1, 2, 3))):
            content = rng.choice((_number, _number, _token, _token, _line, _byte, _cut))(content, rng)
        path.write_bytes(content)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                warnings.simplefilter("error", RuntimeWarning)  # numpy's overflows and divisions by zero
                read(path)
        except (InputError, NothingFitsError) as error:
            assert 0 < len(str(error)) < 1000, f"seed {seed}: {str(error)[:1000]}"
        except Exception as error:
            raise AssertionError(f"seed {seed} crashed the reader of {path}") from error
    path.write_bytes(sound)


def _number(content, rng):
    """Keep the syntax sound, so that the damage reaches what uses the values."""
    return _token(content, rng, NUMBER, ODD_NUMBERS)


def _token(content, rng, pattern=TOKEN, odd=ODD_TOKENS):
    if not (tokens := list(pattern.finditer(content))):
        return content
    old = rng.choice(tokens)
    new = rng.choice(odd) if rng.random() < 0.8 else rng.choice(tokens)[0]
    return content[: old.start()] + new + content[old.end() :]


def _line(content, rng):
    """Drop, repeat or move a line."""
    lines = content.split(b"\n")
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(0, len(lines)), line)
    return b"\n".join(lines)


def _byte(content, rng):
    at = rng.randint(0, len(content))
    byte = rng.randrange(rng.choice((10, 256)))
    return content[:at] + bytes([byte]) + content[at + (rng.random() < 0.7) :]


def _cut(content, rng):
    at = rng.randint(0, len(content))
    return content[:at] if rng.random() < 0.7 else content[at:]
