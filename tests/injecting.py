"""What the tests of `attach --inject` share: programs to inject into, and real servers under load."""

import os
import platform
import re
import shutil
import signal
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from allocators import with_malloc
from attaching import attached
from harness import BUILD, SONDE, WATCHDOG_SECONDS, build_library, new_recording_path, run, started, wait_until

YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
MAY_TRACE = not YAMA.exists() or int(YAMA.read_text()) < (3 if os.geteuid() == 0 else 1)
needs_injection = pytest.mark.skipif(platform.machine() != "x86_64" or not MAY_TRACE,
                                     reason="injection needs x86-64 and the permission to trace")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


@contextmanager
def running(*command, **options):
    """A program that has printed its first line. `do` sends it commands, and gives the answer to the last."""
    with started(*command, **options) as process:
        def do(*commands):
            for line in commands:
                print(line, file=process.stdin, flush=True)
                answer = process.stdout.readline()
                assert answer, process.stderr.read()
            return answer.strip()

        assert process.stdout.readline(), process.stderr.read()
        process.do = do
        yield process


def injected(pid, *options, **more):
    return attached(pid, "--inject", *options, **more)


def maps_of(pid):
    return Path(f"/proc/{pid}/maps").read_text()


@contextmanager
def public_copy():
    """Gives a folder in which every user may write, with a copy of Sonde whose command is `folder / "bin/sonde"`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for part in ("bin", "lib"):
            (folder / part).mkdir()
        shutil.copy(SONDE, folder / "bin")
        shutil.copy(BUILD / "lib/libsonde.so.1", folder / "lib")
        yield folder


def inject_into_hammer(mode, kill_after=None, allocator="glibc"):
    """Injects into a fresh inject_hammer.c, which must end with all its checks passed.

    With `kill_after`, sonde's whole process group is killed that many seconds after it has started.
    """
    path = new_recording_path()
    program, env = with_malloc(allocator, "inject_hammer.c")
    with running(program, build_library("inject_plugin.c"), mode, env=env) as hammer:
        options = ["--inject", "--heap", "exact", "-d", "20ms", "-q", "-o", path]
        with started(SONDE, "attach", hammer.pid, *options) as attach:
            if kill_after is None:
                assert attach.wait(WATCHDOG_SECONDS) == 0, attach.stderr.read()
            else:
                time.sleep(kill_after)
        if kill_after is not None:
            time.sleep(0.03)
        was_injected = "libsonde" in maps_of(hammer.pid)
        hammer.send_signal(signal.SIGTERM)
        ending = (*hammer.communicate(timeout=WATCHDOG_SECONDS), hammer.returncode)
        assert ending == ("done\n", "", 0), ending
    assert was_injected or kill_after is not None
    for leftover in path.parent.glob(path.name + "*"):
        leftover.unlink()
    return was_injected


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


def connect(port):
    def attempt():
        try:
            return socket.create_connection(("127.0.0.1", port), WATCHDOG_SECONDS)
        except ConnectionRefusedError:
            return None
    return wait_until(attempt)


def pause_ms(report):
    number, unit = re.search(r"held up one thread for ([\d.]+) (\S+)", report).groups()
    return float(number) * {"ms": 1, "s": 1000}.get(unit, 0.001)


def assert_untouched(process, refusal, status, *words):
    """The refusal has its status, cause and remedy; the process has no runtime, and no recording was made."""
    assert refusal.returncode == status and all(word in refusal.stderr for word in words), refusal.stderr
    assert "libsonde" not in maps_of(process.pid) and not list(Path().glob("*.sonde*"))


def try_to_inject(pid, prefix=(SONDE,)):
    return run(*prefix, "attach", pid, "--inject", "-d", "50ms", status=None)
