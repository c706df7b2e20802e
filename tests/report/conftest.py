"""Headless Chromium. Every test that opens a page also demands no console error and no request."""

import os
import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    # Imported here, or `make check` would skip the whole folder with it.
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip)("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    page, trouble = browser.new_context().new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on(
        "request",
        lambda request: request.is_navigation_request() or request.url.startswith("data:") or trouble.append(request),
    )
    yield page
    page.context.close()
    assert not trouble
