"""Headless Chromium, through Playwright."""

import sys
from contextlib import contextmanager

from support.extras import extra


@contextmanager
def chromium():
    program = extra("browser/chromium", "browser.sh")
    sys.path.append(str(program.parent))
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program.resolve(), args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()
