import pytest
import yaml

import simlib
import sweep
from simlib.spec.switches import SWITCHES
from sweep.study.space import Space
from tests.brute_force import EXHAUSTIVE, SMALL, assert_search_equals_brute_force
from tests.jobs import assert_floors_hold, changed, job_of, run

WORDS = ("model=qwen3_30b_a3b", "model.layers=4", "hardware=h100", "devices=8", "train.global_batch=64")
WORDS += ("parallelism.kp1=1", "parallelism.kp2=2", "parallelism.pp=1", "parallelism.ep=8")
WORDS += ("parallelism.micro_batch=4", "parallelism.placement=contiguous")


def experts(framework="megatron", hardware="h100", **changes):
    return job_of("qwen3_30b_a3b", hardware, framework, **{"model__layers": 8} | changes)


def tried(job, **shape):
    space = Space(job)
    return {name for knobs in space.variants(space.default.but(**shape)) for name in SWITCHES if knobs[name]}


def test_a_search_with_switches_equals_brute_force():
    few = {"split": ("RC",), "kp1": (1,), "etp": (1,), "placement": ("contiguous",), "zero": (1,)}
    job = experts(**SMALL | {"model__layers": 4, "hardware__devices_per_node": 4}, choices=tuple(few.items()))
    job = changed(job, framework__launch__offloads=(), hardware__intra_node_gb_per_s=20.0)
    winners = assert_search_equals_brute_force(changed(job, choices=(*job.choices, ("kp2", (2,)))))
    assert winners[-1].tp_overlap and not all(getattr(winners[0], name) for name in SWITCHES)


@pytest.mark.parametrize(("framework", "hardware"), [("megatron", "h20"), ("mindspeed", "ascend_910b")])
def test_the_floors_hold_under_every_switch(framework, hardware):
    assert_floors_hold(experts(framework, hardware, choices=(("etp", (1,)), ("kp1", (1,)))), 150)


@pytest.mark.parametrize(
    ("job", "shape", "names"),
    [
        ({}, {"kp2": 2, "ep": 16}, set(SWITCHES)),
        ({}, {}, set()),
        ({}, {"kp2": 16, "ep": 2, "etp": 2}, set()),
        ({"hardware": "a100"}, {"kp2": 2, "ep": 8}, {"tp_overlap", "ep_overlap"}),
        ({"hardware": "l40s"}, {"kp2": 2, "ep": 8}, {"ep_overlap"}),
        ({"framework": "torchtitan"}, {"kp2": 2, "ep": 8}, {"deepep"}),
        ({"framework": "torchtitan", "framework__compiled": True}, {"kp2": 2}, {"tp_overlap"}),
        ({"framework": "generic"}, {"kp2": 2, "ep": 8}, set()),
    ],
)
def test_a_switch_is_tried_where_it_acts_and_the_trainer_and_the_chip_have_it(job, shape, names):
    assert tried(experts(**job), **shape) == names


@pytest.mark.parametrize("name", SWITCHES)
def test_a_switch_buys_time_with_memory_whether_the_layout_or_the_framework_sets_it(name):
    job, knobs = experts(batch=256), {"kp2": 2, "ep": 16, "micro_batch": 2}
    off, on = run(job, **knobs), run(job, **knobs, **{name: True})
    assert on.step_time_s < off.step_time_s and on.peak_memory_gib > off.peak_memory_gib
    switched = changed(job, **{f"framework__{name}": True})
    assert run(switched, **knobs).breakdown_s == on.breakdown_s and on.switches == (name,)
    assert run(switched, **knobs, **{name: False}).breakdown_s == off.breakdown_s


def test_one_micro_batch_has_no_partner_to_hide_its_all_to_alls():
    job = experts(batch=16)
    assert run(job, ep=16, ep_overlap=True).step_time_s == run(job, ep=16).step_time_s


def test_the_command_line_an_experiment_and_a_job_file_hold_a_switch_and_a_preset_does_not(tmp_path):
    for group, text in (
        ("framework", "defaults: [megatron, _self_]\ndeepep: true\n"),
        ("experiment", "# @package _global_\nframework: {deepep: false}\n"),
    ):
        (tmp_path / group).mkdir()
        (tmp_path / group / "mine.yaml").write_text(text)
    (tmp_path / "job.yaml").write_text("format_version: 1\nframework: {deepep: false}\n")
    for word in ("framework.deepep=false", "experiment=mine", f"job={tmp_path / 'job.yaml'}"):
        job = sweep.load_job(f"--config-dir={tmp_path}", *WORDS, word)
        assert tried(job, kp2=2, ep=8) == {"tp_overlap", "ep_overlap"}, word
    job = sweep.load_job(f"--config-dir={tmp_path}", *WORDS, "framework=mine")
    assert simlib.simulate(job).switches == ("deepep",)
    assert {knobs["deepep"] for knobs in Space(job).variants(job.parallelism)} == {False, True}


def test_a_switch_that_is_held_on_stays_on():
    job = sweep.load_job(*WORDS, "framework.ep_overlap=true")
    assert all("ep_overlap" in result.switches for result in sweep.search(job, EXHAUSTIVE).top)


def test_every_file_holds_what_the_search_chose(run_cli, tmp_path):
    folder = tmp_path / "found"
    done = run_cli("search", *WORDS, "search=exhaustive", f"output_dir={folder}", "plots=false")
    best, script = done.result["best"], (folder / "launch.sh").read_text()
    for name in SWITCHES:
        assert best["parallelism"][name] and f"framework.{name}=true" in best["overrides"]
    for text in ("--tp-comm-overlap", "deepep", "--overlap-moe-expert", "# Install Transformer Engine"):
        assert text in script
    assert run_cli("simulate", *best["overrides"]).result == best
    assert run_cli("simulate", f"job={folder}").result == best
    assert not run_cli("simulate", f"job={folder}", "framework.deepep=false").result["parallelism"]["deepep"]
    assert not yaml.safe_load((folder / "job.yaml").read_text())["framework"].keys() & set(SWITCHES)
