import csv
import json

from matplotlib.image import imread

from sweep.report import ranking_plots
from sweep.report.artifacts import write_entry, write_ranking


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


def test_a_search_leaves_a_ranking_its_plots_and_the_best_steps(make_entry, tmp_path):
    entries = [make_entry(3.0, pp=2), make_entry(1.0, "oom"), make_entry(2.0, pp=4)]
    write_ranking(entries, tmp_path, [entry.result for entry in entries])
    rows = rows_of(tmp_path / "ranking.csv")
    assert [(row["rank"], row["pp"]) for row in rows] == [("1", "4"), ("2", "2"), ("", "1")]
    steps = {f"pipeline_{rank}.{kind}" for rank in (1, 2, 3) for kind in ("png", "trace.json")}
    assert names_in(tmp_path) == {
        "ranking.csv",
        "time_by_part.png",
        "memory_by_part.png",
        "history.png",
        *steps,
    }
    assert all(imread(path).std() > 0.05 for path in tmp_path.glob("*.png"))


def test_a_grid_over_a_number_has_a_line_for_each_other_value(make_entry, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(ranking_plots, "legend", drawn.append)
    entries = [
        make_entry(base_s + 100 / gbit, varied={"hardware": name, "hardware.gbit": str(gbit)})
        for name, base_s in [("a100", 1), (r"$\mine$", 2)]
        for gbit in (100, 25, 400)
    ]
    write_ranking(entries, tmp_path)
    assert {line.get_label(): line.get_xydata().tolist() for line in drawn[0].lines} == {
        "hardware=a100": [[25, 5], [100, 2], [400, 1.25]],
        r"hardware=$\mine$": [[25, 6], [100, 3], [400, 2.25]],
    }
    assert "step_time.png" in names_in(tmp_path)


def test_a_grid_of_invalid_layouts_has_rows_and_no_plots(make_entry, tmp_path):
    write_ranking([make_entry(status="invalid", varied={"devices": n}) for n in "35"], tmp_path)
    assert [row["devices"] for row in rows_of(tmp_path / "ranking.csv")] == ["3", "5"]
    assert names_in(tmp_path) == {"ranking.csv"}
