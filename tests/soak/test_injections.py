"""Many injections into fresh processes that hammer malloc, dlopen, fork and signals, and check all that they do."""

import random
import time

import pytest

from allocators import MALLOCS
from injecting import inject_into_hammer, needs_injection

pytestmark = needs_injection

MODES = ["busy", "forking", "waiting", "alone", "busy"]


@pytest.mark.parametrize("batch", range(10))
def test_a_thousand_injections(batch):
    for count in range(100):
        inject_into_hammer(MODES[count % len(MODES)])


@pytest.mark.parametrize("allocator", MALLOCS[1:])
def test_allocators_are_patched_while_threads_are_in_them(allocator):
    for _ in range(40):
        inject_into_hammer("waiting", allocator=allocator)


def test_sonde_is_killed_at_a_random_instant():
    """The instants span a whole attach."""
    inject_into_hammer("busy")
    began = time.monotonic()
    inject_into_hammer("busy")
    length, chance = time.monotonic() - began, random.Random(19)
    outcomes = [inject_into_hammer(MODES[count % len(MODES)], kill_after=length * chance.random())
                for count in range(200)]
    print(f"{sum(outcomes)} of 200 processes had the runtime when sonde was killed")
    assert set(outcomes) == {True, False}
