import numpy as np

from sweep.report.experts import draw_balance


def test_the_legend_gives_each_lines_mean_over_the_layers_with_load(tmp_path):
    contiguous, placed = np.array([[0, 0], [30, 10], [70, 10]]), np.array([[0, 0], [20, 20], [60, 20]])
    draw_balance(tmp_path / "plot.svg", contiguous, placed)
    drawn = (tmp_path / "plot.svg").read_text()
    assert all(text in drawn for text in ("contiguous: 50", "placed: 40", "1.250 ×", "mean device: 30"))
