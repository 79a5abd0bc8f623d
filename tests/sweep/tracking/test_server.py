import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from simlib.spec.errors import InputError
from sweep.config.tracking import UI_PORT
from sweep.tracking import TrackingSettings
from sweep.tracking.server import serve

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def ui(port):
    """Yield the link that the UI prints, and see that SIGTERM stops it cleanly."""
    code = f"from sweep.tracking import TrackingSettings, server; server.serve(TrackingSettings(), {port})"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
def test_the_printed_link_compares_a_searchs_trials(store, run_cli, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    job = ["model=llama3_8b", "hardware=a100", "devices=16", "train.global_batch=64", "train.seq_len=4096"]
    done = run_cli("search", *job, "search.trials=5", "tracking=mlflow", "tracking.run_name=my search")
    assert done.code == 0, done.stderr
    trials = store.client.search_runs(
        [store.experiment_id("shardsweep")],
        "tags.status = 'ok'",
        max_results=10,
        order_by=["metrics.step_time_s"],
    )
    assert len(trials) == 10
    port = free_port()
    link = re.search(r"http://\S+/runs/\S+", done.stderr)[0].replace(f":{UI_PORT}/", f":{port}/")

    with ui(port) as table_link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1600, "height": 1400})
        outside = []
        page.route(
            re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda r: (outside.append(r.request.url), r.abort())
        )
        expect.set_options(timeout=60_000)

        page.goto(link)
        page.goto(page.get_by_role("link", name="Compare the best").evaluate("link => link.href"))
        for trial in trials:
            expect(page.get_by_text(trial.info.run_name, exact=True).first).to_be_attached()
        axes = page.locator(".parcoords-control-view .axis-title")
        expect(axes.last).to_have_text("step_time_s")
        expect(axes.first).to_contain_text("degree.")
        page.screenshot(path=tmp_path / "comparison.png")

        page.goto(table_link)
        expect(page.get_by_role("link", name="my search")).to_be_visible()
        assert outside == []


def test_a_busy_port_is_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port={port} is busy"):
            serve(TrackingSettings(), port)
