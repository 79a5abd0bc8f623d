import gzip
import os
from pathlib import Path

import pytest

from simlib.formats import files
from simlib.formats.lines import read_lines
from simlib.formats.text import read_json, read_text, read_yaml
from simlib.spec.errors import InputError

MAKERS = {
    "No such file": lambda path: None,
    "is a folder": Path.mkdir,
    "is a pipe": os.mkfifo,
    "or a device": lambda path: path.symlink_to(os.devnull),
    "damaged gzip": lambda path: path.write_bytes(gzip.compress(b"text")[:-4]),
    "200 times its size": lambda path: path.write_bytes(gzip.compress(b"\n" * 2**19)),
    "UTF-16": lambda path: path.write_text("text", "utf-16"),
    "save it as UTF-8": lambda path: path.write_text("text", "utf-16-le"),
}


@pytest.mark.parametrize("read", [read_text, lambda path: list(read_lines(path))], ids=["whole", "stream"])
@pytest.mark.parametrize("cause", MAKERS)
def test_what_cannot_be_read_is_named_with_its_cause(tmp_path, monkeypatch, read, cause):
    monkeypatch.setattr(files, "FREE_GZIP_BYTES", 1000)
    MAKERS[cause](tmp_path / "input")
    with pytest.raises(InputError, match=f"input.*{cause}"):
        read(tmp_path / "input")


def test_an_unreadable_file_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o755)
    Path("input").touch(0o200)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may read every file
    try:
        with pytest.raises(InputError, match="cannot be read: Permission denied"):
            read_text(Path("input"))
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_line_end_is_a_newline_and_lines_keep_their_numbers(tmp_path, pack):
    (tmp_path / "input").write_bytes(pack("\ufeffa\r\n \rb\n".encode()))
    assert read_text(tmp_path / "input") == "a\n \nb\n"
    assert list(read_lines(tmp_path / "input")) == [(1, "a"), (3, "b")]


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_yaml, "a: &a [*a]", "aliases written out"),
        (read_yaml, "a: !!bool maybe", "tagged value is malformed"),
        (read_yaml, "!!set {a, b}", "key: value"),
        (read_yaml, "a: 1\nb: \x1b[0m", "line 2 has a control character"),
        (read_json, "[" * 9999, "nested too deeply"),
    ],
    ids=range(5),
)
def test_a_faulty_tree_names_its_cause(tmp_path, read, text, cause):
    (tmp_path / "input").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "input")
