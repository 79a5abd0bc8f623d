import numpy as np
import pytest

from benchmarks.balance import load_cases, problem_of
from simlib.formats.stages import mindformers
from simlib.formats.stages.assignment import from_named
from simlib.spec.errors import InputError

CASES = load_cases()


@pytest.mark.parametrize("name", ["bal01", "bal02", "bal06"])
def test_matrices_equal_sapp_ppbs_and_read_back(name, tmp_path):
    problem, run = problem_of(CASES[name]), CASES[name]["reference"][0]
    assignment = from_named(run["assignment"], problem, name)
    config = mindformers.config_of(problem, assignment)
    offset = config["model"]["model_config"]["offset"]
    assert {"offset": offset} | config["recompute_config"] == run["mindformers"]
    (tmp_path / "m.yaml").write_text(mindformers.config_text(problem, assignment))
    assert np.array_equal(mindformers.read_assignment(tmp_path / "m.yaml", problem), assignment)


def test_a_mix_that_the_matrices_cannot_say_is_rounded_to_less_memory():
    problem = problem_of(CASES["bal03"])
    assignment = problem.assign(
        np.full(48, 2), np.tile([1, 2], 48)
    )  # one selective and one comm in each virtual stage
    held = mindformers.assignment_of(mindformers.config_of(problem, assignment), problem, "")
    assert (problem.peak_memory_mb(held) < problem.peak_memory_mb(assignment)).all()


def test_short_forms_and_faults():
    problem = problem_of(CASES["bal06"])
    read = mindformers.assignment_of({"Offset": [1, 0, 0, -1], "recompute": True}, problem, "")
    assert read[0, -1].tolist() == [9, 8, 8, 7]
    for config, word in [
        ({"offset": [1, 0, 0, 0]}, "adds up to 1"),
        ({"offset": [0, 0]}, "4 numbers"),
        ({"select_recompute": True}, "selective"),
        ({"model": 3}, "no offset"),
    ]:
        with pytest.raises(InputError, match=word):
            mindformers.assignment_of(config, problem, "m.yaml")
