"""A workload in one file: a stack of square linear layers.

A workload has ``MODEL``, ``lower`` and ``totals``, a line in ``WORKLOADS``, and a preset in conf/model/ with
its ``kind`` and ``context_len``. It must not import numba. One that is read from a file also needs a line in
``READERS``, in sweep/config/models.py.
"""

from dataclasses import dataclass
from typing import Literal

from simlib.spec.fields import Count
from simlib.spec.model import Model
from simlib.workloads.layer import ACTIVATION_BYTES, Layer, Lowered, Totals
from simlib.workloads.linear import plain_linear
from simlib.workloads.split import Split


@dataclass(frozen=True, kw_only=True)
class Perceptron(Model):
    kind: Literal["perceptron"]
    name: str = "perceptron"
    layers: Count
    width: Count

    unit = "rows"


MODEL = Perceptron


def lower(model, job, ends_together):
    split = Split.of(job)
    block = (plain_linear(split, split.tokens, model.width, model.width),)
    boundary_bytes = split.tokens * model.width * ACTIVATION_BYTES
    return Lowered((Layer(),), (block,), (0,) * model.layers, (Layer(),), boundary_bytes)


def totals(model, train, framework):
    params = model.layers * model.width**2
    return Totals(params, params, 6 * params * train.seq_len)
