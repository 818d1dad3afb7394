"""The exact heap: what it adds to a program, beside what heaptrack adds. heaptrack samples no CPU, so Sonde doesn't."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bench.driver import LIBRARY, Bench, Command, Result, Row, case, size_text
from bench.estimate import Estimate
from bench.loads import CHURN_PAIRS, KEPT_ASIDE, PROGRAMS, PYTHON, Program

MODE = "Exact heap"
MOST_FOR_ONE, MOST_ON_AVERAGE = 0.15, 0.06


def heap_alone(bench: Bench, load: Command) -> Command:
    return bench.sonde(load, "--cpu", "off")


def beside_heaptrack(bench: Bench, load: Command, sonde: Command, sampled: bool) -> list[Result]:
    """Sonde's cost is a small difference of two runs, so those two run twice for each run of heaptrack."""
    bare, ours, bare_again, ours_again, peer = bench.compare(
        load, sonde, load, replace(sonde, warm_up=False), bench.heaptrack(load), sampled=sampled)
    return [Result([*first.runs, *second.runs], first.output)
            for first, second in ((bare, bare_again), (ours, ours_again), (peer, peer))]


def share_row(name: str, share: Estimate, target: float, results: list[Result], note: str = "") -> Row:
    bare, ours, peer = results
    return Row(MODE, name, f"{share:.1%} of heaptrack's added CPU", f"at most {target * 100:g}%", share.at_most(target),
               f"{note}CPU: bare {bare.cpu_text}, Sonde {ours.cpu_text}, heaptrack {peer.cpu_text}; "
               f"files {size_text(ours.size)} and {size_text(peer.size)}")


def share_by_clock(results: list[Result]) -> Estimate:
    bare, ours, peer = results
    return ours.added_cpu(bare) / peer.added_cpu(bare)


def by_clock(bench: Bench, name: str, load: Command, target: float, sonde: Command | None = None) -> Row:
    """For a load whose own code runs too briefly to be a yardstick, or a cost that is large anyway."""
    results = beside_heaptrack(bench, load, sonde or heap_alone(bench, load), sampled=False)
    return share_row(name, share_by_clock(results), target, results)


def real_programs(bench: Bench, programs: Mapping[str, Program], label: str = "") -> Iterator[Row]:
    for name, program in programs.items():
        if bench.programs and name not in bench.programs:
            continue
        load = program(bench)
        bare, ours, peer = results = beside_heaptrack(bench, load, heap_alone(bench, load), sampled=True)
        share = bench.shares[name] = ours.added_cost(bare) / peer.added_cost(bare)
        note = f"adds {ours.added_cost(bare):.1%} to the program; by the clock {share_by_clock(results):.0%}; "
        yield share_row(name + label, share, MOST_FOR_ONE, results, note)
        if name == "clang++":
            larger = ours.size / peer.size
            yield Row(MODE, name, f"a file {larger:.2f} times heaptrack's", "at most 1.5", larger <= 1.5)


def summary(bench: Bench, name: str) -> Iterator[Row]:
    """Of all the programs that have been measured. A share that cannot be told from zero counts as its margin."""
    shares = [replace(share, value=max(share.value, share.margin)) for share in bench.shares.values()]
    if not shares:
        return
    middle = math.exp(sum(math.log(share.value) for share in shares) / len(shares))
    mean = Estimate(middle, middle * math.hypot(*(share.margin / share.value for share in shares)) / len(shares))
    worst = max(bench.shares, key=lambda program: bench.shares[program].value)
    yield Row(MODE, f"**{name}**", f"a geometric mean of {mean:.1%}", f"at most {MOST_ON_AVERAGE:.0%}",
              mean.at_most(MOST_ON_AVERAGE), f"{len(shares)} programs; the worst is {worst}")
    bench.headlines["Every allocation, with its stack"] = (
        f"{mean.value:.1%} of the CPU that heaptrack adds, as the geometric mean of {len(shares)} real programs; "
        f"{bench.shares[worst].value:.0%} on the worst, {worst}")


@case
def exact(bench: Bench) -> Iterator[Row]:
    yield from real_programs(bench, PROGRAMS)
    yield from summary(bench, "the programs above")


@case
def aside(bench: Bench) -> Iterator[Row]:
    yield from real_programs(bench, KEPT_ASIDE, ", kept aside")
    yield from summary(bench, "all real programs")


@case
def cold(bench: Bench) -> Iterator[Row]:
    first_time = heap_alone(bench, PYTHON)
    first_time = replace(first_time.with_env(XDG_CACHE_HOME=f"{first_time.output}/cache"), warm_up=False)
    yield by_clock(bench, "python, empty symbol cache (counted as file)", PYTHON, MOST_FOR_ONE, first_time)


@case
def churn(bench: Bench) -> Iterator[Row]:
    program, pairs = bench.build("churn.c"), bench.scaled(CHURN_PAIRS)
    yield by_clock(bench, "churn", Command([program, pairs]), 0.125)
    yield by_clock(bench, "churn at depth 200", Command([program, pairs // 5, 1, 4096, 200]), 0.125)


@case
def stacks(bench: Bench) -> Iterator[Row]:
    load = Command([bench.build("extremes.c"), "stacks", bench.scaled(500_000)])
    yield by_clock(bench, "500,000 stacks, used once each", load, 0.5)


def two_threads_row(bench: Bench, name: str, pairs: int, one: Command, two: Command, target: float) -> Row:
    bare_one, sonde_one, bare_two, sonde_two = bench.compare(one, heap_alone(bench, one), two, heap_alone(bench, two),
                                                             repeat=4)
    alone = sonde_one.added_cpu(bare_one) * (1e9 / pairs)
    together = sonde_two.added_cpu(bare_two) * (1e9 / pairs)
    details = (f"added per pair: {alone:.0f} ns and {together:.0f} ns; CPU: bare {bare_one.cpu_text} and "
               f"{bare_two.cpu_text}, Sonde {sonde_one.cpu_text} and {sonde_two.cpu_text}")
    ratio = together / alone
    return Row(MODE, name, f"{ratio:.2f} times one thread's cost", f"at most {target}", ratio.at_most(target), details)


def two_threads_by_samples(bench: Bench, name: str, one: Command, two: Command, target: float) -> Row:
    """The allocator's own time varies with the cores that two threads get. This row leaves that time out."""
    alone, together = bench.compare(heap_alone(bench, one), heap_alone(bench, two), repeat=3, sampled=True)
    ratio = together.ratio(alone, lambda run: run.samples.in_sonde(LIBRARY))
    return Row(MODE, name, f"{ratio:.2f} times one thread's samples in Sonde", f"at most {target}",
               ratio.at_most(target), f"CPU: Sonde {alone.cpu_text} and {together.cpu_text}")


@case
def threads(bench: Bench) -> Iterator[Row]:
    pairs, own, handoff = bench.scaled(CHURN_PAIRS), bench.build("churn.c"), bench.build("handoff.c")
    yield two_threads_row(bench, "churn, two threads", pairs, Command([own, pairs, 1]), Command([own, pairs // 2, 2]),
                          1.2)
    one, two = Command([handoff, pairs, 1]), Command([handoff, pairs, 2])
    yield two_threads_row(bench, "frees from another thread", pairs, one, two, 1.3)
    yield two_threads_by_samples(bench, "frees from another thread", one, two, 1.3)
