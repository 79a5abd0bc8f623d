from matplotlib import pyplot, rcParams
from matplotlib.image import imread

from simlib.spec.parallelism import Parallelism
from simlib.spec.result import Result
from sweep.report.study_plots import draw_study, study_of


def trial(time_s, **knobs):
    return Result(status="ok", parallelism=Parallelism.filled(**knobs), step_time_s=time_s)


def test_the_plots_show_the_knobs_that_vary(tmp_path):
    history = [
        trial(kp1 + len(how), kp1=kp1, recompute=how)
        for kp1 in (1, 2, 4, 16)
        for how in ("none", "selective")
    ]
    last = study_of(history).trials[-1]
    assert (last.params, last.value) == ({"kp1": 16, "recompute": "selective"}, 25)
    style = rcParams["axes.facecolor"]
    draw_study(history, tmp_path, "a job")
    for name in ("history", "importance", "parallel_coordinates"):
        assert imread(tmp_path / f"{name}.png").std() > 0.05
    assert rcParams["axes.facecolor"] == style and not pyplot.get_fignums()


def test_trials_that_do_not_differ_have_only_a_history(tmp_path):
    draw_study([trial(1.0)] * 8, tmp_path, "a job")
    assert [path.name for path in tmp_path.iterdir()] == ["history.png"]
