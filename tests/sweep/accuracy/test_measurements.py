from dataclasses import replace
from math import log

import pytest

from simlib.spec.errors import InputError
from sweep.accuracy.base_jobs import Presets
from sweep.accuracy.measurements import BadRow, read_measurements, time_observations

PRESETS = Presets()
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
