import csv
import shutil
from pathlib import Path

import pytest
import yaml

import simlib
from simlib.formats.measured.kernels import CollectiveCall, KernelCall
from simlib.spec.operations import Collective, Gemm
from sweep import load_job
from sweep.config.presets import SHIPPED
from sweep.files import write_csv

EXAMPLES = Path(__file__).parents[3] / "examples/calibrate"
LOG = f"logs=[{EXAMPLES / 'all_reduce.log'}]"
HCCL_HEADER = "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"


def hardware_of(*words):
    return load_job(*words).hardware


def write_log(hardware, devices, nodes):
    """Write the log that this hardware would give, with a printed bandwidth that is wrong."""
    calls = [CollectiveCall(Collective("all_gather", 4**power), devices, nodes) for power in range(5, 17)]
    rows = (f"{call.collective.size_bytes} | {call.time_us(hardware)} | 1.0 | success\n" for call in calls)
    Path("timed.log").write_text(HCCL_HEADER + "".join(rows))
    return "logs=timed.log", "op=all_gather", f"world_size={devices}"


def gemm_rows(hardware, slower, source="mine"):
    shapes = [(4096, 4096, 4096), (8192, 2048, 8192), (2048, 14336, 4096), (8192, 8192, 8192)]
    return [
        {"hardware": hardware.name, "source": source, "m": m, "n": n, "k": k}
        | {"time_us": slower * KernelCall((Gemm(m, n, k),)).time_us(hardware)}
        for m, n, k in shapes
    ]


def example_runs(run_cli, *truth, slower=1.0, fuller=1.0):
    """Write the example's runs with the measurements that another cluster would give."""
    predicted = run_cli("validate", f"table={EXAMPLES / 'runs.csv'}", *truth).result["rows"]
    rows = [
        row
        | {"step_time_s": slower * guess["step_time_s"], "peak_memory_gib": fuller * guess["peak_memory_gib"]}
        for row, guess in zip(
            csv.DictReader((EXAMPLES / "runs.csv").read_text().splitlines()), predicted, strict=True
        )
    ]
    write_csv(Path("runs.csv"), rows)
    return "table=runs.csv"


@pytest.mark.parametrize(("name", "gbit"), [("h100", 200), ("ascend_910b", 25)])
def test_a_slow_network_is_recovered_and_the_node_is_left_alone(run_cli, name, gbit):
    truth = hardware_of(f"hardware={name}", f"hardware.inter_node_gbit_per_device={gbit}")
    result = run_cli("calibrate", *write_log(truth, 32, 4), f"hardware={name}").result
    fitted = hardware_of(*result["overrides"])
    assert result["error_after_percent"] < 2 < result["error_before_percent"]
    assert fitted.inter_node_gbit_per_device == pytest.approx(gbit, rel=0.05)
    assert (fitted.intra_node_gb_per_s, fitted.gemm) == (truth.intra_node_gb_per_s, truth.gemm)


def test_fast_links_move_the_rate(run_cli):
    truth = hardware_of("hardware=h100")
    result = run_cli("calibrate", *write_log(truth, 8, 1), "hardware=h800").result
    assert hardware_of(*result["overrides"]).intra_node_gb_per_s == pytest.approx(450, rel=0.05)


def test_keys_are_baked_in_and_a_stated_rate_is_held(run_cli):
    words = "hardware.inter_node_gbit_per_device=200", "hardware.hbm_gib=70", "name=ours"
    result = run_cli("calibrate", LOG, *words).result
    fitted = hardware_of(*result["overrides"])
    assert (fitted.name, fitted.hbm_gib, fitted.inter_node_gbit_per_device) == ("ours", 70, 200)
    assert fitted.links.nic_efficiency == pytest.approx(0.475, rel=0.05)
    assert "all_reduce.log" in Path(result["files"][0]).read_text().splitlines()[0]


@pytest.mark.parametrize("slower", [0.9, 2.5])
def test_three_runs_of_a_slower_cluster_carry_over_to_another_model(run_cli, slower):
    result = run_cli("calibrate", example_runs(run_cli, slower=slower)).result
    job = "model=gpt3_175b", "hardware=h100", "devices=256", "parallelism.tp=8", "parallelism.pp=8"
    before, after = (simlib.simulate(load_job(*job, *words)) for words in ((), result["overrides"]))
    assert after.step_time_s / before.step_time_s == pytest.approx(slower, rel=0.04)
    assert after.peak_memory_gib == pytest.approx(before.peak_memory_gib, rel=0.01)


