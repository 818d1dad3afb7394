"""A thread that sleeps in epoll_wait() is not woken by what Sonde does to it, or to another thread.

The kernel drops a signal that the program ignores, unless the thread that it is sent to is traced or has it blocked.
Then it wakes another thread, whose call fails with EINTR.
"""

import os
import platform
import re
import signal
from pathlib import Path

import pytest

from harness import LIBRARY, SONDE, WATCHDOG_SECONDS, build, record_unharmed, sonde, started, wait_until
from injecting import injected, needs_injection, running


def sleepers(*arguments, **options):
    return running(build("sleepers.c"), *arguments, **options)


def assert_ends_well(process):
    assert (*process.communicate("\n", WATCHDOG_SECONDS), process.returncode) == ("done\n", "", 0)


def await_sleep(pid):
    wait_until(lambda: all(") S " in (task / "stat").read_text() for task in Path(f"/proc/{pid}/task").iterdir()))


def test_ignored_signals_during_samples():
    record_unharmed(build("sleepers.c"), "flooded", options=["--cpu", 4000])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program makes an inline system call")
def test_a_sample_blocks_just_the_signals_that_would_do_something():
    """The two digits are for SIGCHLD and SIGHUP, after each change that the program makes."""
    printed = sonde("run", "-q", "--cpu", 4000, "--", build("sleepers.c"), "changes_actions").stdout
    assert printed == "01 10 10 11 done\n"


def test_ignored_signals_during_a_leak_scan():
    env = {"LD_PRELOAD": LIBRARY, "SONDE_HEAP": "exact", "SONDE_CONTROL": "thread"}
    with sleepers("scanned", env=env) as process:
        await_sleep(process.pid)
        with started(SONDE, "ctl", process.pid, "leaks") as scan:
            while scan.poll() is None:
                process.send_signal(signal.SIGWINCH)
            assert "leak" in scan.stdout.read(), scan.stderr.read()
        assert_ends_well(process)


@needs_injection
def test_an_ignored_signal_during_a_detour():
    with sleepers("signalled_on_detour") as process:
        await_sleep(process.pid)
        sonde("attach", process.pid, "--inject", "--no-patch", "-d", "10ms", "-q")
        assert_ends_well(process)


@needs_injection
def test_a_thread_with_a_child_is_not_stopped_if_another_will_do():
    def times_woken():
        return re.search(r"\nvoluntary_ctxt_switches:.*", Path(f"/proc/{process.pid}/status").read_text())[0]

    with sleepers("parent") as process:
        await_sleep(process.pid)
        before = times_woken()
        with injected(process.pid):
            assert times_woken() == before
        assert_ends_well(process)


@needs_injection
def test_a_thread_with_a_child_is_stopped_if_no_other_will_do():
    with sleepers("parent", "alone") as process:
        with injected(process.pid) as attach:
            pass
        assert "injected the runtime" in attach.report
        assert_ends_well(process)


@needs_injection
@pytest.mark.parametrize("call", ["epoll_wait", "poll"])
def test_samples_during_detours_that_wait_for_the_loader_in_vain(call):
    with sleepers("holds_loader", call) as process:
        await_sleep(process.pid)
        with injected(process.pid):
            process.do("")
            await_sleep(process.pid)
        if process.poll() is None:
            os.close(os.open("fifo", os.O_WRONLY))
        assert_ends_well(process)


@needs_injection
def test_samples_in_threads_that_are_stopped_and_found_unsuitable():
    with sleepers("crowded", 300) as process:
        await_sleep(process.pid)
        with injected(process.pid):
            pass
        assert_ends_well(process)
