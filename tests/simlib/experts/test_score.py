import numpy as np
import pytest

from simlib.experts import Slots, contiguous_device_loads, device_loads, duplicates, imbalance, lower_bound


def test_copies_share_their_experts_load_evenly():
    loads, placement = np.array([[90.0, 10, 10, 10]]), np.array([[0, 0, 3, 0, 1, 2]])
    assert device_loads(loads, placement, 2).tolist() == [[70, 50]]
    assert duplicates(placement, 2) == 1


def test_imbalance_is_across_devices_not_layers():
    """vLLM pull 36304 showed these loads as perfectly even."""
    assert imbalance(np.array([[100.0, 200], [100, 200]])) == pytest.approx([4 / 3, 4 / 3])


@pytest.mark.filterwarnings("error")
def test_a_layer_without_load_has_no_imbalance_and_no_bound():
    loads = np.array([[0.0, 0], [1, 1]])
    for ratios in (imbalance(loads), lower_bound(loads, Slots(2)), lower_bound(loads, Slots(2, 2))):
        np.testing.assert_allclose(ratios, [np.nan, 1])


@pytest.mark.parametrize(
    ("devices", "expected"), [(2, [3, 12]), (3, [3, 4, 8]), (6, [1, 2, 0, 4, 8, 0]), (1, [15])]
)
def test_contiguous_loads_on_any_number_of_devices(devices, expected):
    assert contiguous_device_loads(np.array([[1.0, 2, 4, 8]] * 2), devices).tolist() == [expected] * 2


def test_slots_that_force_duplicates_have_no_bound():
    assert np.isnan(lower_bound(np.ones((3, 4)), Slots(2, 6))).all()
