"""Locks and deadlocks in the page and in the terminal UI."""

import pytest

from attaching import attached
from browser import Page
from harness import build, sonde, wait_until
from injecting import running
from terminal import sonde_line, terminal


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    path = tmp_path_factory.mktemp("locks") / "hung.sonde"
    with running(build("locks.c"), "cycle") as target, attached(target.pid, "--wall", 100, "-i", "50ms", path=path):
        wait_until(lambda: "Deadlock" in sonde("locks", path, status=None).stdout)
    return path


def test_the_page(hung, driver):
    sonde("export", hung, "-o", "report.html")
    page = Page(driver, "report.html")
    assert "Deadlock: " in page.text("#verdict li")
    page.click("Show", within="#verdict")
    assert page.text("#tabs [aria-current]") == "Locks" and len(page.texts(".deadlock summary")) == 3
    assert page.texts("#view section:not(.deadlock) .tools b")[0] == "first_lock"
    assert "first_then_second" in page.text("#view section:not(.deadlock) summary")


def test_the_terminal_ui(hung):
    with terminal(sonde_line("view", hung), height=40) as window:
        window.wait_for("Findings")
        window.press("7", until="Deadlock: ")
        window.wait_for(r"first_lock: 2 threads waited.*\n +Holder .* first_then_second")
