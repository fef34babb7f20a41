import os
import shutil

import pytest

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("these journeys need Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET.split())


@pytest.fixture
def open_page(browser):
    """Each has its own cookies. A script's error, a dialog or a call elsewhere fails the test."""
    contexts, wrong = [], []

    def open_page(address):
        contexts.append(context := browser.new_context())
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", wrong.append)
        page.on("dialog", wrong.append)
        page.on("console", lambda it: "Content Security" in it.text and wrong.append(it.text))
        page.on(
            "request",
            lambda it: it.url.startswith(("http://127.0.0.1:", "file:")) or wrong.append(it.url),
        )
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not wrong


@pytest.fixture
def look():
    """Checks that a page fits a phone. With $SENNIT_SCREENSHOTS, a folder, it takes pictures."""

    def look(page, name):
        for width, scheme in ((390, "dark"), (390, "light"), (1280, "dark"), (1280, "light")):
            page.set_viewport_size({"width": width, "height": 720})
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width
            if folder := os.environ.get("SENNIT_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png", full_page=True)

    return look
