"""Balanced hypergraph partitioning by annealing: examples are vertices, and rows are hyperedges.

A trainer pays for a row once, so the true cost is flat until the last of the row's users leaves it. The
search therefore starts on a softened cost, in which joining n other users of a row costs s / (s + n), and
hardens s to 0. Each sweep draws every example's trainer afresh from the Boltzmann distribution of that
cost. Equal shares come from an augmented Lagrangian: a price for each trainer, and a rising stiffness.
"""

import numpy as np
from numpy.typing import NDArray

from simlib.embedding.routing_batch import Flags, Uses, contiguous, equal_share
from simlib.spec.arrays import Ints, compiled

Singles = NDArray[np.float32]

# Work is counted in sweeps and uses, so that a result does not depend on the machine's speed.
SWEEPS, LEAST_SWEEPS, MOST_WORK = 400, 40, 4e8
SMALL_BATCH, MOST_RUNS = 512, 16
"""A batch of under half this many examples is annealed several times."""
# (first, last) of a run. Temperatures are in rows, and stiffness in rows for each example too many.
TEMPERATURE, SOFTNESS, STIFFNESS = (0.5, 0.08), (1.0, 0.0), (4.0, 0.3)
PRICE_STEP = 0.3
CLOSING_SWEEPS = 12
NOISE = 1 << 14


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
    plan = _plan(sweeps, share)
    noise = rng.gumbel(size=NOISE + trainers).astype(np.float32)

    found = [best]
    for _ in range(np.clip(SMALL_BATCH // uses.examples, 1, MOST_RUNS)):
        now, best = rng.permutation(best), best.copy()
        users = np.zeros(charge.shape, np.float32)
        np.add.at(users, (rows, now[uses.example[kept]]), np.float32(1))
        sizes, order = np.full(trainers, share), rng.permutation(uses.examples)
        prices, costs = np.zeros((2, trainers), np.float32)
        draw = int(rng.integers(2**31))
        _run(starts, rows, charge, plan, noise, draw, order, users, sizes, prices, costs, now, best)
        found.append(best)
    return min(found, key=lambda one: np.count_nonzero(uses.needed(one, trainers) & missing))


def _plan(sweeps: int, share: int) -> Singles:
    """Return [sweep, (temperature, softness, stiffness, cost of a full trainer)]."""
    plan = np.zeros((sweeps + CLOSING_SWEEPS, 4), np.float32)
    plan[:sweeps, 0] = np.linspace(*TEMPERATURE, sweeps)
    plan[:sweeps, 1] = np.linspace(*SOFTNESS, sweeps)
    plan[:sweeps, 2] = np.geomspace(STIFFNESS[0] / share, max(STIFFNESS[1], STIFFNESS[0] / share), sweeps)
    plan[sweeps:, :3] = plan[sweeps - 1, :3]
    plan[sweeps:, 3] = np.geomspace(0.1, 4, CLOSING_SWEEPS)
    # In the last sweep nothing joins a full trainer, so the shares end equal.
    plan[-1, 3] = np.inf
    plan[:, 1] = np.maximum(plan[:, 1], 1e-6)
    return plan


@compiled
def _run(
    starts: Ints,
    rows: Ints,
    charge: Singles,
    plan: Singles,
    noise: Singles,
    draw: int,
    order: Ints,
    users: Singles,
    sizes: Ints,
    prices: Singles,
    costs: Singles,
    now: Ints,
    best: Ints,
) -> None:
    """Anneal `now`, and leave in `best` the cheapest assignment with equal shares that it passed."""
    trainers, share = len(sizes), sizes[0]
    change, least, excess = 0.0, np.inf, 0
    for sweep in range(len(plan)):
        temperature, soft, stiffness, full = plan[sweep, 0], plan[sweep, 1], plan[sweep, 2], plan[sweep, 3]
        for example in order:
            home = now[example]
            sizes[home] -= 1
            excess -= sizes[home] >= share
            draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
            at = (draw >> 16) % NOISE
            for trainer in range(trainers):
                crowding = stiffness * (sizes[trainer] - share) + (full if sizes[trainer] >= share else 0)
                costs[trainer] = prices[trainer] + crowding - temperature * noise[at + trainer]
            for use in range(starts[example], starts[example + 1]):
                row = rows[use]
                users[row, home] -= 1
                if users[row, home] == 0:
                    change -= charge[row, home]
                for trainer in range(trainers):
                    costs[trainer] += charge[row, trainer] * soft / (soft + users[row, trainer])
            for trainer in range(trainers):
                if costs[trainer] < costs[home]:
                    home = trainer
            for use in range(starts[example], starts[example + 1]):
                row = rows[use]
                if users[row, home] == 0:
                    change += charge[row, home]
                users[row, home] += 1
            excess += sizes[home] >= share
            sizes[home] += 1
            now[example] = home
            if excess == 0 and change < least:
                least = change
                for other in range(len(now)):
                    best[other] = now[other]
        for trainer in range(trainers):
            prices[trainer] += PRICE_STEP * stiffness * (sizes[trainer] - share)
