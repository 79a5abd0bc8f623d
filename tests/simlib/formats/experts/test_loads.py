import json
import subprocess
import sys
import warnings
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

from simlib.formats.experts.counts import Hints, RunLayout
from simlib.formats.experts.loads import read_windows
from simlib.spec.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")
LOADS = [[5, 1, 0, 4], [2, 3, 4, 1]]


def read_loads(path, hints=None):
    (window,) = read_windows([path], hints or Hints())
    return window.loads


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if name.endswith(".npy"):
            np.save(path, content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return write


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "5,1,0,4\n2,3,4,1\n"),
        ("a.CSV", "\ufeffLoads, 3 May\r\n\r\n5;1;0;4,0\r\n;;;\r\n2;3;4;1\r\n"),
        ("a.txt", "5.0e+00 1.0e+00 0.0e+00 4.0e+00\n2.0e+00 3.0e+00 4.0e+00 1.0e+00\n"),
        ("a.csv", ",0,1,2,3\n0,5,1,0,4\n1,2,3,4,1\n"),
        ("a.tsv", "Layer\tExpert 2\tExpert 1\tExpert 3\tExpert 4\n1\t3\t2\t4\t1\n0\t1\t5\t0\t4\n"),
        (
            "a.csv",
            "step,layer,expert_0,expert_1,expert_2,expert_3,cv\n1,0,2,1,0,1,x\n1,1,2,3,4,1,\n2,0,3,0,0,3,0.4",
        ),
        ("a.csv", "layer_id,expert_id,count\n0,0,5\n0,1,1\n0,3,4\n1,0,2\n1,1,3\n1,2,4\n1,3,1\n"),
        ("a.csv", "layer,1,2,3,4\n0,5,1,0,4\n1,2,3,4,1\n"),
        ("a.txt", "Loads, May\n5 1 0 4\n2 3 4 1\n"),
        ("a.json", LOADS),
        ("a.json", {"1": LOADS[1], "0": LOADS[0]}),
        ("a.json", {"model": "m", "scores": {"0": {"3": 4, "0": 5, "1": 1}, "1": dict(enumerate(LOADS[1]))}}),
        ("a.npy", np.array(LOADS, np.float16)),
    ],
)
def test_every_form_gives_the_same_loads(save, name, content):
    assert read_loads(save(name, content), Hints(experts=4)).tolist() == LOADS


def test_keys_are_layer_numbers(save):
    loads = read_loads(save("a.json", {"10": LOADS[1], "9": LOADS[0]}))
    assert (loads[9:].tolist(), loads[:9].any()) == (LOADS, False)


def test_a_sparse_form_is_widened_to_the_models_experts(save):
    path = save("a.json", {"0": {"0": 0.5, "2": 0.5}})
    with pytest.warns(UserWarning, match="3 are assumed"):
        read_loads(path)
    assert read_loads(path, Hints(experts=4)).tolist() == [[0.5, 0, 0.5, 0]]
    with pytest.raises(InputError, match="has 3 experts, not 2"):
        read_loads(path, Hints(experts=2))


def test_three_axes_must_be_named(save):
    path = save("a.npy", np.array(LOADS).reshape(2, 2, 2))
    with pytest.raises(InputError, match="axes=step_layer_expert or axes=layer_device_slot"):
        read_loads(path)
    assert read_loads(path, Hints(axes="layer_device_slot")).tolist() == LOADS
    assert read_loads(path, Hints(axes="step_layer_expert")).tolist() == [[7, 4], [4, 5]]


