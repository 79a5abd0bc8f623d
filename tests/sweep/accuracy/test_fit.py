from math import log

import numpy as np
import pytest

from sweep import load_job
from sweep.accuracy.fit import Observation, Parameter, Problem, constant, fitted
from sweep.accuracy.large_fit import LargeProblem

JOB = load_job("model=llama3_8b", "devices=8")
KEY = "gemm.launch_us"
PRESET_US = constant(JOB.hardware, KEY)
FREE = Parameter("hardware", KEY, spread=1.0)


def measured(*factors):
    """One direct measurement of the constant for each factor by which it exceeds the preset's."""
    return [
        Observation(
            JOB.hardware, JOB.framework, lambda chip, _, by=by: log(constant(chip, KEY) / PRESET_US / by)
        )
        for by in factors
    ]


def test_an_outlier_hardly_moves_the_fit():
    factors = Problem(measured(2, 2, 2, 2, 50), [FREE]).solve()
    assert factors[FREE] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(
    ("truth", "bounds", "expected"),
    [(3, (0, 1.5), 1.5), (0.1, (0.5, 9), 0.5), (3, (2, 9), 3), (3, (1, 9), 3), (1, (2, 9), 2)],
)
def test_a_constant_stays_within_its_bounds(truth, bounds, expected):
    bounded = FREE._replace(bounds=tuple(PRESET_US * bound for bound in bounds))
    factors = Problem(measured(truth, truth), [bounded]).solve()
    assert factors[bounded] == pytest.approx(expected, rel=0.01)


def test_bounds_hold_where_two_factors_multiply_one_constant():
    bounded = FREE._replace(bounds=(0, 1.5 * PRESET_US))
    factors = Problem(measured(3, 3), [bounded, FREE]).solve()
    assert constant(fitted(JOB.hardware, factors), KEY) == pytest.approx(1.5 * PRESET_US, rel=0.01)


def test_held_out_observations_are_forgotten():
    problem = LargeProblem(measured(2, 2, 2, 2, 3, 3), [FREE], start={})
    problem.measure_slopes()
    assert problem.improve()[FREE] == pytest.approx(2, rel=0.03)
    assert problem.without(np.arange(6) < 4)[FREE] == pytest.approx(3, rel=0.01)
    assert problem.without(np.ones(6, bool))[FREE] == 1


def test_an_owner_is_bounded_with_the_shared_factor_and_dropped_if_nothing_identifies_it():
    shared = FREE._replace(bounds=(0, 1.5 * PRESET_US))
    own, unseen = (shared._replace(owners=frozenset([name])) for name in (JOB.hardware.name, "other"))
    problem = LargeProblem(measured(3, 3, 3), [shared, own, unseen], start={})
    problem.measure_slopes()
    factors = problem.improve()
    assert factors[shared] * factors[own] == pytest.approx(1.5, rel=0.01)
    problem.drop_unidentified(least_share=0.2)
    assert problem.parameters == [shared, own]


def test_without_parameters_nothing_moves():
    assert Problem(measured(2), []).solve() == {}
