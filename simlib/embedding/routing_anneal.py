"""Balanced hypergraph partitioning by annealing: examples are vertices, and rows are hyperedges.

A trainer pays for a row once, so the true cost is flat until the last of the row's users leaves it. The
search therefore starts on a softened cost, in which joining n other users of a row costs s / (s + n), and
hardens s to 0. Each sweep draws every example's trainer afresh from the Boltzmann distribution of that
cost. Equal shares come from an augmented Lagrangian: a price for each trainer, and a rising stiffness.
"""

import numpy as np
from numpy.typing import NDArray

from simlib.embedding.routing_batch import Uses, contiguous, equal_share
from simlib.spec.arrays import Flags, Floats, Ints
from simlib.spec.compiling import compiled, inlined

Singles = NDArray[np.float32]

# Work is counted in sweeps and uses, so that a result does not depend on the machine's speed.
SWEEPS, LEAST_SWEEPS, MOST_WORK = 400, 40, 2e8
SMALL_BATCH, MOST_RUNS = 256, 16
"""A smaller batch is annealed as many times as it fits into this many examples."""
# (first, last) of a run, chosen on Criteo Kaggle rows and power-law traces. Temperatures are in rows.
# Stiffness is in rows too: first for a whole share too many, and last for each example too many.
TEMPERATURE, SOFTNESS, STIFFNESS = (1.3, 0.1), (2.0, 0.0), (8.0, 0.3)
TYPICAL_USES = 20
"""Those figures suit examples that share this many rows with others."""
PRICE_STEP = 0.3
CLOSING_SWEEPS = 12
NOISE = 1 << 14
USERS, JOIN, STAY = range(3)
"""For each trainer and row: its users there, and the softened cost to a newcomer and to one of them."""


def anneal(uses: Uses, missing: Flags, rng: np.random.Generator) -> Ints:
    """Return equal shares that fetch few rows, and no more than slices in order do.

    `missing` is [row, trainer]: whether the trainer would have to fetch the row.
    """
    trainers = missing.shape[1]
    share, best = equal_share(uses.examples, trainers), contiguous(uses.examples, trainers)
    # A row that one example uses costs the same anywhere, unless only some trainers hold it.
    matters = missing.any(axis=1) & ((uses.users() > 1) | ~missing.all(axis=1))
    if trainers == 1 or not matters.any():
        return best
    kept = matters[uses.row]
    starts = np.searchsorted(uses.example[kept], np.arange(uses.examples + 1))
    rows = (np.cumsum(matters) - 1)[uses.row[kept]].astype(np.uint32)
    charge = missing[matters].astype(np.float32)
    sweeps = int(np.clip(MOST_WORK / (len(rows) * max(trainers, 8)), LEAST_SWEEPS, SWEEPS))
    plan = _plan(sweeps, share, len(rows) / uses.examples / TYPICAL_USES)
    noise = rng.gumbel(size=NOISE + trainers).astype(np.float32)

    found = [best]
    for _ in range(np.clip(SMALL_BATCH // uses.examples, 1, MOST_RUNS)):
        now, best = rng.permutation(best), best.copy()
        table = np.zeros((3, trainers, len(charge)), np.float32)
        np.add.at(table[USERS], (now[uses.example[kept]], rows), np.float32(1))
        sizes, prices = np.full(trainers, share), np.zeros(trainers)
        draw = int(rng.integers(2**31))
        _run(starts, rows, charge, plan, noise, draw, table, sizes, prices, now, best)
        found.append(best)
    return min(found, key=lambda one: np.count_nonzero(uses.needed(one, trainers) & missing))


def _plan(sweeps: int, share: int, scale: float) -> Singles:
    """Return [sweep, (temperature, softness, stiffness, cost of a full trainer)]."""
    plan = np.zeros((sweeps + CLOSING_SWEEPS, 4), np.float32)
    plan[:sweeps, 0] = np.linspace(*TEMPERATURE, sweeps)
    plan[:sweeps, 1] = np.linspace(*SOFTNESS, sweeps)
    stiffness = STIFFNESS[0] / share
    plan[:sweeps, 2] = np.geomspace(stiffness, max(stiffness, STIFFNESS[1]), sweeps)
    plan[sweeps:, :3] = plan[sweeps - 1, :3]
    plan[sweeps:, 3] = np.geomspace(0.1, 4, CLOSING_SWEEPS)
    # A crowd's pull on an example grows with the example's rows, and its scatter with their square root.
    plan[:, 0] *= np.sqrt(scale)
    plan[:, 2:] *= scale
    # In the last sweep nothing joins a full trainer, so the shares end equal.
    plan[-1, 3] = np.inf
    plan[:, 1] = np.maximum(plan[:, 1], 1e-6)
    return plan


@inlined
def _reprice(table: Singles, charge: Singles, row: int, trainer: int, soft: float) -> None:
    users, scale = table[USERS, trainer, row], charge[row, trainer] * soft
    table[JOIN, trainer, row] = scale / (soft + users)
    table[STAY, trainer, row] = scale / (soft + max(users - np.float32(1), np.float32(0)))


@inlined
def _total(table: Singles, kind: int, trainer: int, rows: Ints, first: int, last: int) -> float:
    total = 0.0
    for use in range(np.uint64(first), np.uint64(last)):
        total += table[kind, trainer, rows[use]]
    return total


@compiled
def _run(
    starts: Ints,
    rows: Ints,
    charge: Singles,
    plan: Singles,
    noise: Singles,
    draw: int,
    table: Singles,
    sizes: Ints,
    prices: Floats,
    now: Ints,
    best: Ints,
) -> None:
    """Anneal `now`, and leave in `best` the cheapest assignment with equal shares that it passed."""
    trainers, share = len(sizes), sizes[0]
    change, least, excess = 0.0, np.inf, 0
    for sweep in range(len(plan)):
        temperature, soft, stiffness, full = plan[sweep, 0], plan[sweep, 1], plan[sweep, 2], plan[sweep, 3]
        for row in range(len(charge)):
            for trainer in range(trainers):
                _reprice(table, charge, row, trainer, soft)
        for example in range(len(now)):
            was = home = now[example]
            first, last = starts[example], starts[example + 1]
            sizes[was] -= 1
            excess -= sizes[was] >= share
            draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
            at, cheapest = (draw >> 16) % NOISE, np.inf
            for trainer in range(trainers):
                cost = _total(table, STAY if trainer == was else JOIN, trainer, rows, first, last)
                cost += prices[trainer] - temperature * noise[at + trainer]
                cost += stiffness * (sizes[trainer] - share) + (full if sizes[trainer] >= share else 0)
                if cost < cheapest:
                    home, cheapest = trainer, cost
            for use in range(first, last if home != was else first):
                row = rows[use]
                table[USERS, was, row] -= 1
                change -= charge[row, was] * (table[USERS, was, row] == 0)
                change += charge[row, home] * (table[USERS, home, row] == 0)
                table[USERS, home, row] += 1
                _reprice(table, charge, row, was, soft)
                _reprice(table, charge, row, home, soft)
            excess += sizes[home] >= share
            sizes[home] += 1
            now[example] = home
            if excess == 0 and change < least:
                least = change
                for other in range(len(now)):
                    best[other] = now[other]
        for trainer in range(trainers):
            prices[trainer] += PRICE_STEP * stiffness * (sizes[trainer] - share)
