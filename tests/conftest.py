"""Keeps the tests apart from each other, and from the settings and caches of whoever runs them."""

import ctypes
import os
import platform
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

PERSONAL_VARIABLES = ["NO_COLOR", "CLICOLOR_FORCE", "COLUMNS", "LINES", "DEBUGINFOD_URLS", "MAKEFLAGS", "MAKELEVEL"]
RUNTIME_VARIABLES = [f"SONDE_{name}" for name in "CPU HEAP LEAKS TRACE OUTPUT OPTIONS CONTROL COMMAND".split()]
RT_SIGACTION = {"x86_64": 13, "aarch64": 134}[platform.machine()]


def reset_glibc_signals():
    """make starts its commands with glibc's two private signals ignored, and sigaction() refuses to touch them."""
    for number in (32, 33):
        if int(Path("/proc/self/status").read_text().split("SigIgn:")[1].split()[0], 16) >> (number - 1) & 1:
            ctypes.CDLL(None).syscall(RT_SIGACTION, number, bytes(32), None, 8)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.chdir(tmp_path_factory.mktemp("session"))
    reset_glibc_signals()
    for name in PERSONAL_VARIABLES + RUNTIME_VARIABLES:
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def chromium_driver():
    """Each worker starts a browser once, when a test first needs it. Only such tests need Selenium."""
    from chromium import chromium
    with chromium() as driver:
        yield driver


@pytest.fixture(scope="session")
def firefox_driver():
    from firefox import firefox
    with firefox() as driver:
        yield driver


@pytest.fixture(params=["chromium", "firefox"])
def driver(request):
    return request.getfixturevalue(f"{request.param}_driver")
