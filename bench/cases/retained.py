"""A scan for retainers of a large heap: how long the program stands still, and what the recorder needs afterwards."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.driver import SONDE, Bench, Command, Row, case, spread_text


def highest_rss(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


@case
def retained(bench: Bench) -> Iterator[Row]:
    count = bench.scaled(10_000_000)
    load = bench.sonde(Command([bench.build("large_heap.c"), count]), "--heap", "exact", "--cpu", "off")
    pauses: dict[str, list[float]] = {"retained": [], "leaks": []}
    waits = []
    with bench.start(load, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as recorder:
        assert recorder.stdin and recorder.stdout
        pid = int(recorder.stdout.readline())
        for action in [*pauses] * bench.runs:
            started = time.monotonic()
            bench.output(Command([SONDE, "ctl", pid, action]))
            waited = time.monotonic() - started
            print(file=recorder.stdin, flush=True)
            pauses[action].append(float(recorder.stdout.readline()))
            if action == "retained":
                waits.append(waited - pauses[action][-1])
        memory = highest_rss(recorder.pid) / count
    name = f"{count:,} blocks"
    ratio = statistics.median(pauses["retained"]) / statistics.median(pauses["leaks"])
    yield Row("Retainers, pause", name, f"{ratio:.2f}× a leak scan's", "at most 1.5×", ratio <= 1.5,
              f"{spread_text(pauses['retained'])} against {spread_text(pauses['leaks'])}")
    yield Row("Retainers, tool side", name, spread_text(waits), "at most 15 s", statistics.median(waits) <= 15,
              "from the end of the pause to the answer")
    yield Row("Retainers, memory", name, f"{memory:.0f} bytes a block", "at most 100", memory <= 100,
              "all of the recorder's")
