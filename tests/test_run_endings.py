"""However the program or the recorder ends there is a recording, and signals and the terminal are the program's."""

import fcntl
import os
import resource
import select
import shutil
import signal
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import PYTHON, SONDE, WATCHDOG_SECONDS, build, record, record_unharmed, run, sonde, started, wait_until
from recording_tables import assert_consistent, charged, checkpoints, rows, value

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("how, ending, number", [
    ("return", "exit", 5), ("_exit", "exit", 7), ("pthread_exit", "exit", 0), ("abort", "signal", signal.SIGABRT),
    ("crash_at_exit", "signal", signal.SIGSEGV), (11, "signal", 11), (15, "signal", 15), (9, "signal", 9),
])
def test_every_ending_gives_a_whole_recording(how, ending, number):
    path = record(build("run_endings.c"), how, status=number + (128 if ending == "signal" else 0))
    assert rows(path, "SELECT ending, status FROM process") == [(ending, number)]
    assert charged(path, "allocated - freed", "keep") == 10 << 20
    assert charged(path, "allocated", "last_words") == 4321
    assert charged(path, "cpu", "spin") > 0
    assert value(path, "SELECT cpu_time FROM process") >= 60e6
    assert_consistent(path)


def test_signals_to_sonde_reach_the_program_once():
    with started(SONDE, "run", "-q", "-o", "out.sonde", build("run_signals.c")) as job:
        assert job.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGQUIT, signal.SIGTERM):
            job.send_signal(number)
            assert job.stdout.readline() == f"got {int(number)}\n"
        assert job.wait() == 9
    assert charged("out.sonde", "allocated", "main") == 999


def test_a_signal_from_the_program_to_its_group_is_not_echoed():
    script = "trap 'echo got' USR1; kill -USR1 0; sleep 0.2"
    assert sonde("run", "-q", "sh", "-c", script).stdout == "got\n"


def test_the_program_inherits_what_it_would_bare():
    def unusual():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        os.close(0)

    record_unharmed("grep", "-hE", "SigBlk|SigIgn|open files", "/proc/self/status", "/proc/self/limits", "missing",
                    preexec_fn=unusual)
    record_unharmed("ls", "/proc/self/fd", preexec_fn=unusual)


class Terminal:
    def __init__(self, master):
        self.master, self.unread = master, b""

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Gives what was shown before `text`."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], WATCHDOG_SECONDS)[0], self.unread
            self.unread += os.read(self.master, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@contextmanager
def in_terminal(*command):
    master, slave = os.openpty()
    with started(*command, stdin=slave, stdout=slave, stderr=slave, env={"PS1": "prompt> ", "TERM": "dumb"},
                 preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) as job:
        os.close(slave)
        yield job, Terminal(master)
    os.close(master)


def test_ctrl_c_reaches_the_program_once():
    with in_terminal(SONDE, "run", "-q", build("run_signals.c")) as (job, terminal):
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect("got 2")
        job.terminate()
        assert "got" not in terminal.expect("got 15")
        assert job.wait() == 9


def test_job_control():
    with in_terminal("bash", "--norc", "--noediting", "-i") as (_, terminal):
        terminal.type(f"{SONDE} run -q -o job.sonde sh -c 'echo $$ >pid; exec sed -u s/i/o/'\nping\n")
        terminal.expect("pong")
        status = Path(f"/proc/{int(Path('pid').read_text())}/status")
        for _ in range(2):
            terminal.type("\x1a")
            terminal.expect("Stopped")
            assert "(stopped)" in status.read_text()
            terminal.type("fg\nping\n")
            terminal.expect("pong")
        terminal.type("\x04echo status $?\n")
        terminal.expect("status 0")
    assert rows("job.sonde", "SELECT ending, status FROM process ORDER BY id") == [("exec", None), ("exit", 0)]


def is_stopped(pid):
    return "(stopped)" in Path(f"/proc/{pid}/status").read_text()


def test_a_stop_right_after_a_continue_stops_the_program_before_sonde():
    # The program takes a while to stop. The job stays in this session, since an orphaned process group ignores TSTP.
    program = ("import os, signal, time\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])\n"
               "print(os.getpid(), flush=True)\n"
               "while signal.sigwait([signal.SIGTSTP]): time.sleep(0.4); os.kill(os.getpid(), signal.SIGSTOP)")
    command = [SONDE, "run", "-q", PYTHON, "-S", "-c", program]
    with started(*command, start_new_session=False, preexec_fn=os.setpgrp) as job:
        child = int(job.stdout.readline())
        # On the sender's own CPU, and unable to preempt it, sonde does not run between the two signals.
        cpu = min(os.sched_getaffinity(0))
        os.sched_setaffinity(job.pid, [cpu])
        os.sched_setscheduler(job.pid, os.SCHED_BATCH, os.sched_param(0))
        for signals in ["TSTP", *["CONT TSTP"] * 3]:
            run("taskset", "-c", cpu, "bash", "-c", f"for name in {signals}; do kill -$name -- -{job.pid}; done")
            wait_until(lambda: is_stopped(job.pid))
            assert is_stopped(child)


def test_timeout_spares_an_orphan_that_is_not_the_programs():
    # Sonde takes over a shell that has a child, and adopts that child's orphan along with two of the program's.
    other = "(until [ -e begun ]; do sleep 0.02; done; sleep 1000 & echo $! >other) >/dev/null 2>&1 &"
    program = "touch begun; (sleep 1000 & echo $! >own); (env -i sleep 1000 & echo $! >>own; sleep 0.7); sleep 1000"
    with started("sh", "-c", f'{other} exec "$@"', "sh", SONDE, "run", "-q", "--timeout", "2s", "sh", "-c",
                 program) as job:
        assert job.wait() == 124
        assert [Path(f"/proc/{pid}").exists() for pid in Path("own").read_text().split()] == [False, False]
        assert "(sleeping)" in Path(f"/proc/{int(Path('other').read_text())}/status").read_text()


def test_timeout_ends_the_whole_tree():
    path = record("sh", "-c", "sleep 1000; true", options=["--timeout", "500ms"], status=124)
    assert set(rows(path, "SELECT ending, status FROM process")) == {("signal", signal.SIGTERM)}


def test_timeout_kills_a_program_that_ignores_term():
    path = record("sleep", "1000", options=["--timeout", "100ms"], status=124,
                  preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    assert rows(path, "SELECT ending, status FROM process") == [("signal", signal.SIGKILL)]


def test_a_killed_recorder_leaves_the_program_running_and_the_file_readable():
    program = build("run_paths.c")
    with started(SONDE, "run", "-q", "-i", "10ms", "-o", "cut.sonde", "sh", "-c",
                 f"{program} 4; read line; {program} 12 && echo alive") as job:
        wait_until(lambda: checkpoints("cut.sonde") and charged("cut.sonde", "allocs", "descend") == 16)
        seen = checkpoints("cut.sonde")
        wait_until(lambda: checkpoints("cut.sonde") > seen + 2)
        job.kill()
        job.wait()
        assert job.communicate("\n")[0] == "alive\n"
    for path in (shutil.copy("cut.sonde", "copied-alone.sonde"), "cut.sonde"):
        assert charged(path, "allocs", "descend") == 16
        assert value(path, "SELECT ended FROM run") is None
    assert_consistent("cut.sonde")
    sonde("run", "-q", "--append", "-o", "cut.sonde", program, 1)
    assert charged("cut.sonde", "allocs", "descend") == 18
    assert not list(Path().glob("cut.sonde-*"))
