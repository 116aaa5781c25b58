"""ComfyUI's page in a real browser."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("CHROMIUM_PATH") or next(filter(None, map(shutil.which, names)), None)


@contextmanager
def open_page(server):
    """Nothing but the server can be reached from it."""
    server.request("/api/settings", {"Comfy.TutorialCompleted": True})
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(),
            args=[*_OFFLINE, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.set_default_timeout(60_000)
        page.goto(server.url)
        page.wait_for_function("window.app?.vueAppReady && window.app.extensionManager?.workflow?.activeWorkflow")
        page.wait_for_function("!app.extensionManager.spinner")
        yield page
        browser.close()
