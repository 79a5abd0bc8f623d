import json
import pickle
from itertools import product

from simlib.spec.parallelism import KNOBS, Parallelism
from sweep.report.names import layout_name
from sweep.report.records import ranked


def test_a_record_is_plain_json_with_every_knob(make_entry):
    record = make_entry(kp2=4, pp=2, stages=(9, 7)).record()
    assert json.loads(json.dumps(record)) == record
    assert set(record["parallelism"]) == {*KNOBS, "dp"}
    assert record["parallelism"]["stages"] == [9, 7]
    assert sum(record["breakdown_s"].values()) == record["step_time_s"]


def test_an_invalid_layout_has_the_same_fields(make_entry):
    record = make_entry(status="invalid").record()
    assert record.keys() == make_entry().record().keys()
    assert record["step_time_s"] is None


def test_an_entry_survives_pickling(make_entry):
    entry = make_entry(varied={"hardware": "h100"})
    assert pickle.loads(pickle.dumps(entry)) == entry


def test_unlike_layouts_have_unlike_names():
    values = {
        "split": ["RC", "CR"],
        "kp1": [1, 2, 12],
        "kp2": [1, 2, 21],
        "vpp": [1, 2],
        "ep": [1, 2],
        "zero": [0, 1],
        "recompute": ["none", "full"],
    }
    layouts = [Parallelism.filled(**dict(zip(values, row, strict=True))) for row in product(*values.values())]
    assert len({layout_name(layout) for layout in layouts}) == len(layouts)


def test_a_fast_layout_that_does_not_fit_ranks_below_a_slow_one(make_entry):
    entries = [make_entry(3.0), make_entry(5.0), make_entry(1.0, "oom"), make_entry(status="invalid")]
    assert ranked(reversed(entries)) == entries
