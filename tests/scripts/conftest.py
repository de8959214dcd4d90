import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def open_page():
    """Opens a file in Chromium, and holds that it asks for nothing else and reports no error."""
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    faults = []
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)

        def opened(path):
            page = browser.new_page()
            page.on("request", lambda request: request.url.startswith(("data:", "file:")) or faults.append(request.url))
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.goto(path.as_uri())
            return page

        yield opened
    assert faults == []
