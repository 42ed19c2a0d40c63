"""Headless Chromium with no network, for tests and for the README's picture."""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

_FLAGS = [
    "--headless",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--hide-scrollbars",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def is_installed():
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


def start(width, height, scale=1):
    """A browser whose page has this size; use it in a `with` statement."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    return driver


def wait_for(driver, expression):
    """The value of a JavaScript expression about `plot`, once it is truthy."""
    script = f"const plot = document.querySelector('.js-plotly-plot'); return plot && {expression}"
    return WebDriverWait(driver, 30, 0.05).until(lambda _: driver.execute_script(script))


def visit(driver, page):
    """Open a figure's page, and wait until it is drawn and its script has run."""
    driver.get(Path(page).resolve().as_uri())
    wait_for(driver, "plot._ev?.listenerCount('plotly_relayouting')")
    driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def errors(driver):
    return [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]
