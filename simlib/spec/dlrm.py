"""A recommendation model: embedding tables and two MLPs (DLRM, arXiv 1906.00091)."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le, Len

from simlib.spec.fields import Count, HashOnce, NonNegative, Share
from simlib.spec.plain_model import PlainModel

Widths = Annotated[tuple[Count, ...], Len(1, 64)]


@dataclass(frozen=True, kw_only=True)
class Dlrm(PlainModel):
    """``train.global_batch`` counts examples, each with one lookup in every table."""

    kind: Literal["dlrm"]
    name: str = "custom"
    table_sizes: Annotated[tuple[Count, ...], Len(1, 10_000)]
    dense_features: Count
    bottom_mlp: Widths
    """Each layer's outputs. The last is also the width of an embedding row."""
    top_mlp: Widths
    exponent: Annotated[float, Ge(0), Le(10)]
    """A table's rows are looked up with weight ``1 / rank**exponent``."""
    routing_saved_share: Share
    """Of the rows that several trainers would need, the share that routing the examples avoids."""
    routing_us_per_example: NonNegative

    idle_knobs: ClassVar[tuple[str, ...]] = (
        "split",
        "kp1",
        "kp2",
        "pp",
        "micro_batch",
        "cp_algo",
        "recompute",
    )
    one_pass: ClassVar[bool] = True
    layers: ClassVar[int] = 1
    __hash__ = HashOnce.__hash__
