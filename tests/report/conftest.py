"""Headless browsers. Every test that opens a page also demands no console error and no request."""

import os
import shutil
from functools import cache

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browsers():
    """Starts each browser once for a file of tests. Playwright's event loop must not outlive that file."""
    # Imported here, or `make check` would skip the whole folder with it.
    from playwright.sync_api import sync_playwright

    @cache
    def launch(name):
        if not (program := shutil.which(name)):
            is_required = name == "chromium" and os.environ.get("REQUIRE_CHROMIUM")
            (pytest.fail if is_required else pytest.skip)(f"needs {name} on the PATH")
        if name == "chromium":
            return playwright.chromium.launch(executable_path=program, args=QUIET)
        # This channel drives a stock Firefox through WebDriver BiDi.
        return playwright.firefox.launch(channel="moz-firefox", executable_path=program)

    with sync_playwright() as playwright:
        yield launch


@pytest.fixture
def page(browsers, request):
    """A page in Chromium or, under the mark IN_BOTH_BROWSERS, in Firefox too."""
    context, trouble = browsers(getattr(request, "param", "chromium")).new_context(), []
    page = context.new_page()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on(
        "request",
        lambda request: request.is_navigation_request() or request.url.startswith("data:") or trouble.append(request),
    )
    yield page
    context.close()
    assert not trouble
