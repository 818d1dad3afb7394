"""What a benchmark is written with.

    @case
    def startup(bench: Bench) -> Iterator[Row]:
        load = Command(["/bin/true"])
        bare, sonde = bench.compare(load, bench.sonde(load, "--cpu", "off"))
        ratio = sonde.wall / bare.wall
        yield Row("Start", "/bin/true", f"{ratio:.1f}x bare", "at most 5x", ratio <= 5, f"Sonde {sonde.wall_text}")
"""

import os
import shutil
import statistics
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench import limits, samples
from bench.estimate import Estimate, Verdict
from bench.limits import Failure as Failure
from bench.samples import Samples

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("SONDE_BUILD", "build")
SONDE = BUILD / "bin/sonde"
LIBRARY = BUILD / "lib/libsonde.so"
LOG = BUILD / "bench.log"
WORKLOADS = ROOT / "bench/workloads"
COMPILERS = {".c": ["gcc", "-O2", "-g", "-pthread"], ".rs": ["rustc", "-O", "-g", "--edition=2021"]}


@dataclass(frozen=True)
class Command:
    words: Sequence[str | int | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    output: Path | None = None  # a folder that is emptied before each run, and whose size is measured after it
    warm_up: bool = False  # run once unmeasured, to fill a cache

    def under(self, *prefix: str | int | Path, output: Path | None = None) -> "Command":
        """This command, run by another."""
        return replace(self, words=[*prefix, *self.words], output=output)

    def with_env(self, **variables: str) -> "Command":
        return replace(self, env={**self.env, **variables})


@dataclass(frozen=True)
class Run:
    wall: float
    cpu: float
    memory: int
    size: int
    stdout: str
    samples: Samples  # empty unless it ran under perf

    @property
    def printed(self) -> float:
        """The number that ends its stdout."""
        return float(self.stdout.split()[-1])


@dataclass(frozen=True)
class Result:
    """The medians of a command's runs. Times are in seconds, and `cpu` covers all of its processes."""

    runs: Sequence[Run]
    output: Path | None

    @property
    def wall(self) -> float:
        return statistics.median(run.wall for run in self.runs)

    @property
    def cpu(self) -> float:
        return statistics.median(run.cpu for run in self.runs)

    @property
    def memory(self) -> float:
        """The peak resident bytes of the largest process."""
        return statistics.median(run.memory for run in self.runs)

    @property
    def size(self) -> float:
        """The bytes that it wrote to its output folder."""
        return statistics.median(run.size for run in self.runs)

    @property
    def printed(self) -> float:
        return statistics.median(run.printed for run in self.runs)

    @property
    def file(self) -> Path:
        """The largest file that the last run wrote."""
        assert self.output
        return max(self.output.iterdir(), key=lambda path: path.stat().st_size)

    @property
    def wall_text(self) -> str:
        return spread_text([run.wall for run in self.runs])

    @property
    def cpu_text(self) -> str:
        return spread_text([run.cpu for run in self.runs])

    def added(self, bare: "Result", figure: Callable[[Run], float]) -> Estimate:
        """How much more of a figure it has than the bare command, round by round."""
        return Estimate.mean_of(figure(ours) - figure(theirs) for ours, theirs in zip(self.runs, bare.runs))

    def added_cpu(self, bare: "Result") -> Estimate:
        return self.added(bare, lambda run: run.cpu)

    def added_cost(self, bare: "Result") -> Estimate:
        """The CPU time that it adds, as a share of the bare command's, by the yardstick of samples.py."""
        return Estimate.mean_of(ours.samples.cost(theirs.samples) / theirs.samples.cost(theirs.samples) - 1
                                for ours, theirs in zip(self.runs, bare.runs))

    def added_wall(self, bare: "Result") -> Estimate:
        return self.added(bare, lambda run: run.wall)

    def ratio(self, bare: "Result", figure: Callable[[Run], float]) -> Estimate:
        return self.added(bare, figure) * (1 / statistics.mean(map(figure, bare.runs))) + 1


@dataclass(frozen=True)
class Row:
    mode: str
    load: str
    result: str
    target: str
    met: Verdict
    details: str = ""


def time_text(seconds: float) -> str:
    return f"{seconds:.2f} s" if abs(seconds) >= 1 else f"{seconds * 1000:.{0 if abs(seconds) >= 0.1 else 1}f} ms"


def size_text(size: float) -> str:
    return f"{size / 1e6:.1f} MB" if abs(size) >= 1e6 else f"{size / 1e3:.0f} kB"


def spread_text(seconds: Sequence[float]) -> str:
    """The median, and half the range as a share of it."""
    median = statistics.median(seconds)
    if len(seconds) == 1:
        return f"{time_text(median)} (one run)"
    return f"{time_text(median)} ±{(max(seconds) - min(seconds)) / 2 / max(median, 1e-9):.0%}"


class Bench:
    def __init__(self, folder: Path, runs: int, scale: float, programs: Sequence[str]) -> None:
        self.folder = folder
        self.runs = runs
        self.scale = scale
        self.programs = programs  # the real programs to measure; all if it is empty
        self.shares: dict[str, Estimate] = {}  # of heaptrack's added CPU, for each real program so far
        self.headlines: dict[str, str] = {}  # the README's table: what each mode costs
        self.folders_made = 0
        self.env = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache"), "DEBUGINFOD_URLS": ""}
        LOG.write_text("")
        self.launcher = self.build(ROOT / "bench/measure.c")

    def scaled(self, count: int) -> int:
        """The size of a load, which --scale shrinks for a trial run."""
        return max(1, int(count * self.scale))

    def new_folder(self) -> Path:
        self.folders_made += 1
        path = self.folder / str(self.folders_made)
        path.mkdir()
        return path

    def build(self, source: str | Path, *flags: str | Path) -> Path:
        """Compiles a file of workloads/."""
        path = WORKLOADS / source
        program = self.new_folder() / path.stem
        self.output(Command([*COMPILERS[path.suffix], path, *flags, "-o", program]))
        return program

    def sonde(self, load: Command, *options: str) -> Command:
        """`load` under `sonde run`, with its symbol cache warm."""
        output = self.new_folder()
        command = load.under(SONDE, "run", "-q", "-o", output / "run.sonde", *options, "--", output=output)
        return replace(command, warm_up=True)

    def heaptrack(self, load: Command) -> Command:
        output = self.new_folder()
        return load.under("heaptrack", "-o", output / "run", output=output)

    def start(self, command: Command, **streams: Any) -> AbstractContextManager["subprocess.Popen[Any]"]:
        """Every command of a benchmark starts here, so that it is logged and runs within limits."""
        return limits.started([str(word) for word in command.words], LOG, env={**self.env, **command.env},
                              cwd=self.folder, **streams)

    def output(self, command: Command) -> str:
        """Runs a command without measuring it, and gives its stdout."""
        with self.start(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                        text=True, errors="replace") as process:
            stdout, stderr = process.communicate()
        if process.returncode:
            raise Failure(f"{' '.join(map(str, command.words))} exited with {process.returncode} (each process may "
                          f"use {size_text(limits.MEMORY)}): {stderr.strip()[-400:]}")
        return str(stdout)

    def under_perf(self, command: Command) -> Command:
        """Afterwards, last_samples() gives what perf has recorded."""
        return command.under(*samples.RECORD, "-o", self.folder / "samples", "--", output=command.output)

    def last_samples(self) -> Samples:
        found = Samples.parse(self.output(Command([*samples.LIST, "-i", self.folder / "samples"])))
        (self.folder / "samples").unlink()
        if not found.has_kernel:
            raise Failure("perf may not sample the kernel: run `sysctl kernel.perf_event_paranoid=1` as root")
        return found

    def run(self, command: Command, sampled: bool = False) -> Run:
        if command.output:
            shutil.rmtree(command.output)
            command.output.mkdir()
        figures = self.folder / "figures"
        timed = command.under(self.launcher, figures)
        stdout = self.output(self.under_perf(timed) if sampled else timed)
        wall, cpu, memory = figures.read_text().split()
        size = sum(path.stat().st_size for path in command.output.rglob("*")) if command.output else 0
        return Run(float(wall), float(cpu), int(memory), size, stdout[-1000:],
                   self.last_samples() if sampled else Samples(Counter()))

    def compare(self, *commands: Command, repeat: int = 1, sampled: bool = False) -> list[Result]:
        """Runs the commands in turn, again and again, so that a drift of the machine touches all alike.

        `repeat` multiplies the number of runs, for short commands and small differences. If `sampled`, they run under
        perf.
        """
        for command in commands:
            if command.warm_up:
                self.run(command)
        rounds = [[self.run(command, sampled) for command in commands] for _ in range(self.runs * repeat)]
        return [Result(runs, command.output) for runs, command in zip(zip(*rounds), commands)]


Case = Callable[[Bench], Iterator[Row]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    """Registers a benchmark under its function's name."""
    CASES[function.__name__] = function
    return function
