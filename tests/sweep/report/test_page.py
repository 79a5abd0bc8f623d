import re
import shutil
from base64 import b64encode
from dataclasses import replace

import pytest

from sweep.report import page as report
from sweep.report.answer import answer_of
from sweep.report.layout_map import layout_maps
from sweep.report.page import write_report
from sweep.report.records import ranked

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<b id="mine">R&D</b> {{ 1 + 1 }} </pre></script>'


def page_of(entries, folder, baseline=None):
    write_report(answer_of("a job", entries, baseline), folder)
    return (folder / "report.html").read_text(encoding="utf-8")


def but(entry, **fields):
    return replace(entry, result=replace(entry.result, **fields))


def is_inlined(plot, html):
    return b64encode(plot.read_bytes()).decode() in html


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Open a folder's report on a phone's screen, and see that it raises no error and asks for nothing."""
    page = browser.new_page(viewport={"width": 380, "height": 800}, offline=True)
    problems = []
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.url.endswith("/report.html") or problems.append(r.url))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        return page

    yield open_report
    page.close()
    assert problems == []


def test_a_grids_report_sorts_and_shows_the_folders_plots(run_cli, visit, tmp_path):
    job = ("model=qwen3_30b_a3b", "model.layers=4", "hardware=h100", "devices=16", "train.global_batch=32")
    done = run_cli("simulate", "-m", *job, "parallelism.ep=16,3,2", "output_dir=out")
    assert done.code == 0, done.stderr
    page = visit(tmp_path / "out")

    def column(number):
        return page.locator(f"#ranking tbody td:nth-child({number})").all_inner_texts()

    times = [f"{time_s:.3f}" for time_s in sorted(filter(None, (o["step_time_s"] for o in done.objects)))]
    assert column(3) == [*times, ""] and len(set(times)) == 2
    page.get_by_role("button", name="Step (s)").click()
    page.get_by_role("button", name="Step (s)").click()
    assert column(3) == [*reversed(times), ""]
    page.get_by_role("button", name="Layout").click()
    assert [name.split("-")[2] for name in column(2)] == ["ep2", "ep3", "ep16"]

    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert sections == ["recommendation", "why", "ranking", "parts", "experts", "map"]
    assert page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth > 0)") == [True] * 3
    best = min(range(3), key=lambda number: done.objects[number]["step_time_s"] or float("inf"))
    for plot in ("step_time.png", "time_by_part.png", "memory_by_part.png"):
        assert is_inlined(tmp_path / "out" / plot, page.content())
    for end_s in done.objects[best]["step_time_band_s"]:
        assert report.duration(end_s) in page.inner_text("#recommendation")


def test_names_and_launch_files_stay_text(make_entry, visit, tmp_path):
    entries = [
        but(make_entry(2.0, varied={"model.name": MARKUP}), unvalidated=MARKUP),
        but(make_entry(1.0, pp=2, varied={"model.name": MARKUP}), unlaunchable=MARKUP),
        make_entry(3.0, varied={"model.name": "long" * 40}),
        but(make_entry(status="invalid", pp=3, varied={"model.name": MARKUP}), reason=MARKUP),
    ]
    launch = f"torchrun \\\n  --save '{MARKUP}'\n"
    (tmp_path / "launch.sh").write_text(launch)
    write_report(answer_of(MARKUP, entries), tmp_path, [tmp_path / "launch.sh"])
    page = visit(tmp_path)
    assert (page.title(), page.inner_text("h1"), page.text_content("#launch")) == (MARKUP, MARKUP, launch)
    assert page.locator(".caveat").all_inner_texts() == [
        f"Not the fastest: The fastest layout cannot be launched: {MARKUP}.",
        f"Unvalidated: {MARKUP}",
    ]
    assert page.locator("#mine").count() == 0
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == launch


def test_a_recommendation_that_is_not_the_fastest_has_its_own_timeline(make_entry, tmp_path):
    fastest, safe = but(make_entry(1.9, split="CR", kp1=2, kp2=2), step_time_error=0.1), make_entry(2.0, pp=2)
    entries = [fastest, make_entry(1.95, split="CR", kp1=4), safe, replace(safe), make_entry(2.1, pp=4)]
    html = page_of(entries, tmp_path, baseline=make_entry(3.0, pp=8))
    assert '<p class="name">tp1-pp2-mb1-z0</p>' in html and "Not the fastest" in html
    assert "1.50 times as fast" in html
    assert re.findall("Against (.*)-mb1", html) == [
        "your present layout, tp1-pp8",
        "kp1_2-kp2_2-pp1",
        "tp1-pp4",
    ]
    assert "5 of 5" in html and safe.command() in html
    assert is_inlined(tmp_path / "pipeline_recommended.png", html)


def test_close_calls_are_marked_within_each_job(make_entry, tmp_path):
    runs = [("h100", 1, 1.0), ("h100", 2, 1.02), ("h800", 1, 1.03), ("h800", 2, 1.07), ("h100", 4, 1.2)]
    entries = [
        but(make_entry(time_s, pp=pp, varied={"hardware": name}), too_close_within=0.05)
        for name, pp, time_s in runs
    ]
    html = page_of(entries, tmp_path)
    assert [rank for rank in range(1, 6) if f">≈{rank}<" in html] == [2, 4]


@pytest.mark.parametrize("status", ["oom", "invalid"])
def test_with_nothing_that_fits_the_page_gives_the_reasons(make_entry, tmp_path, status):
    (tmp_path / "time_by_part.png").write_bytes(b"from an earlier run")
    entry = make_entry(status=status)
    html = page_of([entry], tmp_path)
    assert "No layout can be recommended" in html and entry.result.reason in html
    assert b64encode(b"from an earlier run").decode() not in html


def test_an_invalid_baseline_is_explained_and_outlasts_the_cut(make_entry, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_ROWS", 2)
    entries = [make_entry(1.0 + size, micro_batch=size) for size in range(1, 6)]
    html = page_of(entries, tmp_path, baseline=make_entry(status="invalid", kp2=3))
    assert "tp3-pp1-mb1-z0, is invalid" in html and "Only 3 rows are shown" in html and ">yours<" in html


def test_the_map_keeps_the_best_that_fits_of_each_shape(make_entry):
    entries = [
        make_entry(1.0, "oom", kp2=2),
        make_entry(2.5, kp2=2, zero=3),
        make_entry(3.0, kp2=2, zero=2),
        make_entry(2.0, split="CR", kp2=2, pp=4),
        make_entry(status="invalid", pp=3),
    ]
    (only,) = layout_maps(ranked(entries))
    assert only.pps == [1, 4]
    assert only.rows == {("RC", 1, 2): {1: (entries[1], 0.5)}, ("CR", 1, 2): {4: (entries[3], 1)}}


def test_a_grid_without_plots_has_no_report(run_cli, tmp_path):
    assert run_cli("simulate", "-m", "devices=8,16", "plots=false", "output_dir=out").code == 0
    assert (tmp_path / "out/ranking.csv").exists() and not (tmp_path / "out/report.html").exists()
