import json

import pytest

from simlib.formats.experts import ascend_map, ascend_placement, sglang
from simlib.formats.experts.expert_map import read_map
from simlib.spec.errors import InputError

SOUND = [[0, 1, 2], [3, 0, 1]]


def read(tmp_path, text, devices=None, name="map.json"):
    (tmp_path / name).write_text(text)
    return read_map(tmp_path / name, devices)


def test_both_forms_come_back_without_violations(tmp_path):
    ascend = read(tmp_path, ascend_map.map_text([SOUND]))
    assert (ascend.layers, ascend.violations(4), ascend.least_experts()) == ([SOUND], [], 4)
    other = read(tmp_path, sglang.map_text({1: [3, 2, 1, 0, 1, 2]}, 2, 4), devices=2)
    assert (other.rows, other.violations(4)) == ([[0, 1, 2, 3, 0, 1], [3, 2, 1, 0, 1, 2]], [])


@pytest.mark.parametrize(
    ("layer", "message", "bars_score"),
    [
        ([[0, 0, 1], [2, 3, 1]], "layer 1, device 0: expert 0 is here 2 times, which corrupts", False),
        ([[0, 1, 2], [3, 3, 1]], "layer 1, device 1: expert 3 is here 2 times, which wastes", False),
        ([[0, 1, 2], [3, 0, -1]], "layer 1, device 1: -1 is no expert", True),
        ([[0, 1, 4], [3, 2, 1]], "layer 1, device 0: 4 is no expert", True),
        ([[0, 1, 2], [2, 0, 1]], "layer 1: no slot holds expert 3", True),
        ([[0, 1, 2], [3, 0]], "layer 1, device 1: 2 slots", True),
        ([*SOUND, [0, 1, 2]], "layer 1: 3 devices", True),
    ],
)
def test_a_violation_names_its_layer_and_device(tmp_path, layer, message, bars_score):
    (violation,) = read(tmp_path, ascend_map.map_text([SOUND, layer, SOUND])).violations(4)
    assert (str(violation)[: len(message)], violation.bars_score) == (message, bars_score)


def test_what_the_servers_trip_on(tmp_path):
    text = ascend_map.map_text([SOUND]).replace('"device_id": 1', '"device_id": 7')
    label, name = read(tmp_path, text, name="map.JSON").violations(4)
    assert (label.layer, label.device, "lower-case" in name.fault) == (0, 1, True)
    (extra,) = read(tmp_path, json.dumps({sglang.MAP_KEY: [[0, 1]], "note": 1}), devices=2).violations(2)
    assert "'note' stops SGLang" in extra.fault


def test_groups_must_stay_on_their_node(tmp_path):
    given = read(tmp_path, ascend_map.map_text([[[1, 0], [2, 3]], [[0, 2], [1, 3]]]))
    assert [fault[:2] for fault in given.violations(4, nodes=2, groups=2)] == [(1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("tree", "devices", "message"),
    [
        ([], None, "neither layer_list"),
        ({"layer_list": [{"device_list": [{}]}]}, None, "layer 0, device 0: device_expert"),
        ({sglang.MAP_KEY: [[0, 1]]}, None, "set devices="),
        ({sglang.MAP_KEY: [[0, 1, 2, 3]]}, 3, "devices=2 or 4"),
        (json.loads(ascend_map.map_text([SOUND])), 3, "map for 2 devices"),
    ],
)
def test_refusals(tmp_path, tree, devices, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, json.dumps(tree), devices)


def placement(row=(0, 1, 2, 3, 0, 1), **changes):
    return json.loads(ascend_placement.map_text([row], 2, 4)) | changes


def test_the_placement_file_states_its_counts(tmp_path):
    target = {"num_logical_experts": 4, "num_redundant_experts": 2, sglang.MAP_KEY: [[0, 1, 2, 3, 0, 1]]}
    assert placement() == {"version": 1, "ep_size": 2, "target": target}
    given = read(tmp_path, json.dumps(placement(draft=target)))
    assert (given.layers, given.experts, given.violations(4)) == ([SOUND], 4, [])


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (placement([0, 1, 2, 3, 3, 1]), "device 1: expert 3 is here 2 times, which stops vLLM-Ascend"),
        (placement([0, 1, 2, 2, 0, 1]), "no slot holds expert 3"),
        (placement(note=""), "'note' stops"),
        (placement(ep_size=2.0), "write 2"),
        (placement(draft=placement([0, 1, 2, 2, 0, 1])["target"]), "draft, layer 0: no slot"),
    ],
)
def test_what_stops_the_placement_files_loader(tmp_path, tree, message):
    given = read(tmp_path, json.dumps(tree))
    (violation,) = given.violations(given.least_experts())
    assert message in str(violation)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (placement(version=2), "give version 1"),
        (placement(ep_size=4), "divides the 6 slots"),
        (placement(ep_size="2"), "in quotes"),
        (placement(draft=None), "draft should hold"),
        (placement(target=placement()["target"] | {"num_redundant_experts": 0}), "rows of 6 slots"),
    ],
)
def test_refusals_of_the_placement_file(tmp_path, tree, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, json.dumps(tree))
