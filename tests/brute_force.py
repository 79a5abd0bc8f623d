"""Every layout of a small job, listed without the search's help, and the search held against them."""

from dataclasses import replace
from itertools import product

import pytest

import simlib
import sweep
from simlib import NothingFitsError
from simlib.spec.context_parallel import ulysses_degree
from simlib.spec.counts import divisors
from simlib.spec.launch import OBSTACLES
from simlib.spec.rules import RULES
from simlib.spec.schedules import SCHEDULES
from simlib.spec.switches import chosen_switches
from tests.jobs import changed

EXHAUSTIVE = sweep.SearchSettings(sampler="exhaustive", headroom_gib=0)
SMALL = {"devices": 4, "batch": 8, "model__layers": 6, "hardware__devices_per_node": 2}


def settings_of(knobs):
    return [dict(zip(knobs, values, strict=True)) for values in product(*knobs.values())]


def brute_force(base, **techniques):
    """Simulate every launchable layout that the job allows. ``techniques`` has further knobs' values."""
    degrees, spreads = divisors(base.devices), divisors(base.devices if base.model.experts else 1)
    placements = ("contiguous", "global") if base.routing.loads else ("contiguous",)
    levels = {
        "shape": {"split": ("RC", "CR"), "kp1": degrees, "kp2": degrees, "pp": degrees},
        "experts": {"ep": spreads, "etp": spreads, "placement": placements},
        "batch": {
            "micro_batch": divisors(base.train.global_batch),
            "sequence_parallel": (False, True),
            "cp_algo": ("ring", "ulysses", "hybrid"),
            **dict.fromkeys(chosen_switches(base), (False, True)),
        },
        "pipeline": {"schedule": SCHEDULES, "vpp": (1, 2, 3, 4), "stages": ("even", "levelled")},
    }

    def listed(knobs):
        return settings_of({knob: dict(base.choices).get(knob, values) for knob, values in knobs.items()})

    def is_wanted(level, layout):
        job = base.with_layout(layout)
        has_no_effect = (
            (layout.sequence_parallel and (layout.kp2 == 1 or layout.split == "CR"))
            or (layout.kp1 == 1 and layout.cp_algo != "ring")
            or (layout.cp_algo == "hybrid" and ulysses_degree(job) in (1, layout.kp1))
            or (layout.pp == 1 and layout.stages != "even")
        )
        node = base.hardware.devices_per_node
        is_not_to_be_had = (
            (layout.tp_overlap and (not layout.sequence_parallel or layout.kp2 > node))
            or (layout.deepep and (base.hardware.chip != "h100" or (layout.ep > node != 8)))
            or ((layout.deepep or layout.ep_overlap) and (layout.ep == 1 or layout.etp > 1))
        )
        return not (has_no_effect or is_not_to_be_had or RULES[level](job) or OBSTACLES[level](job))

    layouts = [base.parallelism]
    for level, knobs in levels.items():
        changes = listed(knobs)
        layouts = [
            each for layout in layouts for change in changes if is_wanted(level, each := layout.but(**change))
        ]
    # Two rules often give the same stages, and a count that covers a whole virtual stage is all layers.
    distinct = {simlib.simulate(base.with_layout(layout)).parallelism: layout for layout in layouts}
    states = listed({"zero": range(4), "recompute": ("none", "selective", "full"), **techniques})
    return [
        simlib.simulate(base.with_layout(each))
        for ran, layout in distinct.items()
        for state, layers in product(states, (*range(1, max(ran.stages)), None))
        if is_wanted("state", each := layout.but(**state, recompute_layers=layers))
    ]


def assert_search_equals_brute_force(base, **techniques):
    """Compare them from the tightest memory to the loosest, and return the search's winners."""
    margins = ("fragmentation_share", "routed_fragmentation_share", "runtime_gib")
    job = changed(base, **{f"framework__memory__{name}": 0.0 for name in margins})  # so hbm_gib is the limit
    if "offload" not in techniques:  # so the search may not use them either
        job = changed(job, framework__launch__offloads=(), framework__launch__hybrid_sharding=False)
    results = brute_force(changed(job, hardware__hbm_gib=1e6), **techniques)
    pairs = {(result.peak_memory_gib, result.step_time_s) for result in results if result.status == "ok"}
    least_gib, winners = min(pairs)[0], []
    for limit_gib in (least_gib * factor for factor in (1.001, 1.05, 1.1, 1.2, 1.4, 1.8, 100)):
        best_s = min(time_s for peak_gib, time_s in pairs if peak_gib <= limit_gib)
        for settings in (EXHAUSTIVE, replace(EXHAUSTIVE, sampler="random", trials=2)):
            found = sweep.search(changed(job, hardware__hbm_gib=limit_gib), settings)
            assert found.proved and found.best.step_time_s == pytest.approx(best_s, rel=1e-9)
        winners.append(found.best.parallelism)
    with pytest.raises(NothingFitsError, match=f"needs {least_gib:.1f} GiB"):
        sweep.search(changed(job, hardware__hbm_gib=0.99 * least_gib), EXHAUSTIVE)
    return winners
