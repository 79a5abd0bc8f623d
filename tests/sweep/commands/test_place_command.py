import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from simlib.formats.experts import ascend_map, ascend_placement

FORMATS = Path(__file__).parents[2] / "cases/expert_formats"
EXAMPLE = f"loads={Path(__file__).parents[3] / 'examples/place/loads.csv'}"
A = [90, 132, 40, 61, 104, 165, 39, 4, 73, 56, 183, 86]
B = [20, 107, 104, 64, 19, 197, 187, 157, 172, 86, 16, 27]
SLOTS = ("devices=8", "redundant=4", "nodes=2", "groups=4")


def loads(*rows, name="loads.csv"):
    np.savetxt(name, rows, fmt="%g", delimiter=",")
    return f"loads={name}"


def ascend(*layers):
    Path("map.json").write_text(ascend_map.map_text(layers))
    return "map=map.json"


@pytest.mark.parametrize(
    "names",
    [
        ["bare_bfloat16.pt"],
        ["bare_float32_strided.pt"],
        ["bare_int64.pt"],
        ["sglang_logical_count.json"],
        ["sglang_stat.pt"],
        ["sglang_per_pass_rank0.pt", "sglang_per_pass_rank1.pt"],
    ],
)
def test_every_format_gives_the_same_placement(run_cli, names):
    if names[0].endswith(".pt"):
        pytest.importorskip("torch")
    run = run_cli("place", f"loads=[{','.join(str(FORMATS / name) for name in names)}]", *SLOTS)
    answer, plain = run.result, run_cli("place", loads(A, B), *SLOTS).result
    assert (answer["placement"], answer["imbalance"]) == (plain["placement"], plain["imbalance"])
    assert answer["layers"] == ([1, 2] if names[0].startswith("sglang") else [0, 1])
    assert "warning" not in run.stderr


def test_only_sglangs_file_has_rows_for_dense_layers(run_cli):
    answer = run_cli("place", loads(A, B), *SLOTS, "first_layer=3", "name=v3 $x", "output_dir=out").result
    names = [Path(path).name for path in answer["files"] if Path(path).stat().st_size]
    assert names == ["v3 $x.ascend.json", "v3 $x.sglang.json", "v3 $x.png", "v3 $x.ascend_placement.json"]
    ascend_file, sglang_file = (json.loads(Path(path).read_text()) for path in answer["files"][:2])
    assert sglang_file == {"physical_to_logical_map": [[*range(12), 0, 1, 2, 3]] * 3 + answer["placement"]}
    layer = ascend_file["layer_list"][1]
    assert (ascend_file["moe_layer_count"], layer["layer_id"], layer["device_count"]) == (2, 1, 8)
    assert layer["device_list"][7] == {"device_id": 7, "device_expert": answer["placement"][1][14:]}

    for path in (answer["files"][at] for at in (0, 3, 1)):
        given = run_cli("place", "loads=loads.csv", f"map={path}", *SLOTS, "first_layer=3").result
        assert (given["imbalance"], given["violations"]) == (answer["imbalance"], [])
    assert "first_layer=3" in run_cli("place", "loads=loads.csv", f"map={path}", *SLOTS).refusal()


@pytest.mark.parametrize(("devices", "redundant"), [(144, 32), (320, 64)])
def test_devices_need_not_divide_the_experts(run_cli, devices, redundant):
    rows = np.random.default_rng(0).integers(1, 1000, (2, 256))
    answer = run_cli("place", loads(*rows), f"devices={devices}", f"redundant={redundant}").result
    assert all(len(row) == 256 + redundant and set(row) == set(range(256)) for row in answer["placement"])
    assert answer["lower_bound"] - 1e-9 <= answer["imbalance"] < answer["contiguous_imbalance"]


