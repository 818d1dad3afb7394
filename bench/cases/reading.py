"""Waiting for Sonde itself: starting, finishing, and reading a recording."""

from collections.abc import Iterator
from pathlib import Path

from bench.driver import SONDE, Bench, Command, Row, case, size_text
from bench.loads import PYTHON

READERS = ["report", "top", "tree", "leaks", "memory", "export --format folded", "export --format pprof",
           "export --format html", "diff FILE"]


@case
def start(bench: Bench) -> Iterator[Row]:
    load = Command(["/bin/true"])
    sonde, heaptrack = bench.compare(bench.sonde(load), bench.heaptrack(load), repeat=5)
    faster = heaptrack.wall / sonde.wall
    bench.headlines["Start to finish"] = f"{faster:.0f} times faster than heaptrack"
    yield Row("Start to finish", "/bin/true", f"{faster:.1f}x faster than heaptrack", "at least 5x", faster >= 5,
              f"wall: Sonde {sonde.wall_text}, heaptrack {heaptrack.wall_text}")


def recording_of(bench: Bench, command: Command) -> Path:
    bench.run(command)
    assert command.output
    return max(command.output.iterdir(), key=lambda path: path.stat().st_size)


@case
def report(bench: Bench) -> Iterator[Row]:
    ours, theirs = recording_of(bench, bench.sonde(PYTHON)), recording_of(bench, bench.heaptrack(PYTHON))
    sonde, heaptrack = bench.compare(Command([SONDE, "report", ours]), Command(["heaptrack_print", theirs]))
    faster = heaptrack.wall / sonde.wall
    bench.headlines["The report"] = f"{faster:.0f} times faster than heaptrack_print"
    yield Row("`report`", "the python recording", f"{faster:.0f}x faster than heaptrack_print", "at least 20x",
              faster >= 20, f"wall: Sonde {sonde.wall_text}, heaptrack_print {heaptrack.wall_text}")


def reading(reader: str, path: Path) -> Command:
    return Command([SONDE, *(str(path) if word == "FILE" else word for word in reader.split()), path])


def growth_row(bench: Bench, name: str, small: Path, large: Path) -> Row:
    """The reading command that grows most, in CPU time or memory, from one recording to the other."""
    growth, details = {}, []
    for reader in READERS:
        before, after = bench.compare(reading(reader, small), reading(reader, large))
        label = reader.split()[-1] if "--format" in reader else reader.split()[0]
        growth[label] = max(after.cpu / before.cpu, after.memory / before.memory)
        details.append(f"{label} {growth[label]:.1f}x ({after.cpu:.2f} s, {size_text(after.memory)})")
    worst = max(growth, key=growth.__getitem__)
    return Row("Reading commands", name, f"{growth[worst]:.1f}x for the worst, {worst}", "at most 12x",
               growth[worst] <= 12, ", ".join(details))


@case
def growth(bench: Bench) -> Iterator[Row]:
    program = bench.build("extremes.c")

    def recording(stacks: int, rounds: int, *options: str) -> Path:
        load = Command([program, "stacks", bench.scaled(stacks), bench.scaled(rounds)])
        return recording_of(bench, bench.sonde(load, "--leaks", *options))

    yield growth_row(bench, "10,000 to 100,000 stacks", recording(10_000, 1), recording(100_000, 1))
    yield growth_row(bench, "a run ten times as long, with a checkpoint every 10 ms",
                     recording(1000, 50, "-i", "10ms"), recording(1000, 500, "-i", "10ms"))
