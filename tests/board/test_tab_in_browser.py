"""The real server and the Spark tab, in headless Chromium."""

import contextlib
import math
import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from bigdl_tb import Run
from tests.board.support import get, served
from tests.board.tab_logs import record, simulate, store
from tests.browser import watch_for_trouble
from tests.support import eventually

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


def spark_tab(page):
    page.get_by_role("tab", name="Spark").click()  # only an active plugin has one
    return page.frame_locator("iframe[src*=bigdl_tb]")


def tooltip(tab, selector):
    def pointed():  # a chart is not renewed under the pointer
        tab.locator("#status").hover(force=True)
        tab.locator(selector).first.hover(force=True)
        return "".join(tab.get_by_role("tooltip").all_text_contents())

    return eventually(pointed)


def assert_tooltip(tab, selector, text):
    eventually(lambda: text in tooltip(tab, selector))


def train(spark, run, step, folder):
    """At step 2, partition 0 fails once. At step 3, partition 1 is slow."""
    began, peer_ended = time.time(), folder / f"ended-{step}"

    def task(rows):
        from pyspark import TaskContext

        context = TaskContext.get()
        with run.task() as log:
            log.add_scalar("Loss", 1 / step + context.partitionId(), step)
            if (step, context.partitionId(), context.attemptNumber()) == (2, 0, 0):
                raise MemoryError
            if (step, context.partitionId()) == (3, 1):  # slower than its peer on any machine
                while not peer_ended.exists():
                    time.sleep(0.05)
                time.sleep(3 + 2 * (time.time() - began))
        peer_ended.touch()

    spark.sparkContext.parallelize(range(2), 2).foreachPartition(task)
    run.flush()


@pytest.mark.parametrize("prefix", ["/", "/tensorboard/viewer/"])
def test_watching_a_job_train_on_hdfs(spark, hdfs_dir, tmp_path, page, prefix):
    flags = [] if prefix == "/" else ["--path_prefix", prefix]
    with Run(hdfs_dir, "digits") as run, served(hdfs_dir, "--executors=20", *flags) as url:
        assert re.fullmatch(rf"http://[^/]+{prefix}", url)
        trouble = watch_for_trouble(page, url)
        train(spark, run, 1, tmp_path)
        eventually(lambda: "digits/train" in get(url, "data/plugin/scalars/tags"))
        page.goto(f"{url}?tagFilter=Loss#timeseries")
        expect(page.locator("runs-selector").get_by_text("digits/train")).to_be_visible()
        expect(page.locator("runs-selector")).to_contain_text("digits/executors/")
        card = page.locator("scalar-card").first

        def shows(step):
            page.locator("app-header-reload button").click(force=True)
            page.wait_for_timeout(300)
            return re.search(rf"digits/train\s*[\d.]+\s*[\d.]+\s+{step}\s", card.inner_text())

        eventually(lambda: shows(1))
        train(spark, run, 2, tmp_path)
        eventually(lambda: shows(2))

        tab = spark_tab(page)
        expect(tab.locator("#curve")).to_contain_text("2 steps")
        train(spark, run, 3, tmp_path)
        expect(tab.locator("#curve")).to_contain_text("3 steps")
        expect(tab.locator("#findings")).to_contain_text("Partition 0 failed once")
        expect(tab.locator("#timeline .mark.retry")).to_have_count(1)
        expect(tab.locator("#scope")).to_contain_text("7 attempts")

        def straggles():  # on a busy machine an earlier attempt may too
            bars = range(tab.locator("#timeline rect.slow").count())
            slow = (tooltip(tab, f"#timeline rect.slow >> nth={n}") for n in bars)
            return any(re.search("(?s)partition 1, step 3.*Took.*Straggler", text) for text in slow)

        eventually(straggles)  # the page may still show it as running
        assert_tooltip(tab, "#timeline .mark.failed", "with MemoryError")
        assert_tooltip(tab, "#curve svg", "Step 2: 1The mean over 2 shares")
        assert trouble == []


@contextlib.contextmanager
def stock_tensorboard(folder, *flags):
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", folder, "--port=0", *flags]
    with subprocess.Popen([*command, "--host=127.0.0.1"], stderr=subprocess.PIPE) as server:
        try:
            lines = (re.search(r" at (http://\S+/) \(", line.decode()) for line in server.stderr)
            yield next(filter(None, lines))[1]
        finally:
            server.kill()  # its SIGTERM handler raises SystemExit, which now and then gets lost


