"""How a model's blocks are shared out among the cells."""

from functools import lru_cache


@lru_cache(maxsize=4096)
def even_counts(layers: int, cells: int) -> tuple[int, ...]:
    """Share the layers evenly. Extra ones go to the middle, since the ends hold the embedding and head.

    >>> even_counts(10, 4)
    (2, 3, 3, 2)
    """
    share, extra = divmod(layers, cells)
    before = (cells - extra) // 2
    return (share,) * before + (share + 1,) * extra + (share,) * (cells - extra - before)
