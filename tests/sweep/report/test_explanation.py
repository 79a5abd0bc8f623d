from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from simlib.spec.parallelism import Parallelism
from simlib.spec.result import Result
from simlib.step.cost import TIME_PARTS
from simlib.step.detail import breakdown_s
from sweep.report.explanation import PARTS, compare
from sweep.report.records import Entry


def entry(parts_s, memory_gib=50.0, varied=None, **knobs):
    result = Result(
        status="ok",
        parallelism=Parallelism.filled(**knobs),
        step_time_s=sum(parts_s.values()),
        tokens_per_s=1000 / sum(parts_s.values()),
        too_close_within=0.05,
        peak_memory_gib=memory_gib,
        breakdown_s=parts_s,
    )
    return Entry(result, (), "", varied or {})


def test_it_names_what_the_winner_saves_and_pays_and_the_knobs_that_differ():
    winner = entry({"compute": 7.001, "tensor_comm": 0.5, "pipeline_bubble": 0.5}, 60, kp2=2, pp=4)
    rival = entry({"compute": 7.0, "tensor_comm": 3.001, "pipeline_bubble": 0.0}, 40, kp2=8)
    _, sentences, differences = compare(winner, rival)
    assert sentences == [
        "The recommended step is 2.00 s shorter (20.0%).",
        "It saves 2.50 s on tensor-parallel traffic.",
        "It pays 500 ms more on idle time in the pipeline.",
        "It needs 20.0 GiB more memory.",
    ]
    assert differences == [("kp2", "2", "8"), ("pp", "4", "1")]


def test_only_layouts_of_one_job_are_too_close_to_call():
    winner, rival = entry({"compute": 1.0}), entry({"compute": 1.01})
    assert "too close to call" in compare(winner, rival).sentences[0]
    across = compare(
        replace(winner, varied={"hardware": "h100"}), replace(rival, varied={"hardware": "h800"})
    )
    assert "different jobs" in across.sentences[0] and "too close" not in across.sentences[0]
    assert across.differences == [("hardware", "h100", "h800")]


def test_every_part_of_a_step_has_plain_words():
    assert set(breakdown_s([1.0] * len(TIME_PARTS), (9.0, 1.0, 1.0, 1.0))) == set(PARTS)


steps = st.fixed_dictionaries(dict.fromkeys(PARTS, st.integers(1, 50)))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(steps, steps)
def test_the_verdict_has_the_right_sign_and_the_largest_cause_comes_first(ours, theirs):
    words = " ".join(compare(entry(ours), entry(theirs)).sentences)
    gap_s = sum(theirs.values()) - sum(ours.values())
    assert ("shorter" in words, "longer" in words) == (gap_s > 0, gap_s < 0)
    saved_s = {part: theirs[part] - ours[part] for part in PARTS}
    if largest_s := max(saved_s.values(), key=abs):
        assert (
            f"It saves {largest_s:.2f} s on" if largest_s > 0 else f"It pays {-largest_s:.2f} s more"
        ) in words
