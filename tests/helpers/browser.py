"""Headless Chromium, for the pages that must work offline."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@dataclass
class Visit:
    page: object  # Playwright's Page
    errors: list = field(default_factory=list)  # console errors, uncaught exceptions and dialogs
    fetched: list = field(default_factory=list)  # every address asked for, but the page's own


def _missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def chromium():
    """A browser. It takes a second to start, so hold it in a module-scoped fixture."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        _missing("no chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _missing("playwright is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def visit(browser, path, **page_options):
    """Opens a file. Whatever else it asks for is recorded and refused."""
    address = path.resolve().as_uri()
    page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}} | page_options)
    seen = Visit(page)

    def on_request(route):
        if route.request.url == address:
            route.continue_()
        else:
            seen.fetched.append(route.request.url)
            route.abort()

    def on_console(message):
        if message.type == "error":
            seen.errors.append(message.text)

    def on_dialog(dialog):
        seen.errors.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    page.route("**/*", on_request)
    page.on("console", on_console)
    page.on("dialog", on_dialog)
    page.on("pageerror", lambda error: seen.errors.append(str(error)))
    try:
        page.goto(address)
        yield seen
    finally:
        page.close()


def leave_and_come_back(page):
    """The page is loaded anew, and the browser puts its controls as they were."""
    page.goto("about:blank")
    page.go_back()
    page.evaluate("new Promise(requestAnimationFrame)")
