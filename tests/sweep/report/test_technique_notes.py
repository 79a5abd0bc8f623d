"""Each technique shows in a layout's name, the tables, the page, the CSV and MLflow."""

import csv
from dataclasses import replace
from functools import cache

import pytest

import simlib
from simlib.spec.offload import OFFLOADS
from sweep.config.arguments import Arguments
from sweep.config.keys import JobKeys
from sweep.config.request import load_request
from sweep.report.answer import answer_of
from sweep.report.artifacts import write_ranking
from sweep.report.explanation import compare
from sweep.report.layouts import print_entry, print_ranking
from sweep.report.names import layout_name
from sweep.report.page import write_report
from sweep.report.records import entry_of
from sweep.report.study_plots import study_of
from sweep.report.summary import print_recommendation
from sweep.tracking.columns import metrics_of, params_of

JOB = {"model": "llama3_8b", "hardware": "h100", "devices": "16", "framework": "generic"}
JOB |= {"parallelism.zero": "3", "parallelism.recompute": "full"}
TUNING = ("train.lora_rank=16", "train.base_dtype=nf4", "train.optimizer=adam_8bit", "train.document_len=512")


@cache
def entry(*words):
    texts = JOB | dict(word.split("=") for word in words)
    values = {key: int(text) if text.isdigit() else text for key, text in texts.items()}
    request = load_request(JobKeys, Arguments(values))
    return entry_of(request, simlib.simulate(request.job))


def print_answer(entries):
    print_recommendation(answer := answer_of("Grid", entries))
    print_ranking(answer)


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_layouts_that_differ_in_one_technique_differ_in_name():
    layout = simlib.Parallelism.filled(kp1=8, cp_algo="hybrid", zero=3)
    layouts = [layout.but(offload=offload) for offload in OFFLOADS]
    layouts += [layout.but(**{knob: size}) for knob in ("shard_group", "ulysses_degree") for size in (2, 4)]
    assert len(set(map(layout_name, layouts))) == len(layouts)


def test_a_plain_job_shows_no_technique(capsys):
    print_entry(entry())
    print_answer([entry(), entry("parallelism.micro_batch=2")])
    out = printed(capsys)
    assert not [word for word in ("offload", "shard", "ulysses", "LoRA", "GiB of", "rack") if word in out]


def test_a_table_tells_techniques_apart(capsys):
    rows = [entry(), entry("parallelism.shard_group=8"), entry("parallelism.offload=optimizer")]
    print_answer(rows)
    out = printed(capsys)
    assert all(text in out for text in ("z3 full", "z3 shard8 full", "z3 full offload_opt", "host"))


def test_offload_is_told_with_its_time_and_its_host_memory(capsys):
    offloaded = entry("parallelism.offload=optimizer")
    print_entry(offloaded)
    host_gib = offloaded.result.host_memory_gib
    assert f"takes {host_gib:.1f} GiB of a node's 2,048 GiB" in printed(capsys)
    assert metrics_of(offloaded)["usage.host_memory_gib"] == host_gib
    sentences = " ".join(compare(entry(), offloaded).sentences)
    assert "on offloading to the host" in sentences and "less of a node's host memory" in sentences


def test_fine_tuning_is_told_everywhere(tmp_path, capsys):
    tuned = entry(*TUNING)
    print_entry(tuned)
    one = printed(capsys)
    print_answer([tuned])
    write_report(answer_of("a job", [tuned]), tmp_path)
    for text in (one, printed(capsys), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert all(words in text for words in ("41,943,040 parameters", "nf4", "adam_8bit", "512 tokens"))
    write_ranking(answer_of("a job", [tuned]), tmp_path)
    (row,) = csv.DictReader((tmp_path / "ranking.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["train.lora_rank"], row["trainable_params"]) == ("16", "41943040")
    assert params_of(tuned)["job.train.base_dtype"] == "nf4"


def test_a_grid_over_adapters_counts_each_rows_own(capsys):
    rows = [replace(entry(f"train.lora_rank={r}"), varied={"train.lora_rank": r}) for r in ("8", "16")]
    print_ranking(answer_of("Grid", rows))
    out = printed(capsys)
    assert "20,971,520" in out and "41,943,040" in out and "LoRA of rank" not in out
    assert rows[0].name().endswith(" lora_rank=8")


def test_a_study_plots_a_knob_that_is_a_count_or_none():
    study = study_of([entry().result, entry("parallelism.shard_group=8").result])
    assert [trial.params for trial in study.trials] == [{"shard_group": "all"}, {"shard_group": 8}]


@pytest.mark.parametrize(("devices", "is_told"), [(256, True), (64, False)])
def test_idle_devices_of_a_rack_are_told(devices, is_told, capsys):
    print_answer([entry("hardware=gb200", f"devices={devices}", "train.global_batch=256")])
    assert ("--segment=16), which leaves 8 of a rack's 72 devices idle" in printed(capsys)) == is_told
