"""Starting the system's Chromium, for the tests and the benchmark of the pages."""

import shutil

from playwright.sync_api import Browser, Playwright


def launch(playwright: Playwright) -> Browser:
    """Returns a headless browser that looks up no host name."""
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