def test_the_constraint_is_named_and_priced(run_cli):
    """EPLB issue 19: a hot expert gets no copy, since each node has its own share of the spare slots."""
    answer, mean = run_cli("place", loads(B), *SLOTS).result, sum(B) / 8
    assert answer["constraint"] == "hierarchical"
    assert (answer["imbalance"] * mean, answer["global_imbalance"] * mean) == pytest.approx((179.5, 172))
    assert "costs 4.4%" in run_cli("place", loads(B), *SLOTS, "format=table", "plots=false").stdout
    assert run_cli("place", loads(B), *SLOTS, "nodes=8").result["constraint"] == "global"


@pytest.mark.parametrize(
    ("row", "words", "message"),
    [
        ([1] * 8, "devices=3 redundant=1 nodes=2 groups=2", "nodes=2 does not divide devices=3: use nodes=1"),
        ([1, 2, 3, 4], "devices=2 redundant=1", "redundant=0 or 2"),
    ],
)
def test_counts_that_do_not_divide_name_the_nearest(run_cli, row, words, message):
    """SGLang issue 8253."""
    assert message in run_cli("place", loads(row), *words.split()).refusal()


def test_a_partial_dump_is_placed_with_a_warning(run_cli):
    """SGLang pull request 5524."""
    run = run_cli("place", loads([9, 7, 0, 0, 0, 0, 0, 0]), "devices=4", "redundant=4")
    assert "loads.csv looks partial" in run.stderr
    assert (run.result["duplicates"], run.result["imbalance"] * 4) == (0, pytest.approx(4.5))


def test_a_map_tells_the_redundant_count(run_cli):
    """vLLM-Ascend issue 1222."""
    given = ascend([[0, 1, 2], [3, 0, 1]])
    answer = run_cli("place", given).result
    assert (answer["slots_per_device"], answer["redundant"], answer["violations"]) == (3, 2, [])
    assert "must be given 2 redundant" in run_cli("place", given, "format=table").stdout
    assert "give the server 2" in run_cli("place", given, "redundant=0").refusal()


def test_a_maps_violations_are_all_listed(run_cli):
    run = run_cli("place", ascend([[0, 0, 3], [0, 1, 2]]), loads([90, 10, 10, 10]))
    assert (run.result["imbalance"], run.result["fresh_imbalance"]) == pytest.approx((70 / 60, 1))
    assert "layer 0, device 0: expert 0 is here 2 times" in run.stderr
    run = run_cli("place", ascend([[0, 1, 9], [3, 3, 1]]), "loads=loads.csv")
    (answer,) = run.objects
    assert (run.code, answer["imbalance"]) == (2, None)
    assert [violation["device"] for violation in answer["violations"]] == [0, 1, None]


def test_eplbs_duplicates_get_a_warning(run_cli):
    run = run_cli("place", loads([90, 10, 10, 10]), "devices=2", "redundant=2", "policy=eplb")
    assert (run.result["duplicates"], "twice on a device" in run.stderr) == (1, True)
    assert not any("ascend_placement" in path for path in run.result["files"])


@pytest.mark.parametrize(("server", "form"), [("sglang", "sglang"), ("vllm_ascend", "ascend")])
def test_a_map_is_placed_and_scored_for_its_server(run_cli, server, form):
    words = ("place", EXAMPLE, "devices=8", "redundant=16", "nodes=2", "first_layer=2", "plots=false")
    even = run_cli(*words, "output_dir=even").result
    ours = run_cli(*words, f"server={server}", "output_dir=ours").result
    before, again = (
        run_cli(*words, f"server={server}", f"map={folder}/experts.{form}.json").result
        for folder in ("even", "ours")
    )
    assert (even["server"], even["even_imbalance"], before["even_imbalance"]) == (
        None,
        None,
        even["imbalance"],
    )
    assert ours["lower_bound"] <= ours["imbalance"] == again["imbalance"] < before["imbalance"]


