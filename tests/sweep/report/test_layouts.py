import shlex
import sys
from dataclasses import replace

from sweep.report import layouts, terminal
from sweep.report.answer import answer_of


def test_an_entry_shows_its_parts_and_what_cannot_be_launched(make_entry, capsys):
    entry = make_entry(status="oom")
    layouts.print_entry(replace(entry, result=replace(entry.result, unlaunchable="no ZeRO 3")))
    out = capsys.readouterr().out
    assert ["pipeline", "bubble", "0.500", "25.0%"] in [line.split() for line in out.splitlines()]
    assert "needs 90 GiB" in out and "no ZeRO 3" in out
    assert "expert" not in out


def test_a_step_of_milliseconds_keeps_its_digits(make_entry, capsys):
    entry = make_entry()
    layouts.print_entry(replace(entry, result=replace(entry.result, breakdown_s={"compute": 0.00025})))
    assert "0.000250" in capsys.readouterr().out


def test_a_ranking_is_in_order_and_fits_80_columns(make_entry, capsys):
    def entry(hardware, *args, **knobs):
        return make_entry(*args, varied={"hardware": hardware}, zero=1, **knobs)

    entries = [
        entry("a100", 0, "invalid", kp2=3),
        entry("a100", 1.0, "oom", kp2=2),
        entry("ascend_910b", 1234.5, kp2=8, pp=4, vpp=2, recompute="selective"),
        entry("a100", 2.25, kp1=2, kp2=4, micro_batch=2),
    ]
    layouts.print_ranking(answer_of("Grid", entries))
    out = capsys.readouterr().out
    places = [out.index(text) for text in ("2.250", "1,234", " oom", " invalid", "[bold]32[/bold]")]
    assert places == sorted(places)
    assert all(word in out for word in ("kp1", "cp", "kp2", "tp", "ascend_910b", "z1"))
    assert "placement" not in out
    assert max(len(line) for line in out.splitlines()) <= 80


def test_a_wide_table_cuts_nothing(capsys):
    terminal.print_table("[red]wide", [{f"[{i}]": 123_456_789 + i for i in range(20)}])
    title, heading, _, row = capsys.readouterr().out.splitlines()[:4]
    assert title == "[red]wide"
    assert heading.split() == [f"[{i}]" for i in range(20)]
    assert row.split() == [f"{123_456_789 + i:,}" for i in range(20)]


def test_a_command_is_one_line_that_a_shell_splits_back(make_entry):
    overrides = ["model.path='/my files/$x.json'", f"parallelism.stages=[{','.join('5' * 80)}]"]
    (line,) = make_entry(overrides=overrides, pp=2, stages=(5, 5)).command().splitlines()
    assert shlex.split(line) == ["shardsweep", "simulate", *overrides]


def test_messages_are_literal_and_on_stderr(capsys):
    terminal.note("[/oops] :smile:")
    terminal.print_error("name\x1b[2J")
    assert tuple(capsys.readouterr()) == ("", "[/oops] :smile:\nname\\x1b[2J\n")


def test_progress_shows_only_on_a_terminal(capsys, monkeypatch):
    def shown():
        with terminal.progress() as update:
            update("trials", 3, 40)
        return tuple(capsys.readouterr())

    assert shown() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    out, err = shown()
    assert out == "" and "trials" in err and "3/40" in err
