from dataclasses import replace
from math import inf, log

import pytest

from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.measurements import BadRow, read_measurements, time_observations, time_of
from sweep.config.arguments import Arguments
from tests.fuzzing import fuzz

PRESETS = Presets()
ON_A100 = Presets(Arguments({"hardware": "a100"}))
HEADER = "hardware,m,n,k,time_us,source\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_measurements(tmp_path / "t.csv", PRESETS)

    return read


def test_a_spreadsheets_file_reads_as_the_clean_one(read):
    (clean,) = read(HEADER + "a100_40gb,64,128,256,7.5,\n").rows
    (saved,) = read("\ufeffOur GEMMs\n\nK;N;M;Hardware;Time (us)\n;;;;\n256;128;64;A100-40GB;7,5\n").rows
    assert saved == replace(clean, line=5)


def test_a_row_with_too_many_cells_loses_no_other(read):
    long, good = read(HEADER + "a100,1,1,1,5,one, two\na100,1,1,1,5,one\n").rows
    assert isinstance(long, BadRow) and "line 2: more cells" in long.message
    assert good.time_us == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a100,1,1,1\n", "has no header"),
        (HEADER, "no rows below its header"),
        ("hardware,m,n,time_us\na100,1,1,1\n", "line 1: a table of gemms also needs the columns k"),
        ("Title\nhardware,m,n,k,time_ms\n", "line 2: unknown column time_ms .* did you mean time_us"),
        ("hardware,m,n,k,k\na100,1,1,1,1\n", "two columns are called k"),
    ],
)
def test_a_bad_header_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_large_source_weighs_as_ten_rows_and_an_untimed_row_as_none(read):
    found = read(HEADER + "a100,64,64,64,5,big\n" * 40 + "a100,64,64,64,5,small\na100,64,64,64,,small\n")
    assert [each.weight for each in time_observations(found.samples)] == [0.25] * 40 + [1]


def test_a_residual_follows_the_constants_that_it_is_given(read):
    (sample,) = read(HEADER + "a100,8192,8192,8192,4000,\n").samples
    (observation,) = time_observations([sample])
    own = observation.residual(sample.hardware, sample.framework)
    slower = replace(sample.hardware, peak_tflops=sample.hardware.peak_tflops / 2)
    assert own == pytest.approx(log(sample.predict() / 4000))
    assert observation.residual(slower, sample.framework) - own == pytest.approx(log(2), abs=0.05)


def test_a_table_of_many_spellings_or_rows_is_refused_before_any_preset_is_composed(tmp_path, monkeypatch):
    monkeypatch.setattr(Presets, "__call__", None)
    for rows, message in [
        ([f"a100{'!' * n},1,1,1" for n in range(200)], "128 pairs"),
        ("1" * 100_001, "rows"),
    ]:
        (tmp_path / "t.csv").write_text(HEADER + "\n".join(rows))
        with pytest.raises(InputError, match=message):
            read_measurements(tmp_path / "t.csv", PRESETS)


@pytest.mark.parametrize(
    "text",
    [
        "dtype,m,n,k,time_us\nbf16,64,128,256,7.5\n",
        "batch,seq_len,heads,kv_heads,head_dim,causal,pass,time_us\n1,4096,32,8,128,true,fwd_bwd,750\n",
        "op;devices;nodes;devices_per_node;inter_node_gbit_per_device;bytes;time_us\nall_reduce;8;2;4;12,5;64;9",
        "devices,layers,hidden,ffn_hidden,heads,kv_heads,vocab,seq_len,global_batch,tp,pp,vpp,micro_batch,zero,"
        "recompute,experts,top_k,ep,dense_layers,layers_per_stage,mla,step_time_s\n"
        "8,8,512,2048,8,8,1024,128,16,2,2,1,1,1,full,4,2,2,1,3/5,kv_rank=32 qk_dim=48 v_dim=32,0.5\n",
    ],
    ids=["gemms", "attention", "collectives", "runs"],
)
def test_fuzzed_rows_are_predicted_or_refused(tmp_path, text):
    def predict(path):
        for sample in read_measurements(path, ON_A100).samples:
            assert 0 <= time_of(sample.predict()) < inf

    (tmp_path / "t.csv").write_text(text)
    fuzz(tmp_path / "t.csv", predict)