def test_allocated_peaks_fit_the_memory_constants(run_cli):
    result = run_cli("calibrate", example_runs(run_cli, "framework.memory.activation_correction=1.6")).result
    memory = result["errors"][1]
    assert memory["after_percent"] < 2 < memory["before_percent"]
    # Three timed runs also set the error band, which changes no prediction.
    moved = {move["key"] for move in result["moved"] if not move["key"].startswith("accuracy.")}
    assert "memory.activation_correction" in moved and all(key.startswith("memory.") for key in moved)


def test_a_few_gemms_move_the_efficiency_and_little_else(run_cli):
    preset = hardware_of("hardware=h100")
    write_csv(Path("gemms.csv"), [*gemm_rows(preset, 1.15), {"hardware": "h100", "m": "many"}])
    done = run_cli("calibrate", "table=gemms.csv")
    fitted = hardware_of(*done.result["overrides"])
    assert "gemms.csv, line 6" in done.stderr
    assert fitted.gemm.efficiency == pytest.approx(preset.gemm.efficiency / 1.15, rel=0.02)
    assert fitted.gemm.tile_overhead_k == pytest.approx(preset.gemm.tile_overhead_k, rel=0.05)
    assert (fitted.peak_tflops, fitted.attention, fitted.links) == (989, preset.attention, preset.links)


def test_a_calibrated_file_can_be_calibrated_further(run_cli):
    first = run_cli("calibrate", LOG, "name=ours", "output_dir=conf").result
    network = hardware_of(*first["overrides"]).inter_node_gbit_per_device
    write_csv(Path("gemms.csv"), gemm_rows(hardware_of("hardware=a100"), 1.1))
    words = "table=gemms.csv", *first["overrides"], "output_dir=conf"
    assert "overwrite the input ours.yaml" in run_cli("calibrate", *words, "name=ours").refusal()
    Path("conf/hardware/upon.yaml").write_text("defaults: [ours, _self_]\nname: upon\n")
    Path("other").mkdir()
    Path("other/hardware").symlink_to("../conf/hardware")
    for more in ("hardware=upon", "output_dir=other"):
        assert "overwrite the input ours.yaml" in run_cli("calibrate", *words, "name=ours", more).refusal()
    assert "gemm.efficiency" in run_cli("calibrate", *words, "name=better", "format=table").stdout
    assert hardware_of("--config-dir=conf", "hardware=better").inter_node_gbit_per_device == network


def test_a_later_format_is_refused(run_cli):
    result = run_cli("calibrate", LOG).result
    path = Path(result["files"][0])
    path.write_text(path.read_text().replace("format_version: 1", "format_version: 2"))
    assert f"{path}: format_version is 2" in run_cli("simulate", *result["overrides"]).refusal()


def test_a_file_of_the_users_own_is_not_overwritten(run_cli):
    Path("conf/hardware").mkdir(parents=True)
    own = Path(shutil.copy(SHIPPED / "hardware/h100.yaml", "conf/hardware/ours.yaml"))
    assert (
        "`shardsweep calibrate` did not write"
        in run_cli("calibrate", LOG, "name=ours", "output_dir=conf").refusal()
    )
    assert own.read_text() == (SHIPPED / "hardware/h100.yaml").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "nothing to fit"),
        ((LOG, "name=h100"), "would hide"),
        ((LOG, "name=../up"), "begin with a letter"),
        (("logs=[absent.log]",), "absent.log"),
        (("logs=bare.log",), "give hardware=NAME"),
        (("logs=bare.log", "hardware=a100"), "give op="),
        (("logs=bare.log", "hardware=a100", "op=all_reduce"), "give world_size="),
        (("logs=bare.log", "hardware=a100", "op=all_reduce", "world_size=9"), "do not spread evenly"),
        (("table=two.csv",), "a100, h100"),
        (("table=unmeasured.csv",), "holds no measurement"),
        (("refit.data=.",), "gemms.csv"),
    ],
)
def test_refusals(run_cli, words, message):
    Path("bare.log").write_text(HCCL_HEADER + "8192 | 70.25 | 0.1 | success")
    Path("two.csv").write_text("hardware,m,n,k,time_us\na100,8,8,8,5\nh100,8,8,8,5")
    Path("unmeasured.csv").write_text("hardware,m,n,k\na100,8,8,8")
    assert message in run_cli("calibrate", *words).refusal()


