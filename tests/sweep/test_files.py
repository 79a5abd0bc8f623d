import csv
import math

import pytest

from simlib.spec.errors import InputError
from sweep.files import replacing, write_csv, write_json, write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "new folder" / "résultat.json"
    write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="JSON"):
        write_json(path, {"step_time_s": math.nan})
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=r"cannot write .*taken"):
        write_text(tmp_path / "taken" / "job.yaml", "")


def test_csv_keeps_every_column_and_runs_no_formula(tmp_path):
    rows = [{"name": "=1+1", "s": -2.5}, {"name": 'a,"b"\né', "s": None, "@x": "-3"}]
    write_csv(tmp_path / "a.csv", rows)
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["name", "s", "'@x"], ["'=1+1", "-2.5", ""], ['a,"b"\né', "", "-3"]]
