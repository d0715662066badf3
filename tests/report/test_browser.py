"""The page, in headless Chromium with the network switched off."""

import os
import shutil

import pytest
from report_runs import oddly_named, run_of
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from oom_milp.files import read_model
from oom_milp.learning import learn
from oom_milp.learning.sweep import Grid, sweep
from oom_milp.report import run_page, sweep_page

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
LAPTOP, PHONE = 1280, 360


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver must be on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}", *["--no-sandbox"] * as_root]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_network_conditions(offline=True, latency=0, throughput=0)
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    def open_page(html, width=LAPTOP):
        (path := tmp_path / "report.html").write_text(html, "utf-8")
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(path.as_uri())
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width

    yield open_page
    assert browser.get_log("browser") == []  # also of anything that the page tried to fetch


def text_of(browser):
    return browser.execute_script("return document.body.textContent")


@pytest.fixture(scope="module")
def page():
    return run_page(learn(read_model("two-state"), iterations=10**6), frames=4)


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_slider_changes_every_figure(browser, show, page, width):
    def pictures():
        return [figure.screenshot_as_png for figure in browser.find_elements(By.CSS_SELECTOR, "#frame figure")]

    show(page, width)
    slider, frame = browser.find_element(By.ID, "slider"), browser.find_element(By.ID, "frame")
    first, first_text = pictures(), frame.text
    assert len(first) == 4 and "best: repair" in first_text and "A slice" in first_text
    slider.send_keys(Keys.END)
    assert all(before != after for before, after in zip(first, pictures(), strict=True))
    assert "The policy: optimal" in frame.text and "best:" not in frame.text
    assert browser.find_element(By.ID, "caption").text == "Round 20, from iteration 524,289"
    slider.send_keys(Keys.LEFT, Keys.LEFT, Keys.LEFT)
    assert frame.text == first_text


def test_a_wide_policy_does_not_widen_the_page(browser, show):
    show(run_page(run_of("tunable-lock:horizon=8", "enumerate", 20), frames=2), PHONE)
    assert "candidates" in text_of(browser)


def test_names_stay_text_in_a_run(browser, show):
    title = "</title><script>alert(2)</script>"
    show(run_page(learn(oddly_named(), planner="greedy", iterations=1000), title, frames=2))
    browser.find_element(By.ID, "slider").send_keys(Keys.END)
    tree = browser.find_elements(By.CSS_SELECTOR, "#frame figure")[-1].text
    assert all(name in tree for name in ("<script>", 'a"b', "=1+1", "{{7*7}}\\n緑"))
    assert all(name in text_of(browser) for name in (title, "<script>alert(1)</script>", "$x^$"))
    assert len(browser.find_elements(By.TAG_NAME, "script")) == 1 and browser.title.startswith(title)


def test_names_stay_text_in_a_sweep(browser, show):
    def broken(seed):
        if seed:
            raise ValueError("<b>no such seed</b>")
        return lock

    lock, names = read_model("exit-lock:horizon=3"), ("<script>", 'a"b', "=1+1 $x^$")
    grid = Grid(dict(zip(names, (lock, lock, broken), strict=True)), range(2), planners=["greedy"])
    show(sweep_page(sweep(grid, workers=1)), PHONE)
    for place in ("table", "figure"):
        assert all(name in browser.find_element(By.TAG_NAME, place).get_attribute("textContent") for name in names)
    assert "<b>no such seed</b>" in text_of(browser) and not browser.find_elements(By.CSS_SELECTOR, "script, b")
