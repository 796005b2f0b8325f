"""Fixtures for the installed Chromium and Firefox, driven by Playwright and kept off the network.

They last for one module, since a thread can have only one live Playwright, and its event loop.
"""

import shutil
import socket
from contextlib import closing

import pytest


@pytest.fixture(scope="module")
def playwright_driver():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def dead_port():
    """A local port that refuses connections. As a proxy, it stops all that is not for this computer."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def _found(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


@pytest.fixture(scope="module")
def chromium(playwright_driver, dead_port):
    path, arguments = _found("chromium"), [f"--proxy-server=127.0.0.1:{dead_port}"]
    with closing(playwright_driver.chromium.launch(executable_path=path, args=arguments)) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(playwright_driver, dead_port):
    """Stock Firefox, through WebDriver BiDi. ESR 140 lacks some commands that Playwright needs."""
    proxy = {"type": 1, "http": "127.0.0.1", "ssl": "127.0.0.1", "http_port": dead_port, "ssl_port": dead_port}
    proxy |= {"failover_direct": False, "allow_bypass": False}
    preferences = {f"network.proxy.{name}": value for name, value in proxy.items()} | {"network.dns.disabled": True}
    options = {"executable_path": _found("firefox"), "firefox_user_prefs": preferences}
    with closing(playwright_driver.firefox.launch(channel="moz-firefox", **options)) as browser:
        yield browser


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def every_browser(request):
    return request.getfixturevalue(request.param)
