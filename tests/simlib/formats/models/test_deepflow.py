from pathlib import Path

import pytest

from simlib import InputError
from simlib.formats.models.deepflow import read_gemms, read_hardware

CHIP = Path(__file__).parents[4] / "examples/gemms/chip.yaml"


def test_a_header_finds_the_sizes_among_other_columns(tmp_path):
    (tmp_path / "a.csv").write_text("Name,K,M,N,Remarks\nup,3,1,2\ndown,6,4,5,slow\n")
    with pytest.warns(UserWarning, match="not name, remarks"):
        assert read_gemms(tmp_path / "a.csv", None) == ((1, 2, 3), (4, 5, 6))


def test_a_spreadsheets_error_is_no_comment(tmp_path):
    (tmp_path / "a.csv").write_text("m,n,k\n#REF!,2,3\n4,5,6\n")
    with pytest.raises(InputError, match="line 2, column m"):
        read_gemms(tmp_path / "a.csv", None)


def test_an_optional_key_in_another_case_is_not_lost(tmp_path):
    (tmp_path / CHIP.name).write_text(CHIP.read_text().replace("util", "Util").replace("DRAM", "dram"))
    assert read_hardware(tmp_path / CHIP.name) == read_hardware(CHIP)
