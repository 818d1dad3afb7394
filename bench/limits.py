"""Keeps a benchmark's commands from taking the machine down, and leaves a record of the one that was running."""

import os
import resource
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SECONDS = 600
# A peer can be two or three processes, and the limit holds for each.
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4


class Failure(Exception):
    """A command could not be measured."""


def write_log(log: Path, line: str) -> None:
    with log.open("a") as file:
        print(time.strftime("%F %T"), line, file=file, flush=True)
        os.fsync(file.fileno())


def lower_limit(kind: int, most: int) -> None:
    soft, _ = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or soft > most:
        resource.setrlimit(kind, (most, most))


@contextmanager
def started(words: Sequence[str], log: Path, seconds: int = SECONDS, memory: int = MEMORY,
            **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """Runs a command in a process group of its own, which is killed when its time is up and when the block ends.

    `options` go to subprocess.Popen. The limit on memory counts what is writable, so that addresses which are only
    reserved, as a browser's are, stay free. The limit on CPU time also ends a process that has left the group.
    """
    def limit() -> None:
        lower_limit(resource.RLIMIT_DATA, memory)
        lower_limit(resource.RLIMIT_CPU, seconds * (os.cpu_count() or 1))
        lower_limit(resource.RLIMIT_CORE, 0)

    def kill_group() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def expire() -> None:
        expired.set()
        kill_group()

    write_log(log, shlex.join(words))
    expired = threading.Event()
    with subprocess.Popen(words, start_new_session=True, preexec_fn=limit, **options) as process:
        timer = threading.Timer(seconds, expire)
        timer.start()
        try:
            yield process
        finally:
            timer.cancel()
            timer.join()
            kill_group()
    if expired.is_set():
        raise Failure(f"{shlex.join(words)} was killed after {seconds} s")
