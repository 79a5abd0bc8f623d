"""The problem as a linear program in HiGHS: lower bounds, exact answers to small cases, the least memory.

Placement and memory are exact in it. The end time is at least the length of every path, and only the paths
that were critical in some solution are written down, so its optimum never exceeds the true one.
"""

from typing import Any, NamedTuple

import highspy
import numpy as np

from simlib.balance.paths import critical_path, graph_of
from simlib.balance.problem import PASSES, SAVED, STATIC, Problem
from simlib.spec.arrays import Floats, Ints

# Limits count steps and not seconds, so that a result does not depend on the machine's speed.
LINEAR_ROUNDS, BRANCH_ROUNDS, SIMPLEX_WORK = 200, 3, 2e7
INTEGER_ROUNDS, NODES, INTEGER_WORK = 24, 100, 2e5
MEMORY_NODES = 2000
TOLERANCE = 1e-7


class Solved(NamedTuple):
    bound: float
    """No assignment has a smaller objective."""
    assignment: Ints | None


class Relaxation:
    """Its columns are the layers [group, kind, virtual stage], their costs, the end time and the peak."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._graph = problem, graph_of(problem)
        self._highs = highs = highspy.Highs()  # type: ignore[no-untyped-call]
        options: dict[str, Any] = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0}
        options |= {"mip_allow_restart": False}
        options |= {f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "feasibility_jump")}
        options |= {"presolve": "off", "simplex_dual_edge_weight_strategy": 1, "mip_pscost_minreliable": 0}
        for name, value in options.items():
            highs.setOptionValue(name, value)
        sizes = np.bincount(problem.group_of)
        self._layers = self._columns(
            (problem.offered * sizes[:, None])[..., None].repeat(problem.virtual_stages, 2)
        )
        self._costs = self._columns(np.full((SAVED + 1, problem.virtual_stages), np.inf))
        self._end, self._peak = self._columns(np.array([np.inf, problem.memory_limit_mb]))
        self._finished = self._columns(np.ones((len(sizes) - 1, problem.virtual_stages)))
        self._place(sizes)
        self._limit_memory()
        highs.changeColCost(self._end, 1.0)

    def _columns(self, upper: Floats | Ints) -> Ints:
        first = self._highs.getNumCol()
        self._highs.addVars(upper.size, np.zeros(upper.size), upper.ravel().astype(float))
        return np.arange(first, first + upper.size).reshape(upper.shape)

    def _row(self, low: float, high: float, *terms: tuple[Ints, Floats | float]) -> None:
        """Hold a sum of (columns, their weights) between two values."""
        columns = np.concatenate([np.ravel(some) for some, _ in terms]).astype(np.int32)
        weights = np.concatenate([np.full(np.shape(some), by, float).ravel() for some, by in terms])
        self._highs.addRow(low, high, len(columns), columns, weights)

    def _place(self, sizes: Ints) -> None:
        """Place every layer. A group reaches a virtual stage only if the one before ends there or sooner."""
        problem, layers = self.problem, self._layers
        placed = self._columns(sizes[:, None].repeat(problem.virtual_stages, 1))
        for group, size in enumerate(sizes):
            self._row(size, size, (placed[group, -1], 1))
            for virtual_stage in range(problem.virtual_stages):
                before = placed[group, max(virtual_stage - 1, 0) : virtual_stage]
                self._row(
                    0,
                    0,
                    (placed[group, virtual_stage], -1),
                    (before, 1),
                    (layers[group, :, virtual_stage], 1),
                )
                if group:
                    finished = self._finished[group - 1, virtual_stage]
                    self._row(0, np.inf, (placed[group - 1, virtual_stage], 1), (finished, -sizes[group - 1]))
                    self._row(-np.inf, 0, (placed[group, virtual_stage], 1), (finished, -size))
        for virtual_stage in range(problem.virtual_stages):
            self._row(0 < virtual_stage < problem.virtual_stages - 1, np.inf, (layers[..., virtual_stage], 1))
            for column, total in enumerate(self._costs[:, virtual_stage]):
                fixed = problem.fixed[column, virtual_stage]
                self._row(fixed, fixed, (total, 1), (layers[..., virtual_stage], -problem.costs[..., column]))

    def _limit_memory(self) -> None:
        problem = self.problem
        for stage, in_flight in zip(*problem.pipeline.in_flight, strict=True):
            costs = self._costs[:, problem.pipeline.virtual_stages_by_stage[stage]]
            held = (costs[STATIC], 1), (costs[SAVED], in_flight)
            self._row(-np.inf, -problem.constant_memory_mb, *held, (self._peak, -1))

    def add_paths(self, layers: Ints | Floats) -> float:
        """Write down the critical path of an assignment, which may be fractional, and return its end time."""
        graph, times = self._graph, self.problem.times_ms(self.problem.costs_of(layers))
        ends = self.problem.pipeline.end_times(times)
        path = critical_path(graph, times, ends, int(ends.argmax()))
        links_ms = ends.max() - (path * times[PASSES]).sum()
        self._row(links_ms, np.inf, (self._end, 1), (self._costs[PASSES], -path))
        return float(ends.max())

    def _solution(self) -> Floats:
        return np.array(self._highs.getSolution().col_value)[self._layers]

    def solve_linear(self, rounds: int = LINEAR_ROUNDS, share: float = 1.0) -> tuple[float, Floats | None]:
        """Return a bound on the end time, and the layers that meet it if they may be cut into fractions."""
        highs, bound_ms, layers = self._highs, 0.0, None
        iterations = int(share * SIMPLEX_WORK / highs.getNumRow())
        for _ in range(rounds):
            highs.setOptionValue("simplex_iteration_limit", max(iterations, 0))
            highs.run()
            if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                break
            iterations -= highs.getInfo().simplex_iteration_count + 10
            bound_ms, layers = highs.getObjectiveValue(), self._solution()
            if self.add_paths(layers) <= bound_ms * (1 + TOLERANCE):
                break
        highs.setOptionValue("simplex_iteration_limit", highspy.kHighsIInf)
        return bound_ms, layers

    def split_on_fullest_stage(self) -> float:
        """Return a bound that knows layers are whole: no stage holds over its share, or some one does."""
        problem, highs = self.problem, self._highs
        sites = np.unique(np.sort(problem.pipeline.virtual_stages_by_stage), axis=0)
        fair, totals = -(-len(problem.group_of) // len(sites)), self._columns(np.full(len(sites), np.inf))
        for total, virtual_stages in zip(totals, sites, strict=True):
            self._row(0, 0, (total, -1), (self._layers[..., virtual_stages], 1))
        bounds_ms = []
        for columns, low, high in [
            (totals, 0, fair),
            *((total, fair + 1, np.inf) for total in totals[:, None]),
        ]:
            for column in columns:
                highs.changeColBounds(column, low, high)
            bound_ms, _ = self.solve_linear(BRANCH_ROUNDS, 1 / len(totals))
            if highs.getModelStatus() != highspy.HighsModelStatus.kInfeasible:
                bounds_ms.append(bound_ms)
            for column in columns:
                highs.changeColBounds(column, 0, np.inf)
        return min(bounds_ms, default=0.0)

    def _solve_whole(self, nodes: int) -> Solved:
        highs = self._highs
        whole = np.concatenate([self._layers.ravel(), self._finished.ravel()]).astype(np.int32)
        highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
        highs.setOptionValue("mip_max_nodes", nodes)
        highs.run()
        info = highs.getInfo()
        is_found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        return Solved(info.mip_dual_bound, np.rint(self._solution()).astype(np.int64) if is_found else None)

    def close_gap(self, best: Ints) -> Solved:
        """Solve in whole layers, adding each solution's path, until the bound meets the best assignment."""
        highs, best_ms, bound_ms, work = self._highs, self.add_paths(best), 0.0, INTEGER_WORK
        for _ in range(INTEGER_ROUNDS):
            highs.changeColBounds(self._end, 0.0, best_ms * (1 + 10 * TOLERANCE))
            proved_ms, found = self._solve_whole(NODES)
            bound_ms = max(bound_ms, proved_ms) if np.isfinite(proved_ms) else bound_ms
            if found is None:
                break
            end_ms = self.add_paths(found)
            if end_ms < best_ms and self.problem.fits(found):
                best, best_ms = found, end_ms
            work -= highs.getInfo().simplex_iteration_count * highs.getNumRow()
            if bound_ms >= best_ms * (1 - TOLERANCE) or work <= 0:
                break
        return Solved(bound_ms, best)

    def least_memory(self) -> Solved:
        """Return the assignment with the lowest peak that was found, and a bound on that peak in MB."""
        problem, highs = self.problem, self._highs
        highs.changeColCost(self._end, 0.0)
        highs.changeColCost(self._peak, 1.0)
        highs.changeColBounds(self._peak, 0.0, np.inf)
        for column in self._layers[np.arange(problem.offered.shape[1]) != problem.leanest[:, None]].ravel():
            highs.changeColBounds(column, 0.0, 0.0)
        return self._solve_whole(MEMORY_NODES)