def test_steps_are_summed_without_overflow(save):
    path = save("a.npy", np.full((4, 1, 2), 2**30, np.int32))
    assert read_loads(path, Hints(axes="step_layer_expert")).tolist() == [[2**32, 2**32]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "1,NaN,3,4", "a.csv, line 1, column 2 is nan"),
        ("a.csv", "1,2,3\n\n1,2,-3", "line 3, column 3 is -3"),
        ("a.csv", "1,2,3\n1,2", "line 2, column 3: this row has 2 values"),
        ("a.csv", "1,,3\n1,2,3", "line 1, column 2 is empty"),
        ("a.csv", "1,x,y,4\n1,2,3,4", "line 1"),
        ("a.csv", "1,x\n1,2", "line 1"),
        ("a.csv", "layer,e0,e1\nfirst,1,2", "line 2, column layer"),
        ("a.csv", "layer,e0,e2\n0,1,2", "skips"),
        ("a.csv", "0,0\n0,0", "only zeros"),
        ("a.json", "[[1,2],[3,Infinity]]", r"cell \[1, 1\] is inf"),
        ("a.json", [[1, 2], [3]], r"row \[1\] has 1 values"),
        ("a.json", [[1, True]], r"cell \[0, 1\] is True"),
        ("a.json", {"0": [1, 2], "1": [1]}, "layer 1 has the shape"),
        ("a.json", {"0": {"1": -2}}, "layer 0, expert 1 is -2"),
        ("a.json", {"0": {"-1": 2}}, "key '-1'"),
        ("a.json", {"0": {"999999999": 2}}, "the most is"),
        ("a.json", {"gate": LOADS, "token": LOADS}, "each of gate, token"),
        ("a.json", {"physical_to_logical_map": LOADS}, "map=FILE"),
        ("a.npy", np.array([[1, np.nan]]), r"cell \[0, 1\] is nan"),
        ("a.npy", np.array([{}]), "no .npy file of numbers"),
        ("a.xlsx", "", "export the loads as one of"),
    ],
)
def test_refusals(save, name, content, message):
    with pytest.raises(InputError, match=message):
        read_loads(save(name, content))


def test_uneven_sums_look_partial_but_rounding_does_not(save):
    assert read_loads(save("a.csv", "5000,5000\n5004,5000")).shape == (2, 2)
    with pytest.warns(UserWarning, match="layer 1 sums to 3 and layer 0 to 100"):
        read_loads(save("a.csv", "50,50\n1,2"))


def test_ranks_add_up_and_recordings_do_not(save):
    header = "layer_id,expert_id,count\n"
    first = save("dump/expert_distribution_rank0_timestamp1.csv", header + "1,0,5\n")
    second = save("dump/expert_distribution_rank1_timestamp2.csv", header + "1,0,1\n1,2,3\n")
    assert read_loads(first.parent, Hints(experts=3)).tolist() == [[0, 0, 0], [6, 0, 3]]
    assert len(read_windows([first, second, save("a.csv", "1,2,3")], Hints(experts=3))) == 2
    with pytest.warns(UserWarning, match="none from rank 0"), pytest.warns(UserWarning, match="only experts"):
        read_loads(save("rank1.csv", header + "0,0,1\n"), Hints(experts=3))


def test_torch_files_may_hold_only_tensors(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.save({"logical_count": torch.ones(2, 2), "origin": Path("run")}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="more than tensors"):
        read_loads(tmp_path / "a.pt")
    torch.save([torch.tensor(row) for row in LOADS], tmp_path / "a.pt")
    assert read_loads(tmp_path / "a.pt").tolist() == LOADS
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="needs torch"):
        read_loads(tmp_path / "a.pt")


def test_reading_waits_for_neither_numba_nor_torch():
    script = "import sys, simlib.formats.experts.loads; sys.exit(bool({'numba', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.fixture
def megatron_run(save):
    """Log a model of one dense and three MoE layers under etp 2, ep 2, two replicas and pp 2."""
    counts = np.random.default_rng(0).integers(50, 60, (2, 4, 3, 4))  # replica, layer, micro-batch, expert
    counts[:, 0] = 0
    for rank, (stage, replica, ep_rank, _) in enumerate(np.ndindex(2, 2, 2, 2)):
        own = counts[replica, 2 * stage : 2 * stage + 2, :, 2 * ep_rank : 2 * ep_rank + 2]
        lines = [
            json.dumps({"iter": 10 * step, "block": "decoder", "layer": layer, "tpe": rows.tolist()})
            for step in (1, 2)
            for layer, rows in enumerate(own)
            if rows.any()
        ]
        path = save(f"tokens_per_expert/rank{rank}.jsonl", "\n".join(lines))
    return path.parents[1], 2 * counts.sum(axis=(0, 2))


def test_megatrons_ranks_are_put_in_place(megatron_run):
    folder, expected = megatron_run
    assert read_loads(folder, Hints(megatron=RunLayout(ep=2, etp=2, pp=2))).tolist() == expected.tolist()
    with pytest.warns(UserWarning, match="suggest megatron.etp=2"):
        read_loads(folder, Hints(megatron=RunLayout(ep=2, pp=2)))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (None, "megatron.ep="),
        (RunLayout(ep=2, etp=2, pp=2, vpp=2), "megatron.vpp=2"),
        (RunLayout(ep=3, pp=2), "ends at rank 15"),
        (RunLayout(ep=2, etp=2, pp=2), "lacks rank5.jsonl"),
    ],
)
def test_megatrons_logs_need_the_whole_run(megatron_run, layout, message):
    (megatron_run[0] / "tokens_per_expert/rank5.jsonl").unlink()
    with pytest.raises(InputError, match=message):
        read_loads(megatron_run[0], Hints(megatron=layout))


