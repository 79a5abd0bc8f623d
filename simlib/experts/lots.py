"""Python's ``random.sample`` and ``random.shuffle``, draw for draw, for compiled code.

SGLang deals copies to ranks with them. Following all 320 ranks of a large server takes some hundred million
draws, which is minutes in the interpreter.
"""

from random import Random

import numpy as np

from simlib.spec.arrays import Ints
from simlib.spec.compiling import inlined

WORD_BITS = 32
WORDS_PER_DRAW, SPARE_WORDS = 3, 1000
"""A draw is repeated until it is in range, which takes at most two words on average."""
SMALL_POOL, SMALL_SAMPLE = 21, 5
"""The sizes by which ``random.sample`` chooses between emptying a pool and redrawing repeats."""


def random_words(seed: int, draws: int) -> Ints:
    """Return the first words of ``Random(seed)``, enough for so many draws."""
    stream = Random(seed).randbytes(WORD_BITS // 8 * (WORDS_PER_DRAW * draws + SPARE_WORDS))
    return np.frombuffer(stream, "<u4").astype(np.int64)


@inlined
def _below(count: int, words: Ints, place: int) -> tuple[int, int]:
    """Return a number below the count, and the next place among the words."""
    bits = 1
    while count >> bits:
        bits += 1
    while words[place] >> (WORD_BITS - bits) >= count:
        place += 1
    return words[place] >> (WORD_BITS - bits), place + 1


@inlined
def deal(copies: int, ranks: int, words: Ints, place: int, dealt: Ints, pool: Ints) -> int:
    """Deal whole rounds of the copies and a sample for the rest, shuffle them, and return the next place."""
    rest = ranks % copies
    for rank in range(ranks - rest):
        dealt[rank] = rank % copies
    for copy in range(copies):
        pool[copy] = copy
    table = 1 if rest > SMALL_SAMPLE else 0
    while 0 < table < 3 * rest:
        table *= 4
    for taken in range(rest):
        if copies <= SMALL_POOL + table:
            at, place = _below(copies - taken, words, place)
            dealt[ranks - rest + taken], pool[at] = pool[at], pool[copies - taken - 1]
        else:
            at, place = _below(copies, words, place)
            while pool[at] < 0:
                at, place = _below(copies, words, place)
            dealt[ranks - rest + taken], pool[at] = at, -1
    for rank in range(ranks - 1, 0, -1):
        other, place = _below(rank + 1, words, place)
        dealt[rank], dealt[other] = dealt[other], dealt[rank]
    return place