def test_a_placement_file_of_another_model_is_refused(run_cli):
    Path("map.json").write_text(ascend_placement.map_text([[0, 1, 2, 0]], 2, 3))
    assert "3 experts, not 4" in run_cli("place", "map=map.json", loads([1, 2, 3, 4])).refusal()


def test_each_window_is_scored_by_itself(run_cli):
    loads([0] * 12, A, name="a, é.csv"), loads([10 * load for load in B], name="b.csv")
    answer = run_cli(
        "place", "loads=['a, é.csv', b.csv]", "devices=4", "output_dir=out", "plots=false"
    ).result
    alone = [
        run_cli("place", "map=out/experts.ascend.json", f"loads={name}").result["imbalance"]
        for name in ("a, é.csv", "b.csv")
    ]
    assert (answer["imbalance"], answer["layers"]) == (pytest.approx(np.mean(alone)), [1])


def test_the_servers_flags_survive_the_shell(run_cli):
    table = run_cli("place", EXAMPLE, "devices=8", "name=it's [b]", "format=table", "plots=false").stdout
    for_23, for_35, for_sglang = (shlex.split(line) for line in table.splitlines()[-3:])
    assert Path(json.loads(for_23[-1])["eplb_config"]["expert_map_path"]).exists()
    static = json.loads(for_35[-1])["eplb_config"]
    assert (for_35[1], "--enable-eplb" in for_35, static["mode"]) == ("0.35:", True, "static")
    assert json.loads(Path(static["expert_placement_path"]).read_text())["ep_size"] == 8
    assert Path(for_sglang[2]).name == "it's [b].sglang.json"


def test_megatrons_layout_comes_from_keys(run_cli):
    Path("logs").mkdir()
    for rank, counts in enumerate(([9, 8], [1, 2])):
        line = {"iter": 1, "block": "decoder", "layer": 0, "tpe": [counts]}
        Path(f"logs/rank{rank}.jsonl").write_text(json.dumps(line))
    words = ("place", "loads=logs", "devices=2", "megatron.ep=2", "megatron.pp=1")
    answer = run_cli(*words).result
    assert (answer["contiguous_imbalance"], answer["imbalance"]) == pytest.approx((1.7, 1))
    assert "megatron.vpp=2" in run_cli(*words, "megatron.vpp=2").refusal()


def test_a_run_is_tracked_with_its_maps_and_plot(run_cli, store):
    answer = run_cli("place", EXAMPLE, "devices=8", "redundant=8", "tracking=mlflow").result
    client = store.client
    (run,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert (run.data.metrics["imbalance"], run.data.params["redundant"]) == (answer["imbalance"], "8")
    names = {each.path for each in client.list_artifacts(run.info.run_id)}
    assert names == {"result.json", "experts.png"} | {
        f"experts.{form}.json" for form in ("ascend", "ascend_placement", "sglang")
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("devices=2", "loads=FILE"),
        ("loads=loads.csv", "devices has no value"),
        ("loads=loads.csv devices=4 nodes=3 server=sglang", "nodes=3 does not divide devices=4"),
        ("loads=[] devices=2", "names no file"),
        ("loads=absent.csv devices=2", "absent.csv: No such file"),
        ("loads=loads.csv devices=2 name=a/b", "no slash"),
        ("loads=[loads.csv,short.csv] devices=2", "short.csv has load in 1 layers of 2 experts"),
        ("loads=loads.csv devices=4 nodes=4 groups=2 constraint=hierarchical", "groups=2"),
    ],
)
def test_refusals(run_cli, words, message):
    loads(A), loads([1, 2], name="short.csv")
    assert message in run_cli("place", *words.split()).refusal()


def test_a_script_waits_for_no_plot_or_tracker(tmp_path):
    words = ["place", EXAMPLE, "devices=8", "policy=contiguous", "format=json", "tracking=none"]
    script = f"import sys, sweep.cli; code = sweep.cli.main({words}); "
    script += "sys.exit(code or bool({'matplotlib', 'mlflow', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == 0