@pytest.mark.parametrize("shape", [(1, 2, 4), (2, 2, 2), (1, 2, 2, 2)])
def test_the_models_experts_tell_the_axes(save, shape):
    path = save("a.npy", np.reshape(LOADS, shape))
    assert read_loads(path, Hints(experts=4)).tolist() == LOADS
    with pytest.raises(InputError, match="the model has 3 experts"):
        read_loads(path, Hints(experts=3))


def test_a_column_of_layer_numbers_without_a_header_gets_a_warning(save):
    with pytest.warns(UserWarning, match="column 1 counts up"):
        read_loads(save("a.csv", "".join(f"{layer},50,60\n" for layer in range(4))))


def test_short_files_may_not_add_up_to_much(save):
    paths = [save(f"rank{rank}.csv", "layer,expert,count\n1023,4095,1\n") for rank in range(17)]
    with pytest.raises(InputError, match="give fewer"):
        read_windows(paths, Hints())


def test_a_small_torch_file_may_not_unfold_to_much(tmp_path):
    torch, path = pytest.importorskip("torch"), tmp_path / "a.pt"
    endless = []
    endless.append(endless)
    for tree, message in [
        (torch.ones(1).expand(10**4, 10**4), "expanded"),
        (torch.eye(2).to_sparse(), "sparse"),
        ([torch.ones(2**16)] * 2**10, "lists may hold"),
        (endless, "16 levels"),
    ]:
        torch.save(tree, path)
        with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match=message):
            read_loads(path)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("a/data/0", bytes(2**20))
    with pytest.raises(InputError, match="compressed"):
        read_loads(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,6\n4,1,1,6\n", "last column is the sum"),
        ("1,5\n2,4\n4,2\n7,11\n", "last row is the sum"),
        ("name,expert_0,expert_1\na,1,5\nb,3,3\nAverage,2,4\n", "line 4 sums up"),
    ],
)
def test_totals_are_no_loads(tmp_path, text, message):
    (tmp_path / "loads.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_loads(tmp_path / "loads.csv")


def test_the_ranks_matrices_add_up(tmp_path):
    for rank, text in enumerate(("5,1\n4,2\n", "1,5\n3,3\n")):
        (tmp_path / f"rank{rank}.csv").write_text(text)
    assert read_loads(tmp_path).tolist() == [[6, 6], [7, 5]]


def test_routes_that_are_logged_token_by_token_are_counted(save):
    lines = [{"type": "meta", "top_k": 2}]
    lines += [{"type": "route", "layer": 0, "topk_ids": [0, other]} for other in (1, 1, 2, 1, 3)]
    lines += [{"layer_idx": 1, "topk_ids": [[3, 2]] * 4 + [[0, 1], [-1, -1]]}]
    path = save("routes.jsonl", "\n".join(map(json.dumps, lines)))
    assert read_loads(path, Hints(experts=5)).tolist() == [[5, 3, 1, 1, 0], [1, 1, 4, 4, 0]]
    with pytest.warns(UserWarning, match="4 are assumed"):
        read_loads(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"topk_ids": [1]}', "line 2: layer is missing"),
        ('{"layer": 0}', "line 2 has no list of topk_ids"),
        ('{"layer": 0, "topk_ids": [0.4]}', "line 2: an id in topk_ids is 0.4"),
        ('{"layer": 0, "topk_ids": [4096]}', "from 0 to 4095"),
    ],
)
def test_a_bad_route_names_its_line(save, line, message):
    with pytest.raises(InputError, match=message):
        read_loads(save("routes.jsonl", '{"layer": 0, "topk_ids": [0]}\n' + line))


def test_a_table_with_a_row_for_each_token_may_hold_ids_and_is_pointed_out(save):
    with pytest.warns(UserWarning, match="ids of chosen experts"):
        read_loads(save("a.csv", "token_idx,layer,expert_0,expert_1\n0,0,5,1\n"))