def test_a_data_folder_refits_each_constant_in_the_file_that_sets_it(run_cli):
    preset = hardware_of("hardware=h800")
    write_csv(Path("data/gemms.csv"), 10 * gemm_rows(preset, 1.1) + 30 * gemm_rows(preset, 3, "old"))
    result = run_cli("calibrate", "refit.data=data", "refit.skip=[old]", "output_dir=new").result
    text, shipped = (Path(folder, "hardware/h100.yaml").read_text() for folder in ("new", SHIPPED))
    assert result["error_after_percent"] < 1
    assert yaml.safe_load(text)["gemm"]["efficiency"] == pytest.approx(preset.gemm.efficiency / 1.1, rel=0.03)
    assert yaml.safe_load(text)["links"] == yaml.safe_load(shipped)["links"]
    assert [line.partition("#")[2] for line in text.splitlines()] == [
        line.partition("#")[2] for line in shipped.splitlines()
    ]


def test_a_calibrated_rate_overrules_a_tables_nominal_one(run_cli):
    fitted = run_cli("calibrate", LOG, "hardware.inter_node_gbit_per_device=50").result["overrides"]
    row = {"op": "all_reduce", "devices": 16, "bytes": 2**30}
    write_csv(Path("t.csv"), [row, row | {"inter_node_gbit_per_device": 200}])
    silent, stated = run_cli("validate", "table=t.csv", *fitted).result["rows"]
    assert silent["time_us"] == stated["time_us"]


def test_doubtful_measurements_are_pointed_out_and_an_earlier_fit_is_kept(run_cli):
    runs = Path(__file__).parents[3] / "examples/calibrate/runs.csv"
    assert "of hardware h100, a100" in run_cli("calibrate", LOG, f"table={runs}").refusal()
    assert "warning" not in run_cli("calibrate", f"table={runs}", "output_dir=conf").stderr
    first = Path("conf/framework/calibrated.yaml").read_text()
    Path("ms.csv").write_text(runs.read_text().replace(",10.9,", ",10900,").replace(",8.6,", ",8600,"))
    warned = run_cli("calibrate", "table=ms.csv", "output_dir=conf").stderr
    assert "in seconds?" in warned and "ms.csv: the fit cannot explain line 2, line 3," in warned
    assert Path("conf/framework/calibrated.yaml.previous").read_text() == first


def write_benchmarks(device, nodes, per_node, **bus_gb_per_s):
    """Write an nccl-tests log in which each named program reaches one bus bandwidth."""
    ranks, lines = nodes * per_node, []
    for program, gb_per_s in bus_gb_per_s.items():
        lines.append(f"# Collective test starting: {program}_perf")
        lines += [f"# Rank {r} Pid 1 on n{r // per_node} device 0 [0x1b] {device}" for r in range(ranks)]
        lines.append("# size time algbw")
        passes = 2 * (ranks - 1) / ranks if program == "all_reduce" else 1
        lines += [f"{2**power} {passes * 2**power / gb_per_s / 1e3} 1" for power in range(31, 34)]
    lines.append("n0:1:1 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 8 datatype 7 ")
    Path("bench.log").write_text("\n".join(lines) + "op 0 root 0 comm 0x2 [nranks=2] stream 0x3\n")
    return "logs=bench.log"


def test_a_collective_that_is_slow_on_its_own_is_named_and_leaves_the_network_alone(run_cli):
    done = run_cli("calibrate", write_benchmarks("NVIDIA H100", 4, 8, all_reduce=360, sendrecv=15))
    assert done.result["error_after_percent"] <= done.result["error_before_percent"]
    assert hardware_of(*done.result["overrides"]).inter_node_gbit_per_device == 400
    assert "bench.log: the fit cannot explain line 72, line 73, line 74, measured at 3." in done.stderr


def test_a_fit_that_is_worse_than_its_start_is_not_written(run_cli):
    """Three of five repeats are slow. The robust loss sides with them, which raises the mean error."""
    preset = hardware_of("hardware=h100")
    write_csv(Path("gemms.csv"), [gemm_rows(preset, slower)[0] for slower in (1, 1, 4, 4, 4)])
    done = run_cli("calibrate", "table=gemms.csv")
    assert done.result["error_after_percent"] == done.result["error_before_percent"]
    assert not done.result["moved"]
    assert "which is kept" in done.stderr
    assert "line 4, line 5, line 6, measured at 4.00 times" in done.stderr


@pytest.mark.parametrize("words", [(), ("hardware=b200", "hardware.devices_per_node=4")])
def test_nvlink_across_a_rack_is_no_nic(run_cli, words):
    result = run_cli("calibrate", write_benchmarks("NVIDIA GB200", 18, 4, all_reduce=830), *words).result
    fitted = hardware_of(*result["overrides"])
    assert (fitted.nodes_per_supernode, fitted.inter_node_gbit_per_device) == (18, 400)
    assert result["error_after_percent"] < 5
