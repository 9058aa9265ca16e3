"""That the Spark tab keeps its view, and is honest about what it shows."""

import re

import pytest
from playwright.sync_api import expect

from bigdl_tb import Run
from tests.board.tab_logs import record, simulate, store
from tests.board.test_findings_in_browser import CARDS, TAB
from tests.board.test_tab_in_browser import spark_tab
from tests.browser import watch_for_trouble

pytestmark = pytest.mark.slow


def log(run, step, **values):
    for key in range(2):
        with run.task(key=key) as block:
            for tag, value in (values or {"Loss": 1.0}).items():
                block.add_scalar(tag, value, step)


def labels(tab):
    return tab.locator("#timeline .tick").all_text_contents()


def drag(page, tab, start, end):
    tab.locator("#timeline svg").scroll_into_view_if_needed()
    box = tab.locator("#timeline svg").bounding_box()
    page.mouse.move(box["x"] + start, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + end, box["y"] + 30)
    page.mouse.up()
    page.mouse.move(0, 0)
    expect(tab.get_by_role("button", name="Zoom out")).to_be_visible()


@pytest.mark.parametrize("flags", [[], ["--path_prefix=/a/b"]])
def test_a_reload_and_a_copied_link_give_the_same_view(tmp_path, serve, page, flags):
    job = "a&b=c #1"
    for _ in range(2):
        with Run(tmp_path, job, resume_step=0) as run:
            for step in range(9):
                log(run, step, Loss=1, **{"x+y?": 2})
    simulate(tmp_path / "newest", 4)
    url = serve(tmp_path, *flags)
    trouble = watch_for_trouble(page, url)
    page.goto(url)
    tab = spark_tab(page)
    tab.locator("#job").select_option(job)
    tab.locator("#run").select_option(index=0)
    tab.locator("#tag").select_option("x+y?")
    expect(tab.locator("#curve")).to_contain_text("9 steps")
    drag(page, tab, 400, 900)
    zoomed = labels(tab)
    # TensorBoard writes the address anew when its tabs change.
    page.get_by_role("tab", name="Scalars").click()
    spark_tab(page)
    expect(page).to_have_url(re.compile("spark.zoom"))

    elsewhere = page.context.browser.new_page(viewport=page.viewport_size)
    elsewhere.goto(page.url)
    page.reload()
    for each in page, elsewhere:
        tab = each.frame_locator("iframe[src*=bigdl_tb]")
        expect(tab.locator("#job")).to_have_value(job)
        expect(tab.locator("#run option:checked")).to_have_text(re.compile("^1 · "))
        expect(tab.locator("#tag")).to_have_value("x+y?")
        expect(tab.locator("#timeline .tick")).to_have_text(zoomed)
    assert trouble == []


def test_the_address_keeps_a_zoom_of_milliseconds_exactly(tmp_path, serve, page):
    simulate(tmp_path / "here", 2)
    zoom = "spark.zoom=1700000000.00004_1700000000.00216"
    page.goto(f"{serve(tmp_path)}{TAB}&spark.job=here&{zoom}")
    expect(page).to_have_url(re.compile("spark.run="))  # the tab has rewritten the address
    assert zoom in page.url


def test_a_link_to_a_job_that_is_gone_says_so(tmp_path, serve, page):
    simulate(tmp_path / "here", 2)
    page.goto(f"{serve(tmp_path)}{TAB}&spark.job=gone&spark.zoom=x_1")
    expect(page.locator("#warnings")).to_contain_text("“gone” is not in this folder")
    expect(page.locator("#job")).to_have_value("here")


def test_a_new_run_leaves_the_view_and_the_picker_tells_runs_apart(tmp_path, serve, page):
    store(tmp_path / "job", {0: [record(n, 0, n / 10, 0.05) for n in range(30)]}, error="KeyError")
    page.goto(serve(tmp_path) + TAB)
    expect(page.locator("#scope")).to_contain_text("30 attempts")
    drag(page, page, 500, 700)
    zoomed = labels(page)
    assert len(set(zoomed)) >= 3
    assert all(re.fullmatch(r"\d\d:\d\d:\d\d\.\d+", label) for label in zoomed)

    with Run(tmp_path, "job"):
        expect(page.locator("#warnings")).to_contain_text("This job has a newer run.")
        started = r" · \d{4}-\d\d-\d\d \d\d:\d\d:\d\d · "
        expect(page.locator("#run option")).to_have_text(
            [re.compile(f"1{started}failed"), re.compile(f"2{started}running")]
        )
        assert labels(page) == zoomed
        page.get_by_role("button", name="Show it").click()
        expect(page.locator("#status")).to_have_text("Running · 0 workers")


