import re
from itertools import product

import pytest

from simlib.spec.slots import Slots, slots_fault


@pytest.mark.parametrize(
    ("experts", "slots", "policy", "message"),
    [
        # The first two are SGLang 8253, which ended in a bare assertion.
        (8, Slots(3, 1, 2, 2), "eplb", "nodes=2 does not divide devices=3: use nodes=1"),
        (4, Slots(2, 1), "eplb", "use redundant=0 or 2, or devices=1 or 5"),
        (256, Slots(144), "default", "use redundant=32, or devices=128 or 256"),
        (256, Slots(144, 32, 18, 8), "default", "nodes=18 does not divide groups=8: use nodes=8"),
        (12, Slots(4, 0, 2, 5), "default", "groups=5 does not divide 12 experts: use groups=4 or 6"),
        (8, Slots(4, 12, 2, 2), "default", "use redundant=8 or fewer"),
        (8, Slots(4, 4), "contiguous", "redundant=4 must be 0"),
        (8, Slots(3), "contiguous", "use devices=2 or 4"),
        (8, Slots(0), "default", "devices=0 must be at least 1"),
    ],
)
def test_a_fault_names_the_nearest_counts_that_work(experts, slots, policy, message):
    assert message in slots_fault(experts, slots, policy)


def test_only_eplb_may_be_forced_into_duplicates():
    assert slots_fault(4, Slots(2, 6), "eplb") is None
    assert "two copies" in slots_fault(4, Slots(2, 6))


def test_every_count_of_devices_or_copies_that_a_fault_offers_is_valid():
    offers = 0
    for policy, devices, redundant, nodes in product(("default", "eplb"), range(1, 14), range(30), (1, 2)):
        slots = Slots(devices * nodes, redundant, nodes, groups=4)
        mend = (slots_fault(12, slots, policy) or "").partition(": use ")[2]
        for key, *counts in re.findall(r"(\w+)=(\d+)(?: or (\d+))?", mend):
            for count in filter(None, counts):
                assert slots_fault(12, slots._replace(**{key: int(count)}), policy) is None
                offers += 1
    assert offers > 1000
