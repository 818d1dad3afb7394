"""Starts headless Chromium, for the tests and the benchmarks."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--window-size=1400,1600", "--enable-precise-memory-info"]


@contextmanager
def chromium() -> Iterator[WebDriver]:
    browser, controller = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and controller, "install chromium and chromium-driver"
    options = Options()
    options.binary_location = browser
    options.arguments.extend(FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []))
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = WebDriver(service=Service(controller), options=options)
    try:
        yield driver
    finally:
        driver.quit()
