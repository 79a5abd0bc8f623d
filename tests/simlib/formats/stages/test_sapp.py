import json

import pytest

from simlib.formats.stages import sapp
from simlib.spec.errors import InputError

BODY = {"name": "b", "type": "BODY", "nb_layer": 4, "time": 10, "memory_parameter": 5, "memory_activation": 9}


def read(tmp_path, *entries, **options):
    path = tmp_path / "layers.json"
    path.write_text(json.dumps({"layers_description": entries}), encoding="utf-8-sig")
    return sapp.read_layers(path, **options).layers


def test_times_come_from_their_field_or_else_their_coefficient(tmp_path):
    entry = BODY | {"memory_select_rec": 7, "memory_select_comm": 0, "memory_recompute": 1}
    entry |= {"recompute_time ": 33, "backward_time": 22}
    options = read(tmp_path, entry).body[0].options
    assert options == {"none": (22, 9), "selective": (pytest.approx(22.8), 7), "full": (33, 1)}
    assert read(tmp_path, entry, use_backward_time=False).body[0].options["full"] == (31, 1)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"time": -1}, "time is -1"),
        ({"time": float("nan")}, "time is nan"),
        ({"nb_layer": 2.5}, "nb_layer"),
        ({"memory_parameter": None}, "memory_parameter is missing"),
        ({"memory_activation": None}, "memory_activation is missing"),
        ({"type": "MIDDLE"}, "HEAD, BODY or TAIL"),
    ],
)
def test_a_fault_names_its_entry(tmp_path, change, word):
    with pytest.raises(InputError, match=rf"entry 2 \('c'\).*{word}"):
        read(tmp_path, BODY, BODY | {"name": "c"} | change)


@pytest.mark.parametrize(
    ("text", "word"),
    [("{\n,", "line 2"), ("[" * 10**5, "nested"), (" " * 2**21, "at most"), ("[]", "no list")],
    ids=range(4),
)
def test_a_broken_file_is_named(tmp_path, text, word):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(InputError, match=rf"x\.json.*{word}"):
        sapp.read_layers(tmp_path / "x.json")


def test_config(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("pipeline_config: {pipeline_num: 4, memory_limit: 0, vpp_less_memory: 1, num_layers: 8}")
    with pytest.warns(UserWarning, match="did you mean num_layer"):
        assert sapp.read_config(path) == sapp.Config({"stages": 4}, less_memory=True)
    path.write_text("pipeline_config: {pipeline_num: true}")
    with pytest.raises(InputError, match="pipeline_num is True"):
        sapp.read_config(path)
