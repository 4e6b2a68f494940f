"""Chromium, for the tests of pages."""

import shutil

from playwright.sync_api import expect, sync_playwright
from support import Case

MARKUP = '<img src=x onerror="console.error(1)">'
expect.set_options(timeout=30_000)


class PageCase(Case):
    """Records each error of its page, and each request that it makes."""

    def setUp(self):
        super().setUp()
        browser = self.enterContext(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )
        self.addCleanup(browser.close)
        self.page = browser.new_page(viewport={"width": 1440, "height": 900})
        self.errors, self.requests = [], []
        self.page.on("console", lambda message: self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