def test_stock_tensorboard_with_markup_in_names(tmp_path, page):
    with Run(tmp_path, "diverged") as run, run.task() as log:
        log.add_scalar("Loss", math.nan, 1)
    simulate(tmp_path / MARKUP, 20, tag=MARKUP)
    with stock_tensorboard(tmp_path, "--load_fast=true") as url:
        assert get(url, "data/plugins_listing")["bigdl_tb"]["enabled"]
        trouble = watch_for_trouble(page, url)
        page.goto(f"{url}#bigdl_tb")
        tab = spark_tab(page)
        expect(tab.locator("#status")).to_have_text("Finished · 20 workers")
        expect(tab.locator("#job option:checked")).to_have_text(MARKUP)
        expect(tab.locator("#tag option:checked")).to_have_text(MARKUP)
        assert_tooltip(tab, "#timeline .mark.lost", "never ended")
        assert_tooltip(tab, "#timeline rect.save", "Checkpoint at step 30")
        assert tab.locator("img").count() == 0

        chart, stragglers = tab.locator("#timeline"), tab.locator("#timeline rect.slow")
        stragglers.first.drag_to(tab.locator("#timeline .mark.failed"), force=True)
        expect(stragglers).to_have_count(1)
        chart.dblclick()
        expect(stragglers).to_have_count(4)

        expect(tab.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")
        page.locator("app-header-dark-mode-toggle button").click()
        page.get_by_role("menuitem", name="Dark").click()
        expect(tab.locator("html")).to_have_css("background-color", "rgb(48, 48, 48)")

        tab.locator("#job").select_option("diverged")
        expect(tab.locator("#findings")).to_contain_text("logged NaN for train/Loss at step 1")
        assert_tooltip(tab, "#curve svg", "Step 1: NaN")
        assert trouble == []


def test_a_run_that_diverges_and_fails(tmp_path, page, serve):
    simulate(tmp_path / "cluster", 4)
    with contextlib.suppress(ValueError), Run(tmp_path, "job") as run:
        url = serve(tmp_path)
        trouble = watch_for_trouble(page, url)
        page.goto(f"{url}data/plugin_entry.html?name=bigdl_tb")
        page.locator("#job").select_option("job")
        expect(page.locator("#status")).to_contain_text("Running")
        with run.task(key="DE") as log:
            log.add_scalar(MARKUP, math.nan, 7)
        expect(page.locator("#findings")).to_contain_text(f"'DE' logged NaN for train/{MARKUP}")
        raise ValueError(MARKUP)
    expect(page.locator("#status")).to_have_text("Failed · 1 worker")
    expect(page.locator("#findings")).to_contain_text(f"The run failedValueError: {MARKUP}")
    expect(page.locator("#health td").nth(2)).to_have_text(re.compile(r"[1-9][\d.]* [MG]iB"))
    assert page.locator("img").count() == 0

    page.locator("#job").select_option("cluster")
    expect(page.locator("#status")).to_have_text("Finished · 4 workers")
    page.get_by_role("button", name="Peak memory").click()
    peaks = ["504 MiB", "467 MiB", "451 MiB", "430 MiB"]
    expect(page.locator("#health td:nth-child(3)")).to_have_text(peaks)
    assert trouble == []


def test_the_empty_state_gives_way_to_a_job_under_the_python_loader(tmp_path, page):
    with stock_tensorboard(tmp_path, "--load_fast=false") as url:
        page.goto(f"{url}data/plugin_entry.html?name=bigdl_tb")
        expect(page.locator("#empty")).to_contain_text("No Spark job has logged here yet")
        simulate(tmp_path / MARKUP, 2)
        expect(page.locator("#findings")).to_contain_text("Partition 0 failed twice")
        expect(page.locator("#empty")).to_be_empty()
        assert get(url, "data/plugins_listing")["bigdl_tb"]["enabled"]
    expect(page.locator("#warnings")).to_contain_text("Cannot reach TensorBoard")


def test_a_retry_that_straggles_is_shown_as_both(tmp_path, page, serve):
    workers = {n: [record(1, n, 0, 2.0)] for n in range(1, 4)}
    workers[0] = [
        record(1, 0, 0, 1.0, state="failed", error="MemoryError", values=[]),
        record(1, 0, 1.5, 9.0, retry=1),
    ]
    store(tmp_path / "job", workers)
    page.goto(f"{serve(tmp_path)}data/plugin_entry.html?name=bigdl_tb")
    expect(page.locator("#timeline rect.slow")).to_have_count(1)
    assert page.locator("#timeline .mark.retry").count() == 1
    assert_tooltip(page, "#timeline .mark.retry", "Straggler")
