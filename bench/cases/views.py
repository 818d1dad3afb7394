"""How soon the views of a large recording can be used: `sonde top`, `sonde view`, and the HTML report in Chromium."""

import os
import pty
import select
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.driver import ROOT, SONDE, Bench, Command, Failure, Row, case, size_text, spread_text, time_text


def open_view(bench: Bench, recording: Path, metric: str = "allocs") -> tuple[float, float, int]:
    """The seconds until `sonde view` shows its rows and until it has read all that it charts, and its peak memory."""
    ours, theirs = pty.openpty()
    command = Command([SONDE, "view", recording, "-m", metric], {"TERM": "xterm-256color"})
    with bench.start(command, stdin=theirs, stdout=theirs) as view:
        started = time.monotonic()

        def seconds_until(text: bytes) -> float:
            shown = b""
            while text not in shown:
                if not select.select([ours], [], [], 60)[0]:
                    raise Failure(f"`sonde view` never showed {text.decode()}")
                shown += os.read(ours, 1 << 16)
            return time.monotonic() - started

        first = seconds_until(b"Function")
        os.write(ours, b"?")  # keys are read once the screen is complete
        complete = seconds_until(b"Everywhere")
        memory = int(Path(f"/proc/{view.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        os.write(ours, b"qq")
        view.wait()
    os.close(ours)
    os.close(theirs)
    return first, complete, memory


def measure(bench: Bench, name: str, load: Command) -> Iterator[Row]:
    recording = bench.new_folder() / "run.sonde"
    bench.run(load.under(SONDE, "run", "-q", "-o", recording, "--"))
    output = bench.new_folder()
    top, export = bench.compare(
        Command([SONDE, "top", recording, "-m", "allocs"]),
        Command([SONDE, "export", recording, "-m", "allocs", "-o", output / "report.html"], output=output))
    sizes = f"{size_text(top.memory)} of memory for a recording of {size_text(recording.stat().st_size)}"
    yield Row("`top`", name, top.wall_text, "at most 1 s", top.wall <= 1, sizes)
    firsts, completes, memories = zip(*(open_view(bench, recording) for _ in range(bench.runs)))
    yield Row("`view`, first screen", name, spread_text(firsts), "at most 1 s", statistics.median(firsts) <= 1,
              f"with its charts {spread_text(completes)}; {size_text(max(memories))} of memory")
    yield Row("HTML export", name, export.wall_text, "at most 5 s", export.wall <= 5,
              f"{size_text(export.memory)} of memory; the page is {size_text(export.size)}")
    browse = Command([sys.executable, "-m", "bench.open_page", export.file, bench.runs], {"PYTHONPATH": str(ROOT)})
    seconds, memory = map(float, bench.output(browse).split())
    yield Row("HTML interactive", name, time_text(seconds), "at most 2 s", seconds <= 2,
              f"{size_text(memory)} of JavaScript heap")


@case
def views(bench: Bench) -> Iterator[Row]:
    programs = ROOT / "tests/programs"
    yield from measure(bench, "a g++ compile",
                       Command(["g++", "-O2", "-g", "-c", programs / "export_shop.cc", "-o", "/dev/null"]))
    count = bench.scaled(500_000)
    yield from measure(bench, f"{count:,} stacks", Command([bench.build("extremes.c"), "stacks", count, 1]))
