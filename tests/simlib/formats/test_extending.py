"""A new export target or form of loads is one module and one line. Each test is that module and line."""

import json

import numpy as np

from simlib.formats.experts import loads, loads_tree
from simlib.formats.experts.counts import Hints, from_array
from simlib.formats.launch.launcher import Export, Target, virtual_stage_layers
from simlib.formats.launch.targets import OTHER_TARGETS

LOADS = [[90, 10, 10, 10]]


def test_a_new_export_target(run_cli, monkeypatch, tmp_path):
    def write(job):
        return Export({"plan.json": json.dumps({"dp": job.dp, "stages": virtual_stage_layers(job)})})

    monkeypatch.setitem(OTHER_TARGETS, "plan", Target(version="1", write=write))
    job = ["model=llama3_8b", "devices=16", "parallelism.tp=4", "parallelism.pp=2"]
    assert run_cli("export", "to=plan", *job, "output_dir=out").result["to"] == "plan"
    assert json.loads((tmp_path / "out/plan.json").read_text()) == {"dp": 2, "stages": [16, 16]}


def test_new_forms_of_loads(run_cli, monkeypatch, tmp_path):
    def read_raw(path, hints):
        return from_array(np.fromfile(path, np.int64).reshape(-1, hints.experts), str(path), hints)

    def read_dump(dump, path):
        return from_array(dump["by_expert"], str(path), Hints())

    monkeypatch.setitem(loads.READERS, (".bin",), read_raw)
    monkeypatch.setitem(loads_tree.DUMPS, "by_expert", read_dump)
    (tmp_path / "in").mkdir()
    np.array(LOADS, np.int64).tofile(tmp_path / "in/a.bin")
    (tmp_path / "in/b.json").write_text(json.dumps({"by_expert": LOADS, "by_device": [[100, 20]]}))
    result = run_cli("place", "loads=in", "experts=4", "devices=2", "redundant=2").result
    assert (result["imbalance"], round(result["contiguous_imbalance"], 2)) == (1, 1.67)
