"""What it costs that samples keep their time, and how soon a long recording of them can be zoomed in on."""

import sqlite3
import statistics
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench.cases.views import open_view
from bench.driver import BUILD, ROOT, SONDE, Bench, Command, Row, case, size_text, spread_text, time_text
from bench.loads import PYTHON, SQLITE

MODE = "Sample times"
HOUR = "an hour of 8 busy threads, made up"


def bytes_a_sample(recording: Path) -> float:
    """The table's pages would hide a short run's figure, so this counts each row's data and 52 bytes for the rest."""
    with closing(sqlite3.connect(f"file:{recording}?mode=ro", uri=True)) as database:
        [(size, count)] = database.execute("SELECT sum(length(data) + 52), sum(count) FROM sample_block")
    return float(size / count)


@case
def times(bench: Bench) -> Iterator[Row]:
    compile_regex = Command(["g++", "-O2", "-c", ROOT / "bench/workloads/regex.cc", "-o", "/dev/null"])
    for name, load in {"python": PYTHON, "sqlite": SQLITE, "a g++ compile": compile_regex}.items():
        command = bench.sonde(load, "--heap", "off")
        bench.run(command)
        size = bytes_a_sample(next(Path(command.output or "").iterdir()))
        yield Row(MODE, name, f"{size:.1f} bytes a sample", "at most 4", size <= 4, "one run")
    timed, untimed = bench.compare(bench.sonde(PYTHON, "--heap", "off"),
                                   bench.sonde(PYTHON, "--heap", "off", "--sample-times", "off"), repeat=4)
    ratio = timed.ratio(untimed, lambda run: run.cpu)
    yield Row(MODE, "python", f"{ratio:.2f} times the CPU time without them", "at most 1.01", ratio.at_most(1.01),
              f"CPU: {timed.cpu_text} and {untimed.cpu_text}")


@case
def hour(bench: Bench) -> Iterator[Row]:
    writer = bench.build("long_recording.c", "-D_GNU_SOURCE", f"-I{ROOT / 'src'}", BUILD / "libtool.a", "-lsqlite3",
                         "-lzstd", "-ldeflate", "-lz", "-lm")
    recording, output, seconds = bench.new_folder() / "hour.sonde", bench.new_folder(), bench.scaled(3600)
    bench.output(Command([writer, recording, seconds]))
    since, until = seconds / 2 + 0.17, seconds / 2 + 0.21
    top, export = bench.compare(Command([SONDE, "top", recording, "--since", f"{since}s", "--until", f"{until}s"]),
                                Command([SONDE, "export", recording, "-o", output / "report.html"], output=output))
    yield Row("`top` of 40 ms", HOUR, top.wall_text, "at most 1 s", top.wall <= 1,
              f"a recording of {size_text(recording.stat().st_size)}")
    firsts, completes, _ = zip(*(open_view(bench, recording, "cpu") for _ in range(bench.runs)))
    yield Row("`view`, first screen", HOUR, spread_text(firsts), "at most 1 s", statistics.median(firsts) <= 1,
              f"with its charts {spread_text(completes)}")
    yield Row("HTML export", HOUR, export.wall_text, "at most 5 s", export.wall <= 5,
              f"{size_text(export.memory)} of memory; the page is {size_text(export.size)}")
    for title, fragment in ("HTML interactive", ""), ("HTML, lanes of 40 ms", f"view=threads&{since=}&{until=}"):
        browse = [sys.executable, "-m", "bench.open_page", str(export.file), str(bench.runs), fragment]
        took, memory = map(float, bench.output(Command(browse, {"PYTHONPATH": str(ROOT)})).split())
        yield Row(title, HOUR, time_text(took), "at most 2 s", took <= 2, f"{size_text(memory)} of JavaScript heap")
