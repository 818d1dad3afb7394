"""Keeps the tests apart from each other, and from the settings and caches of whoever runs them."""

import os

import pytest

pytest.register_assert_rewrite("harness")

PERSONAL_VARIABLES = ["NO_COLOR", "CLICOLOR_FORCE", "COLUMNS", "LINES", "DEBUGINFOD_URLS", "MAKEFLAGS", "MAKELEVEL"]
RUNTIME_VARIABLES = [f"SONDE_{name}" for name in "CPU HEAP LEAKS TRACE OUTPUT OPTIONS CONTROL COMMAND".split()]


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.chdir(tmp_path_factory.mktemp("session"))
    for name in PERSONAL_VARIABLES + RUNTIME_VARIABLES:
        os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
