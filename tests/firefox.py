"""Starts headless Firefox for Selenium.

Debian has no geckodriver, which passes WebDriver's commands on to Firefox. Firefox takes the same commands itself
through Marionette, its documented protocol: JSON on a socket, each message after its length and a colon.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium.webdriver.firefox.options import Options
from selenium.webdriver.remote.webdriver import WebDriver

from harness import wait_until

OLDEST = 128
PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,  # Firefox would call home.
    "network.connectivity-service.enabled": False,
    "network.captive-portal-service.enabled": False,
    "devtools.console.stdout.content": True,
    "general.smoothScroll": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
    # Starting a process for each page would cost more than the tests do.
    "dom.ipc.keepProcessesAlive.file": 1,
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "fission.autostart": False,
    "ui.prefersReducedMotion": 1,
    "ui.caretBlinkTime": 0,
    "places.history.enabled": False,
}
# Selenium's name for each command that the tests use, and Marionette's.
COMMANDS = {
    "get": "Navigate", "getCurrentUrl": "GetCurrentURL", "getTitle": "GetTitle", "refresh": "Refresh", "goBack": "Back",
    "w3cExecuteScript": "ExecuteScript", "w3cExecuteScriptAsync": "ExecuteAsyncScript",
    "findElement": "FindElement", "findElements": "FindElements",
    "findChildElement": "FindElement", "findChildElements": "FindElements",
    "clickElement": "ElementClick", "sendKeysToElement": "ElementSendKeys", "getElementRect": "GetElementRect",
    "getElementTagName": "GetElementTagName", "getElementAttribute": "GetElementAttribute",
    "getElementText": "GetElementText", "getElementValueOfCssProperty": "GetElementCSSValue",
    "isElementSelected": "IsElementSelected", "isElementEnabled": "IsElementEnabled",
    "switchToFrame": "SwitchToFrame", "actions": "PerformActions", "setWindowRect": "SetWindowRect",
    "screenshot": "TakeScreenshot",
}


class Marionette:
    """Stands in for Selenium's connection to a driver."""

    def __init__(self, port):
        self.stream = socket.create_connection(("127.0.0.1", port), timeout=300).makefile("rwb")
        self.receive()

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        assert length, "Firefox has ended"
        return json.loads(self.stream.read(int(length)))

    def send(self, name, parameters):
        message = json.dumps([0, 0, f"WebDriver:{name}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            return {"status": 500, "value": json.dumps({"value": error})}
        return {"value": result["value"] if isinstance(result, dict) and list(result) == ["value"] else result}

    def execute(self, command, parameters):
        if command == "newSession":
            return self.send("NewSession", {})
        if command.startswith("findChild"):
            parameters["element"] = parameters.pop("id")
        if command == "screenshot":
            parameters["full"] = False
        return self.send(COMMANDS[command], parameters)


class Firefox(WebDriver):
    def __init__(self, port, output):
        super().__init__(Marionette(port), options=Options())
        self._is_remote = False
        self.output = output

    def get_log(self, _kind):
        """What the page has written to the console since the last call. Firefox's own scripts write there too."""
        return [line for line in self.output.readlines() if re.match(r"JavaScript \w+: (data|file|http):", line)]


@contextmanager
def firefox():
    browser = shutil.which("firefox-esr") or shutil.which("firefox")
    assert browser, "install firefox-esr"
    version = int(re.search(r"\d+", subprocess.check_output([browser, "--version"], text=True))[0])
    if version < OLDEST:
        pytest.skip(f"the page needs Firefox {OLDEST} or later, and this is {version}")
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder)
        lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
        (profile / "user.js").write_text("".join(lines))
        port = profile / "MarionetteActivePort"
        with open(profile / "output", "w") as log, open(profile / "output", errors="replace") as output:
            process = subprocess.Popen([browser, "--headless", "--marionette", "--no-remote", "--profile", profile],
                                       stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=profile,
                                       env={**os.environ, "HOME": folder})
            try:
                wait_until(lambda: port.exists() and port.read_text())
                driver = Firefox(int(port.read_text()), output)
                driver.set_window_size(1400, 1600)
                yield driver
            finally:
                process.terminate()
                process.wait()
