import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simlib.formats.table import read_table
from simlib.spec.errors import InputError


def table_of(tmp_path, text, **options):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", **options)


def times(table):
    records = table.records_below(table.first_row(lambda row: "time_s" in row.names))
    return [(cells["name"], table.number(cells["time_s"], line, "time_s")) for line, cells in records]


@pytest.mark.parametrize(
    "text",
    [
        "name,time_s\na,1.5\nb,1234.125",
        "\ufeffName;Time (s)\r\na;1,5\r\nb;1234,125\r\n",
        "name\ttime_s\ra\t1.5\rb\t1,234.125\r",
        "Runs, as of May\n\n;;\n;NAME;TIME_S;\n;a;1,5;\n;;;\n;b;1.234,125;\n",
        'name, time_s\n"a", "1,5"\nb, "1 234,125"\n',
        "name  time_s\na     15e-1\nb     +1234.125\n",
    ],
)
def test_every_way_of_saving_gives_the_same_records(tmp_path, text):
    assert times(table_of(tmp_path, text)) == [("a", 1.5), ("b", 1234.125)]


def test_rows_keep_their_lines(tmp_path):
    table = table_of(tmp_path, 'Title\n\na,b\n"two\nlines",1\n\nc,\n')
    assert [row.line for row in table.rows] == [1, 3, 4, 7]
    assert table.records_below(1)[-1] == (7, {"a": "c", "b": ""})


def test_other_cells_settle_three_decimals(tmp_path):
    assert times(table_of(tmp_path, "name;time_s\na;1,234\nb;0,5"))[0][1] == 1.234
    assert times(table_of(tmp_path, "name;time_s\na;1.234\nb;1.000.000"))[0][1] == 1234
    assert times(table_of(tmp_path, "name,time_s\na,1.234"))[0][1] == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;time_s\na;1,234", "line 2, column time_s: 1,234 may mean 1.234 or 1234"),
        ("name;time_s\na;1.234", "may mean"),
        ("name,time_s\n\na,fast", "line 3, column time_s is 'fast'"),
        ("name,time_s\na,1_0", "give a number"),
        ("name,time_s\na", "is empty"),
        ("name,time_s\na,1,5", "line 2: cell 3 lies beyond"),
        ('name,time_s,note\na,1,"5 inch\nb,2,', "line 2: a quote is not closed"),
        ("name,time_s,Name\na,1,b", "two columns are called name"),
        ("\n,,\n", "is empty"),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        times(table_of(tmp_path, text))


def test_a_header_may_be_absent_and_a_spreadsheets_error_is_no_comment(tmp_path):
    table = table_of(tmp_path, "# sizes\n#DIV/0!,1\n", comment="#")
    assert table.rows == [(2, ["#DIV/0!", "1"])]
    assert table.first_row(lambda row: "time_s" in row.names) is None


def test_size_is_limited(tmp_path):
    with pytest.raises(InputError, match="at most 2,097,152 lines"):
        table_of(tmp_path, "\n" * (2**21 + 1))
    with pytest.raises(InputError, match="8,388,608 cells"):
        table_of(tmp_path, ",".join(f"c{n}" for n in range(3000)) + "\n1" * 3000).records_below(0)
    with pytest.raises(InputError, match="at most 10 bytes"):
        table_of(tmp_path, "1,2\n" * 3, max_bytes=10)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(
        st.tuples(st.from_regex(r'a[a-z,;\t" ]{0,6}z', fullmatch=True), st.floats(0, 1e9)), min_size=1
    ),
    separator=st.sampled_from(",;\t"),
)
def test_quoted_text_and_numbers_come_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("name", "time_s"), ("first", 0.5), *rows])
    assert times(table_of(tmp_path_factory.getbasetemp(), text.getvalue()))[1:] == rows


def test_semicolons_in_every_rows_notes_do_not_separate(tmp_path):
    (tmp_path / "t.csv").write_text("m,time_us,notes\n1,20,warm; eager\n2,30,cold; eager\n")
    assert read_table(tmp_path / "t.csv").rows[1].cells == ["1", "20", "warm; eager"]
