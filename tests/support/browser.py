"""Opens headless Chromium or Firefox with a new profile, and with its networking disabled."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.remote.webdriver import WebDriver

BROWSERS = ("chromium", "firefox")

_CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.download.folderList": 2,  # This makes it use `browser.download.dir`.
    "browser.download.alwaysOpenPanel": False,
    "general.smoothScroll": False,
}


@contextmanager
def open_browser(
    name: str, download_directory: Path, find_executable: Callable[[str], str]
) -> Iterator[WebDriver]:
    """With every path from `find_executable`, Selenium downloads no browser or driver."""
    start_browser = _start_chromium if name == "chromium" else _start_firefox
    with start_browser(download_directory, find_executable) as browser:
        yield browser


def _start_chromium(download_directory: Path, find_executable: Callable[[str], str]) -> WebDriver:
    options = webdriver.ChromeOptions()
    options.binary_location = find_executable("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Its sandbox can't run as root.
    for flag in _CHROMIUM_FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    preferences = {
        "download.default_directory": str(download_directory),
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    return webdriver.Chrome(options, webdriver.ChromeService(find_executable("chromedriver")))


def _start_firefox(download_directory: Path, find_executable: Callable[[str], str]) -> WebDriver:
    options = webdriver.FirefoxOptions()
    options.binary_location = find_executable("firefox-esr")
    options.add_argument("--headless")
    for name, value in (
        _FIREFOX_PREFERENCES | {"browser.download.dir": str(download_directory)}
    ).items():
        options.set_preference(name, value)
    # Without this variable, Firefox ignores the preference that disables its settings server.
    environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    return webdriver.Firefox(
        options, webdriver.FirefoxService(find_executable("geckodriver"), env=environment)
    )


def set_viewport(browser: WebDriver, width: int, height: int) -> None:
    browser.set_window_size(width, height)
    inner_size = browser.execute_script("return [innerWidth, innerHeight]")
    browser.set_window_size(2 * width - inner_size[0], 2 * height - inner_size[1])