@pytest.mark.parametrize("fault", ["abort", "hang"])
def test_a_server_that_stops_or_hangs(tmp_path, serve, page, fault):
    simulate(tmp_path / "other", 4)
    with Run(tmp_path, "live") as run:
        log(run, 1)
        page.goto(f"{serve(tmp_path)}{TAB}&spark.job=live")
        expect(page.locator("#status")).to_have_text("Running · 1 worker")
        page.route("**/view?*", lambda route: fault == "abort" and route.abort())
        expect(page.locator("#status")).to_have_text("Last known: Running · 1 worker")
        expect(page.locator("#updated")).to_have_text(re.compile(r"Last update \d\d:\d\d:\d\d"))
        expect(page.locator("#warnings")).to_contain_text("TensorBoard")
        page.locator("#job").select_option("other")
        assert page.locator("main").is_hidden()
        assert page.locator("#findings").inner_text() == page.locator("#status").inner_text() == ""


def test_a_mistyped_folder(tmp_path, serve, page):
    page.goto(serve(tmp_path / "lgos") + TAB)
    expect(page.locator("#empty h2")).to_have_text(f"{tmp_path}/lgos does not exist")
    simulate(tmp_path / "lgos/job", 2)
    expect(page.locator("#status")).to_have_text("Finished · 2 workers")


def test_a_tooltip_and_a_selection_stay_put_in_a_live_job(tmp_path, serve, page):
    with Run(tmp_path, "job") as run:
        log(run, 1)
        page.goto(serve(tmp_path) + TAB)
        expect(page.locator("#curve")).to_contain_text("1 step.")
        box = page.locator("#timeline path.bar").bounding_box()
        page.mouse.move(box["x"] + 1, box["y"] + box["height"] / 2)
        text, bars = page.get_by_role("tooltip").inner_text(), page.inner_html("#timeline")
        assert "key 0, step 1" in text
        page.locator("#health td").last.select_text()
        selected = page.evaluate("String(getSelection())")
        log(run, 2)
        expect(page.locator("#curve")).to_contain_text("2 steps")
        expect(page.locator("#updated")).to_contain_text("held back")
        assert page.get_by_role("tooltip").inner_text() == text
        assert page.inner_html("#timeline") == bars
        assert page.evaluate("String(getSelection())") == selected != ""
        page.locator("#status").click()
        expect(page.locator("#health td").nth(3)).to_have_text("4")
        assert page.inner_html("#timeline") != bars


def test_the_keyboard_reaches_all_that_tooltips_tell(tmp_path, serve, page):
    simulate(tmp_path, 4)
    page.goto(serve(tmp_path) + TAB)
    expect(page.locator(CARDS).first).to_be_visible()

    def press(name):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {name}")

    press("These attempts as a table")
    expect(page.locator("#attempts")).to_contain_text("checkpoint")
    press("Took")
    cells = page.locator("#attempts tbody tr").first.locator("td")
    expect(cells.nth(0)).to_have_text("partition 1")
    expect(cells.nth(6)).to_have_text("7.0 s")
    press("These steps as a table")
    press("Step")
    expect(page.locator("#steps td").first).to_have_text("30")
    page.keyboard.press("Enter")
    expect(page.locator("#steps td").first).to_have_text("1")


@pytest.mark.parametrize(
    ("chart", "target", "position"),
    [("#timeline", "path.bar", {"x": 1, "y": 5}), ("#curve", "svg", None)],
)
def test_a_chart_is_renewed_as_the_pointer_leaves(tmp_path, serve, page, chart, target, position):
    with Run(tmp_path, "job") as run:
        log(run, 1)
        page.goto(serve(tmp_path) + TAB)
        expect(page.locator("#curve")).to_contain_text("1 step.")
        page.locator(f"{chart} {target}").hover(force=True, position=position)
        expect(page.get_by_role("tooltip")).to_be_visible()
        before = page.inner_html(chart)
        log(run, 2)
        expect(page.locator("#updated")).to_contain_text("held back")
        page.mouse.move(0, 0)
        assert page.inner_html(chart) != before  # at once, and not with the next answer
