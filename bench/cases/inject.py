"""`attach --inject`: how long it holds up a thread, and what it costs beside a preloaded runtime."""

import re
import signal
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from bench.driver import BUILD, SONDE, Bench, Command, Failure, Row, case, time_text

UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def read_until(stream: "IO[str] | None", words: str) -> str:
    assert stream
    text = ""
    while words not in text:
        if not (line := stream.readline()):
            raise Failure(f"expected {words!r}, and got: {text}")
        text += line
    return text


@contextmanager
def attached(bench: Bench, pid: int, *options: str) -> Iterator[list[float]]:
    """When the block has ended, the list holds the pauses that sonde reported, as it came and as it left."""
    pauses: list[float] = []
    command = Command([SONDE, "attach", pid, "-o", bench.new_folder() / "run.sonde", *options])
    with bench.start(command, **PIPES) as sonde:
        report = read_until(sonde.stdout, "recording until")
        yield pauses
        sonde.send_signal(signal.SIGINT)
        report += sonde.communicate()[0]
    pauses += [float(number) * UNITS[unit] for number, unit in re.findall(r"one thread for ([\d.]+) (\S+)", report)]


@case
def inject_pause(bench: Bench) -> Iterator[Row]:
    steady = bench.build("steady.c")
    loads = {
        "one thread": (Command([steady, 0, 0]), "ready"),
        "500 threads": (Command([steady, 0, 500]), "ready"),
        "redis-server": (Command(["redis-server", "--port", 0, "--unixsocket", "socket", "--save", ""]), "accept"),
    }
    for name, (load, greeting) in loads.items():
        pauses = []
        for _ in range(bench.runs * 5):
            with bench.start(load, **PIPES) as process:
                read_until(process.stdout, greeting)
                with attached(bench, process.pid, "--inject") as reported:
                    pass
            pauses.append(max(reported))
        yield Row("Injection", name, f"one thread pauses for at most {time_text(max(pauses))}", "under 20 ms",
                  max(pauses) < 0.02,
                  f"{len(pauses)} injections and withdrawals; median {time_text(statistics.median(pauses))}")


def cost_of_a_pair(bench: Bench, load: Command, *options: str) -> tuple[float, float]:
    """The nanoseconds before the attach and during it."""
    with bench.start(load, **PIPES) as process:
        def measure() -> float:
            print(file=process.stdin, flush=True)
            return float(read_until(process.stdout, "."))

        read_until(process.stdout, "ready")
        before = measure()
        with attached(bench, process.pid, *options):
            return before, measure()


@case
def inject_cost(bench: Bench) -> Iterator[Row]:
    load = Command([bench.build("steady.c"), bench.scaled(10_000_000), 1])
    preloaded = load.with_env(LD_PRELOAD=str(BUILD / "lib/libsonde.so"))
    for heap in ("sampled", "exact"):
        rounds = [(*cost_of_a_pair(bench, load, "--inject", "--heap", heap),
                   cost_of_a_pair(bench, preloaded, "--heap", heap)[1]) for _ in range(bench.runs)]
        bare, injected, preload = (min(figures) for figures in zip(*rounds))
        if preload <= bare:
            raise Failure("the machine was too busy: the preloaded runtime seemed to cost nothing")
        ratio = (injected - bare) / (preload - bare)
        yield Row(f"Injected, {heap} heap", "malloc and free alone", f"adds {ratio:.2f} times what a preload adds",
                  "at most 1.2", ratio <= 1.2,
                  f"ns a pair: bare {bare:.1f}, injected {injected:.1f}, preloaded {preload:.1f}")
