"""What tracing costs on tiny calls, beside uftrace and beside the counter itself; and whether its counts are right."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.driver import SONDE, Bench, Command, Failure, Result, Row, case, size_text
from bench.estimate import Estimate

MODE = "Tracing"
REAL_PROGRAM = Path("/usr/share/doc/zlib1g-dev/examples/enough.c")


def uftrace(bench: Bench, load: Command, *options: str) -> Command:
    output = bench.new_folder()
    return load.under("uftrace", "record", "--no-libcall", "--no-event", *options, "-d", output / "data",
                      output=output)


def uftrace_report(result: Result) -> list[str | Path]:
    assert result.output
    return ["uftrace", "report", "--no-pager", "-d", result.output / "data"]


def uftrace_counts(bench: Bench, result: Result) -> Counter[str]:
    rows = (line.split() for line in bench.output(Command([*uftrace_report(result), "-f", "call"])).splitlines())
    return Counter({row[1]: int(row[0]) for row in rows if row and row[0].isdigit()})


def sonde_counts(bench: Bench, result: Result) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in json.loads(bench.output(Command([SONDE, "calls", result.file, "--json"])))["rows"]:
        counts[row["name"]] += row["calls"]
    return counts


@case
def trace(bench: Bench) -> Iterator[Row]:
    rounds = bench.scaled(5_000_000)
    calls, name = 4 * rounds, "calls, 20 million"
    load = Command([bench.build("calls.c", "-finstrument-functions"), rounds])
    counter, bare, peer, sonde, whole, muted = bench.compare(
        Command([bench.build("counter_reads.c")]), load, uftrace(bench, load), bench.sonde(load, "--trace"),
        bench.sonde(load, "--trace-budget", "1GiB"), bench.sonde(load, "--trace-mute", "auto"), repeat=2)

    def added(result: Result) -> Estimate:
        return result.added_wall(bare) * (1e9 / calls)

    def costs(result: Result) -> str:
        return (f"adds {added(result):.0f} ns of wall time and {(result.cpu - bare.cpu) * 1e9 / calls:.0f} ns of CPU a "
                f"call; wall {result.wall_text}, bare {bare.wall_text}")

    counted = [sum(sonde_counts(bench, result)[name] for name in ("step", "mix", "rotate"))
               for result in (sonde, muted)]
    yield Row(MODE, name, f"{calls - min(counted)} calls lost", "none", counted == [calls, calls], "also when muted")
    share = added(sonde) / added(peer)
    yield Row(MODE, name, f"{share:.0%} of uftrace's added wall time", "at most 40%", share.at_most(0.4),
              f"uftrace {costs(peer)}")
    bench.headlines["Every call, timed"] = (f"{share.value:.0%} of the wall time that uftrace adds, and "
                                            f"{whole.size / calls:.1f} bytes a call")
    floor = 2 * counter.printed
    yield Row(MODE, name, f"{added(sonde) * (1 / floor):.2f} times two counter reads", "at most 1.25",
              added(sonde).at_most(1.25 * floor), f"two reads take {floor:.1f} ns; Sonde {costs(sonde)}")
    yield Row(MODE, f"{name}, --trace-mute auto", f"{added(muted) * (1 / floor):.2f} times two counter reads",
              "under 1", added(muted).at_most(floor), costs(muted))
    yield Row(MODE, f"{name}, all in the timeline", f"{whole.size / calls:.2f} bytes a call", "at most 4",
              whole.size <= 4 * calls,
              f"{size_text(whole.size)}, uftrace {size_text(peer.size)}, default budget {size_text(sonde.size)}; "
              f"{costs(whole)}")

    theirs, ours = bench.compare(Command(uftrace_report(peer)), Command([SONDE, "calls", whole.file]))
    yield Row("`calls`", name, f"{theirs.wall / ours.wall:.0f}x faster than uftrace report", "10x",
              theirs.wall >= 10 * ours.wall, f"Sonde {ours.wall_text}, uftrace {theirs.wall_text}")


@case
def trace_function(bench: Bench) -> Iterator[Row]:
    rounds = bench.scaled(2_500_000)
    calls, name, names = 4 * rounds, "calls, 10 million, no rebuild", ("step", "mix", "rotate")
    load = Command([bench.build("calls.c"), rounds])
    bare, peer, sonde = bench.compare(
        load, uftrace(bench, load, *(f"-P{name}" for name in names)),
        bench.sonde(load, *(f"--trace-function={name}" for name in names)), repeat=2)
    theirs = uftrace_counts(bench, peer)
    if not all(theirs[name] for name in names):
        raise Failure(f"uftrace patched only {sorted(theirs)}")
    lost = calls - sonde_counts(bench, sonde).total()
    yield Row(MODE, name, f"{lost} calls lost", "none", lost == 0, "")
    ours, peers = (result.added_wall(bare) * (1e9 / calls) for result in (sonde, peer))
    yield Row(MODE, name, f"{ours / peers:.0%} of what uftrace record -P adds", "at most 50%",
              (ours / peers).at_most(0.5), f"Sonde adds {ours:.0f} ns a call, uftrace {peers:.0f} ns")


@case
def trace_counts(bench: Bench) -> Iterator[Row]:
    if not REAL_PROGRAM.exists():
        raise Failure(f"{REAL_PROGRAM} is missing: install zlib1g-dev with its documentation")
    load = Command([bench.build(REAL_PROGRAM, "-finstrument-functions"), 60, 6, 15])
    peer, sonde = (Result([bench.run(command)], command.output)
                   for command in (uftrace(bench, load), bench.sonde(load, "--trace")))
    theirs = uftrace_counts(bench, peer)
    ours = sonde_counts(bench, sonde)
    # An inlined library function is reported by its address in libc, which uftrace does not name.
    equal = theirs.total() == ours.total() and sorted(theirs.values()) == sorted(ours.values()) and all(
        theirs[name] == ours[name] for name in theirs.keys() & ours.keys())
    yield Row(MODE, "zlib's enough.c", "counts equal uftrace's" if equal else "counts differ", "equal", equal,
              f"{ours.total():,} calls of {len(ours)} functions; uftrace {theirs.total():,} of {len(theirs)}")
