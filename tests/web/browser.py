"""Fixtures and helpers for tests of the review app in headless Chromium."""

import base64
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from pipeline.web.app import create_app
from tests.servers import LOOPBACK, require_executable

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
DROP_FILES_SCRIPT = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, content] of Object.entries(files))
    dataTransfer.items.add(new File([Uint8Array.fromBase64(content)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=require_executable("chromium", "chromium"), args=CHROMIUM_FLAGS
        )


@contextmanager
def open_reviewer_session(browser, sign_in_url):
    """Sign in, and yield a function that opens a tab at a URL fragment.

    CSP violations, script errors and external requests fail the test.
    """
    base_url, violations = sign_in_url.partition("?")[0], []
    with browser.new_context() as context:
        context.request.get(sign_in_url)
        context.on("weberror", lambda error: violations.append(error.error))
        context.on("console", lambda line: "Policy" in line.text and violations.append(line))
        context.on(
            "request",
            lambda request: request.url.startswith(base_url) or violations.append(request),
        )

        def open_tab(fragment=""):
            tab = context.new_page()
            tab.goto(base_url + fragment)
            return tab

        yield open_tab
    assert violations == []


@pytest.fixture
def review_app(harness, browser):
    """The app without workers, so that a test decides when `harness.drain_queues` runs them.

    `open_tab(name, fragment)` opens a tab as the reviewer `name`.
    """
    harness.override_settings(review_token="test-token")
    server = make_server(LOOPBACK, 0, create_app(harness.services), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    with ExitStack() as stack:
        stack.callback(server.shutdown)

        def open_tab(name, fragment=""):
            sign_in_url = f"http://{LOOPBACK}:{server.port}/?token=test-token&name={name}"
            return stack.enter_context(open_reviewer_session(browser, sign_in_url))(fragment)

        yield SimpleNamespace(open_tab=open_tab, stop=server.shutdown)


def assert_heading(tab, heading):
    expect(tab.locator("main:not([inert]) h1")).to_have_text(heading)


def drop_files(tab, content_by_name):
    files = {name: base64.b64encode(content).decode() for name, content in content_by_name.items()}
    tab.evaluate(DROP_FILES_SCRIPT, files)
