import gzip
import json

import pytest

from simlib.embedding.batches import EMPTY_INDEX, INDEX_BITS
from simlib.formats.embedding.examples import ExampleReader, read_table_sizes
from simlib.spec.errors import InputError


def examples(path, sizes=None):
    return [[divmod(int(row), 2**INDEX_BITS) for row in b.rows] for b in ExampleReader(path, 1, sizes)]


def saved(tmp_path, text, name="data.txt"):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return tmp_path / name


@pytest.mark.parametrize("name", ["data.txt", "data.gz"])
@pytest.mark.parametrize(
    "text",
    [
        "Id,Label,I1,C1,C2\n7,0,,26,3\n8,1,-1,27,\n",
        '\ufeffClicks, May\r\n\r\n"c2";"c1";label\r\n3;26.0;0\r\n;;\r\n; 27;1\r\n',
        "Label,C1,C2\r\n0,0000001a,00000003\r\n1,0000001B,\r\n",
        '{"label": 0.0, "sparse": [26, 3]}\n\n{"sparse": [[27.0], null]}',
    ],
)
def test_every_form_gives_the_same_rows(tmp_path, text, name):
    assert examples(saved(tmp_path, text, name)) == [[(0, 26), (1, 3)], [(0, 27), (1, EMPTY_INDEX)]]


@pytest.mark.parametrize("label", [["1"], []])
def test_raw_criteo_has_no_header_and_may_end_in_empty_cells(tmp_path, label):
    line = "\t".join([*label, *["5", ""] * 6, "-1", *["68fd1e64"] * 25, ""])
    assert examples(saved(tmp_path, line)) == [[*((t, 0x68FD1E64) for t in range(25)), (25, EMPTY_INDEX)]]


def test_raw_criteo_may_have_a_title_but_a_bad_first_row_is_no_title(tmp_path):
    cells = "\t1" * 13 + "\tab" * 26 + "\t\n"
    assert len(examples(saved(tmp_path, f"Day 0\n0{cells}1{cells}"))) == 2
    with pytest.raises(InputError, match="line 1: Label is 'n/a'"):
        examples(saved(tmp_path, f"n/a{cells}1{cells}"))


def test_ragged_examples_make_batches_and_the_rest_is_counted(tmp_path):
    text = "\n".join(json.dumps({"sparse": s}) for s in ([[1, 2], [3]], [[], []], [4, 5]))
    reader = ExampleReader(saved(tmp_path, text), 2)
    assert ([batch.offsets.tolist() for batch in reader], reader.dropped) == ([[0, 3, 3]], 1)


def test_parts_are_read_in_numeric_order(tmp_path):
    with pytest.raises(InputError, match="has no part_0"):
        examples(tmp_path)
    for number in (10, 2, 0):
        saved(tmp_path, json.dumps({"sparse": [number]}), f"part_{number}.txt")
    assert examples(tmp_path) == [[(0, 0)], [(0, 2)], [(0, 10)]]
    saved(tmp_path, "C1\nabc\n", "part_11.txt.gz")
    with pytest.raises(InputError, match="some parts hold hashes"):
        examples(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("C1,C2\n1,2\n\n3\n", "line 4: there are 1 cells, not 2"),
        ("C1,C2\n1,2\n3,4,5\n", "line 3: there are 3 cells"),
        ("C1,C2\n1,2\n3,4a\n", "line 3: C2 is '4a'"),
        ("C1,C2\n1,-2\n", "line 2: C2 is '-2'"),
        ("C1,C2\nab,cd\nef,xyz\n", "line 3: C2 is 'xyz'"),
        ("I1,C1,C2\nx,1,2\n", "line 2: I1 is 'x'"),
        ("C1,C2\n1,2\n1,5\n", "line 3: C2 is 5, past its table's last index, 4"),
        ("C1\n1\n", "line 1: there are 1 tables, but table_sizes has 2"),
        ("C1,c1\n1,2\n", "line 1: two columns"),
        ("1,2\n", "line 1: there are 2 cells and no header"),
        ('{"sparse": [1, 2]}\n{"sparse": [1,', "line 2: Expecting"),
        ('{"sparse": [1, 2]}\n{"sparse": [1]}', "line 2: there are 1 tables"),
        ('{"sparse": [1, [2, 5]]}', "line 1: sparse[1] is 5, past"),
        ('{"sparse": [true, 2]}', "line 1: sparse[0] is True"),
        ('{"dense": []}', 'line 1: there is no "sparse"'),
        ("Id,C1,C2\n1,1,2\nTotal,1,2\n", "line 3: a row of totals"),
        ("C1,C2\n", "holds 0 examples"),
    ],
)
def test_a_fault_names_its_file_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=r"data\.txt") as caught:
        examples(saved(tmp_path, text), [10, 5])
    assert message in str(caught.value)


def test_table_sizes_are_one_to_a_line(tmp_path):
    assert read_table_sizes(saved(tmp_path, "rows\r\n1460\r\n\r\n3\r\n")) == [1460, 3]
    for bad in ("0", "2.5", "1,460", "x"):
        with pytest.raises(InputError, match="line 2"):
            read_table_sizes(saved(tmp_path, f"7\n{bad}\n"))


@pytest.mark.filterwarnings("error")
def test_avazu_has_named_categories_and_minus_one_for_a_missing_value(tmp_path):
    text = "id,click,hour,C1,banner_pos,site_id,device_ip,C20\n"
    text += "7,0,14102100,1005,0,1fbe01fe,ddd2926e,-1\n8,1,14102100,1005.0,1,1fbe01fe,96809ac8,100084\n"
    first, second = examples(saved(tmp_path, text))
    assert first[2:] == [(2, 0x1FBE01FE), (3, 0xDDD2926E), (4, EMPTY_INDEX)]
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, False, True, False, False]


def test_columns_that_are_left_out_are_named(tmp_path):
    with pytest.warns(UserWarning, match="left out: user_id, city;"):
        assert examples(saved(tmp_path, "id,label,user_id,C1,City\n1,0,77,-1,Oslo\n")) == [[(0, EMPTY_INDEX)]]
