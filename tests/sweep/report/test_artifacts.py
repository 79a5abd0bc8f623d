import csv
import json

from matplotlib.image import imread

from sweep.report import ranking_plots
from sweep.report.answer import answer_of
from sweep.report.artifacts import write_entry, write_ranking, write_step


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_an_entry_leaves_its_job_result_and_stages(make_entry, tmp_path):
    entry = make_entry(pp=4)
    write_entry(entry, tmp_path)
    assert (tmp_path / "job.yaml").read_text() == entry.job_yaml
    assert json.loads((tmp_path / "result.json").read_text()) == entry.record()
    stages = rows_of(tmp_path / "stages.csv")
    assert [(row["stage"], row["time_s.compute"]) for row in stages] == [(str(i), "1.5") for i in range(4)]


def test_an_answer_leaves_a_ranking_and_its_plots(make_entry, tmp_path):
    entries = [make_entry(3.0, pp=2), make_entry(1.0, "oom"), make_entry(2.0, pp=4)]
    answer = answer_of("a job", entries)
    write_ranking(answer, tmp_path)
    ranking_plots.draw_ranking(answer, tmp_path)
    rows = rows_of(tmp_path / "ranking.csv")
    assert [(row["rank"], row["pp"]) for row in rows] == [("1", "4"), ("2", "2"), ("", "1")]
    assert [row["layout"] for row in rows if row["recommended"].lower() == "true"] == [entries[2].name()]
    assert names_in(tmp_path) == {"ranking.csv", "time_by_part.png", "memory_by_part.png"}
    assert all(imread(path).std() > 0.05 for path in tmp_path.glob("*.png"))


def test_a_pipeline_of_one_stage_is_not_drawn(make_entry, tmp_path):
    assert write_step(make_entry(pp=1), tmp_path) is None
    assert names_in(tmp_path) == set()


def test_a_grid_over_a_number_has_a_line_for_each_other_value(make_entry, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(ranking_plots, "legend", drawn.append)
    entries = [
        make_entry(base_s + 100 / gbit, varied={"hardware": name, "hardware.gbit": str(gbit)})
        for name, base_s in [("a100", 1), (r"$\mine$", 2)]
        for gbit in (100, 25, 400)
    ]
    ranking_plots.draw_ranking(answer_of("a grid", entries), tmp_path)
    assert {line.get_label(): line.get_xydata().tolist() for line in drawn[-1].lines} == {
        "hardware=a100": [[25, 5], [100, 2], [400, 1.25]],
        r"hardware=$\mine$": [[25, 6], [100, 3], [400, 2.25]],
        "recommended": [[400, 1.25]],
    }
    assert "step_time.png" in names_in(tmp_path)


def test_a_grid_of_invalid_layouts_has_rows_and_no_plots(make_entry, tmp_path):
    answer = answer_of("a grid", [make_entry(status="invalid", varied={"devices": n}) for n in "35"])
    write_ranking(answer, tmp_path)
    assert ranking_plots.draw_ranking(answer, tmp_path) == []
    assert [row["devices"] for row in rows_of(tmp_path / "ranking.csv")] == ["3", "5"]
    assert names_in(tmp_path) == {"ranking.csv"}
