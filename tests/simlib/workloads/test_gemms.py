import csv
from pathlib import Path

import pytest

import sweep
from simlib import InputError
from simlib.formats.models.deepflow import read_gemms

EXAMPLES = Path(__file__).parents[3] / "examples/gemms"
M, N, K = 16384, 8192, 4096
JOB = ("model=gemms", "model.path=mat_dims.txt", "devices=16", "output_dir=out", "plots=false")


@pytest.fixture
def row(run_cli, tmp_path):
    def row(*words):
        (tmp_path / "mat_dims.txt").write_text(f"{M} {N} {K}\n")
        assert run_cli("simulate", *JOB, *words).result["params"] == N * K
        (only,) = csv.DictReader((tmp_path / "out/gemms.csv").read_text().splitlines())
        return only

    return row


def sizes(row):
    return [int(row[f"{name}_bytes"]) for name in ("forward", "input_grad", "weight_grad", "gradient_sync")]


def test_rc_collectives_under_each_preset(row):
    assert sizes(row("parallelism=data")) == [0, 0, 0, 2 * K * N]
    assert sizes(row("parallelism=model")) == [2 * M * N, 2 * M * K, 0, 0]
    hybrid = row("parallelism=hybrid")
    assert sizes(hybrid) == [M * N, M * K, 0, 2 * K * N // 8]
    assert (hybrid["forward_collectives"], hybrid["input_grad_collectives"]) == ("all_gather", "all_reduce")
    at_peak_s = 2 * M * N * K / 16 / 312e12
    assert all(
        at_peak_s < float(hybrid[f"{name}_gemm_s"]) < 1.8 * at_peak_s for name in ("forward", "weight_grad")
    )


def test_cr_with_kp2_of_one_is_deepflows(row):
    inner = row("parallelism.split=CR", "parallelism.kp1=16")
    assert sizes(inner) == [2 * M * N, 2 * M * N, 0, 0]
    assert (inner["forward_collectives"], inner["input_grad_collectives"]) == ("reduce_scatter", "all_gather")


def test_the_order_swaps_n_and_k(row):
    assert [row("model.order=mkn")[name] for name in "mnk"] == [str(M), str(K), str(N)]


def test_a_search_covers_both_splits_and_loses_no_work(run_cli, tmp_path):
    found = run_cli(
        "search", "model=gemms", f"model.path={EXAMPLES / 'mat_dims.txt'}", "devices=4", "search=exhaustive"
    ).result
    assert {result["parallelism"]["split"] for result in found["top"]} == {"RC", "CR"} and found["proved"]
    assert run_cli("simulate", *found["best"]["overrides"]).result == found["best"]
    (tmp_path / "mat_dims.txt").write_text("64 64 64\n64 50257 64\n")
    assert "GEMM 2: n=50257" in run_cli("simulate", *JOB, "parallelism=model").refusal()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff19660800000 2 3\r\n\r\n",
        "My sizes\nM;K;N\n19660800000;3;2\n",
        "# sizes, as saved\n# dim_m dim_k dim_n\n19660800000 3 2",
    ],
)
def test_a_list_as_people_save_it(text, tmp_path):
    (tmp_path / "list").write_bytes(text.encode())
    assert read_gemms(tmp_path / "list", None) == ((19660800000, 2, 3),)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 2 3\n4 5\n", "line 2: 2 fields"),
        ("1 0 3", "column n is 0"),
        ("6x4 2 3\n1 2 3", "line 1"),
        ("1 2 x", "column k"),
        ("m n k", "should list"),
    ],
)
def test_a_bad_line_is_named(text, words, tmp_path):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=words):
        read_gemms(tmp_path / "list", None)


def test_a_deepflow_hardware_file_sets_the_chip_and_keys_set_the_links(tmp_path):
    hardware = sweep.load_job(
        f"hardware.deepflow={EXAMPLES / 'chip.yaml'}", "hardware.intra_node_gb_per_s=77"
    ).hardware
    assert (hardware.peak_tflops, hardware.hbm_gb_per_s) == pytest.approx((786.432, 3 * 1024**4 / 1e9))
    assert (hardware.hbm_gib, hardware.gemm.efficiency, hardware.intra_node_gb_per_s) == (96, 0.8, 77)
    (tmp_path / "derived.yaml").write_text(
        (EXAMPLES / "chip.yaml").read_text().replace("num_bundles", "area")
    )
    with pytest.raises(InputError, match=r"no tech_param\.core\.num_bundles"):
        sweep.load_job(f"hardware.deepflow={tmp_path / 'derived.yaml'}")
