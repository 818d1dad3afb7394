"""The trials of tests/file_trials.py at their full counts. Run with -s to see the outcomes."""

import os

import pytest

import file_trials

SCALE = float(os.environ.get("SOAK_SCALE", 1))


def test_a_thousand_files_with_one_byte_changed():
    print(file_trials.change_one_byte(int(1000 * SCALE)))


@pytest.mark.parametrize("options", [("--force", "--force"), ("--append", "--append"), ("--force", "--append")])
def test_races(options):
    print(file_trials.race(int(500 * SCALE), options))


@pytest.mark.parametrize("option", ["--force", "--append"])
def test_kills_while_starting(option):
    print(file_trials.kill_while_starting(int(500 * SCALE), option))


def test_kills_while_writing():
    print(file_trials.kill_while_writing(int(500 * SCALE)))
