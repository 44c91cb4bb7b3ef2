"""Each kind of page in headless Chromium. Without a browser these tests are skipped, except in CI, where they fail."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *OFFLINE])
        yield launched
        launched.close()


@pytest.fixture
def tab(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def test_a_page_is_silent_offline_and_never_scrolls_sideways(tab, each_page):
    problems, requests = [], []
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("pageerror", problems.append)
    tab.on("dialog", problems.append)
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(each_page.path.as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    for width in (390, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert problems == []
    assert requests == [each_page.path.as_uri()]


def test_a_click_downloads_the_estimates(tab, page, result):
    tab.goto(page("coin").path.as_uri())
    with tab.expect_download() as download:
        tab.get_by_text("Download every estimate").click()
    table = pd.read_csv(download.value.path())
    assert list(table["estimate"]) == pytest.approx(list(result("coin").table()["estimate"]))
