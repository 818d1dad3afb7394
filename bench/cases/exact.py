"""The exact heap: what it adds to a program, beside what heaptrack adds."""

import json
from collections.abc import Iterator
from dataclasses import replace

from bench.driver import SONDE, WORKLOADS, Bench, Command, Result, Row, case, size_text, time_text
from bench.loads import CHURN_PAIRS, INTERPRETERS, PYTHON

MODE = "Exact heap"


def beside_heaptrack(bench: Bench, name: str, load: Command, target: int | None, sonde: Command | None = None) -> Row:
    # Sonde's share is a small difference of two times, so those two run thrice for each run of heaptrack.
    *pairs, heaptrack = bench.compare(*[load, sonde or bench.sonde(load)] * 3, bench.heaptrack(load))
    bare, ours = (Result([run for result in pairs[first::2] for run in result.runs], None) for first in (0, 1))
    share = ours.added_cpu(bare) / heaptrack.added_cpu(pairs[-2])
    result = f"{share:.1%} of heaptrack's added CPU"
    details = (f"CPU: bare {bare.cpu_text}, Sonde {ours.cpu_text}, heaptrack {heaptrack.cpu_text}; "
               f"files {size_text(ours.size)} and {size_text(heaptrack.size)}")
    if target is None:
        return Row(MODE, name, result, details=details)
    return Row(MODE, name, result, f"at most {1 / target:.1%}", share.at_most(1 / target), details)


@case
def exact(bench: Bench) -> Iterator[Row]:
    for name, load in INTERPRETERS.items():
        yield beside_heaptrack(bench, name, load, 10)


@case
def cold(bench: Bench) -> Iterator[Row]:
    first_time = bench.sonde(PYTHON)
    first_time = replace(first_time.with_env(XDG_CACHE_HOME=f"{first_time.output}/cache"), warm_up=False)
    yield beside_heaptrack(bench, "python, empty symbol cache (counted as file)", PYTHON, None, first_time)


@case
def compiled(bench: Bench) -> Iterator[Row]:
    # heaptrack does not follow children, so both tools get the compiler proper, on a preprocessed file.
    source = bench.new_folder() / "templates.ii"
    bench.output(Command(["g++", "-E", WORKLOADS / "templates.cc", "-o", source]))
    compiler = bench.output(Command(["g++", "-print-prog-name=cc1plus"])).strip()
    compile_it = Command([compiler, "-quiet", "-fpreprocessed", source, "-o", "/dev/null"])
    yield beside_heaptrack(bench, "g++ compile", compile_it, 10)


@case
def rust(bench: Bench) -> Iterator[Row]:
    yield beside_heaptrack(bench, "Rust program", Command([bench.build("words.rs"), bench.scaled(40_000)]), 10)


@case
def clang(bench: Bench) -> Iterator[Row]:
    # clang++ compiles in its own process, so heaptrack sees all of it.
    name, load = "clang++ compile", Command(["clang++", "-O1", "-c", WORKLOADS / "regex.cc", "-o", "regex.o"])
    bare, ours, heaptrack = bench.compare(load, bench.sonde(load, "--cpu", "off"), bench.heaptrack(load))
    yield Row(MODE, name, f"{ours.added_cpu(bare) / heaptrack.added_cpu(bare):.1%} of heaptrack's added CPU",
              details=f"CPU: bare {bare.cpu_text}, Sonde {ours.cpu_text}, heaptrack {heaptrack.cpu_text}")
    larger = ours.size / heaptrack.size
    yield Row(MODE, name, f"a file {larger:.2f} times heaptrack's", "at most 1.5", larger <= 1.5,
              f"Sonde {size_text(ours.size)}, heaptrack {size_text(heaptrack.size)}")
    answer = bench.output(Command([SONDE, "query", ours.file, "SELECT recorder_cpu FROM runs", "--json"]))
    recorder = json.loads(answer)["rows"][0]["recorder_cpu"] / 1e9
    yield Row(MODE, name, f"the recorder uses {recorder / bare.cpu:.1%} of the bare CPU time",
              details=f"the recorder's CPU: {time_text(recorder)} (last run)")


@case
def churn(bench: Bench) -> Iterator[Row]:
    program, pairs = bench.build("churn.c"), bench.scaled(CHURN_PAIRS)
    yield beside_heaptrack(bench, "churn", Command([program, pairs]), 8)
    yield beside_heaptrack(bench, "churn at depth 200", Command([program, pairs // 5, 1, 4096, 200]), 8)


@case
def stacks(bench: Bench) -> Iterator[Row]:
    load = Command([bench.build("extremes.c"), "stacks", bench.scaled(500_000)])
    yield beside_heaptrack(bench, "500,000 stacks, used once each", load, None)


def two_threads_row(bench: Bench, name: str, pairs: int, one: Command, two: Command) -> Row:
    bare_one, sonde_one, bare_two, sonde_two = bench.compare(one, bench.sonde(one), two, bench.sonde(two), repeat=3)
    alone = sonde_one.added_cpu(bare_one) * (1e9 / pairs)
    together = sonde_two.added_cpu(bare_two) * (1e9 / pairs)
    details = (f"added per pair: {alone:.0f} ns and {together:.0f} ns; CPU: bare {bare_one.cpu_text} and "
               f"{bare_two.cpu_text}, Sonde {sonde_one.cpu_text} and {sonde_two.cpu_text}")
    ratio = together / alone
    return Row(MODE, name, f"{ratio:.2f} times one thread's cost", "at most 1.2", ratio.at_most(1.2), details)


@case
def threads(bench: Bench) -> Iterator[Row]:
    pairs, own, handoff = bench.scaled(CHURN_PAIRS), bench.build("churn.c"), bench.build("handoff.c")
    yield two_threads_row(bench, "churn, two threads", pairs, Command([own, pairs, 1]), Command([own, pairs // 2, 2]))
    yield two_threads_row(bench, "frees from another thread", pairs, Command([handoff, pairs, 1]),
                          Command([handoff, pairs, 2]))
