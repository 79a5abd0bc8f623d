import pytest

from simlib.formats import traces
from simlib.formats.traces import registry
from simlib.formats.traces.trace import Target
from simlib.spec.errors import InputError

NEW_FORMAT = """
from simlib.formats.lines import read_lines
from simlib.formats.traces.trace import TraceFormat
from simlib.graph.log import LoggedCall
from simlib.graph.recorder import Recorder


def read_log(path, target):
    recorder = Recorder(path)
    for _, line in read_lines(path):
        recorder.add(LoggedCall("sum", int(line.split()[1]), "all_reduce"))
    return recorder.finish()


FORMAT = TraceFormat("A list of sums", lambda head: head.startswith(b"sum "), read_log=read_log)
"""


def test_a_new_format_is_one_file_and_one_line(tmp_path, monkeypatch, run_cli):
    (tmp_path / "sums.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(traces, "__path__", [*traces.__path__, str(tmp_path)])
    monkeypatch.setitem(registry.FORMATS, "sums", "sums")
    (tmp_path / "run.txt").write_text("sum 1000\nsum 24\n")
    result = run_cli("replay", "trace=run.txt", "devices=8", "plots=false").result
    assert result["trace_format"] == "A list of sums"
    assert (result["ops"]["sum"]["count"], result["ops"]["sum"]["bytes"]) == (2, 1024)
    assert result["time_s"] > 0


def test_a_key_that_the_format_does_not_read_is_pointed_out(tmp_path):
    path = tmp_path / "workload"
    path.write_text("MICRO\n1\na -1 0 NONE 0 0 NONE 0 0 ALLREDUCE 8 0\n")
    with pytest.warns(UserWarning, match="step_calls= has no effect on ASTRA-sim's"):
        registry.format_of(path).read(path, Target(devices=2, step_calls=3))


def test_a_log_is_looked_for_only_so_far(tmp_path, monkeypatch):
    path = tmp_path / "output"
    path.write_text(
        "node7\n8\n" + "loading\n" * 2**16 + "comm op: send | time (ms): 1.00 | msg size: 4.0 B\n"
    )
    assert registry.format_of(path).name == "DeepSpeed's verbose log"
    monkeypatch.setattr(registry, "SEARCHED_BYTES", 2**18)
    with pytest.raises(InputError, match="name its format with trace_format="):
        registry.format_of(path)
