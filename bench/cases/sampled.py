"""The modes that are meant to stay on: the sampled heap, and CPU sampling."""

from collections.abc import Iterator

from bench.driver import Bench, Command, Row, WORKLOADS, case, size_text
from bench.loads import CHURN_PAIRS, INTERPRETERS, PYTHON

SAMPLED = "Sampled heap and CPU"


def slowdown_row(bench: Bench, mode: str, name: str, load: Command, profiled: Command, target: float) -> Row:
    bare, sonde = bench.compare(load, profiled, repeat=5)
    ratio = sonde.ratio(bare, lambda run: run.wall)
    return Row(mode, name, f"{ratio:.2f} times the bare wall time", f"at most {target}", ratio.at_most(target),
               f"wall: bare {bare.wall_text}, Sonde {sonde.wall_text}")


@case
def sampled(bench: Bench) -> Iterator[Row]:
    for name, load in INTERPRETERS.items():
        yield slowdown_row(bench, SAMPLED, name, load, bench.sonde(load, "--heap", "sampled"), 1.03)


@case
def redis(bench: Bench) -> Iterator[Row]:
    server = Command(["redis-server", "--port", 0, "--unixsocket", "redis.socket", "--save", ""])
    client = (WORKLOADS / "redis.sh", "redis.socket", bench.scaled(300_000))
    profiled = bench.sonde(server, "--heap", "sampled")
    yield slowdown_row(bench, SAMPLED, "redis-server", server.under(*client),
                       profiled.under(*client, output=profiled.output), 1.03)


@case
def jemalloc(bench: Bench) -> Iterator[Row]:
    pairs = bench.scaled(4 * CHURN_PAIRS)
    load = Command([bench.build("churn.c"), pairs], {"LD_PRELOAD": "libjemalloc.so.2"})
    its_own = load.with_env(MALLOC_CONF="prof:true,lg_prof_sample:19,prof_final:true,abort_conf:true")
    bare, sonde, peer = bench.compare(load, bench.sonde(load, "--heap", "sampled", "--cpu", "off"), its_own, repeat=4)
    ours, theirs = (result.added_cpu(bare) * (1e9 / pairs) for result in (sonde, peer))
    yield Row("Sampled heap", "churn on jemalloc", f"{ours:.0f} ns a pair; jemalloc's profiler {theirs:.0f} ns",
              "at most 6 ns", ours.at_most(6),
              f"CPU: bare {bare.cpu_text}, Sonde {sonde.cpu_text}, jemalloc, unsymbolized, {peer.cpu_text}")


@case
def cpu(bench: Bench) -> Iterator[Row]:
    yield slowdown_row(bench, "CPU at 250 Hz", "python", PYTHON, bench.sonde(PYTHON, "--heap", "off"), 1.02)


@case
def perf(bench: Bench) -> Iterator[Row]:
    output = bench.new_folder()
    under_perf = PYTHON.under("perf", "record", "-q", "-F", 1000, "--call-graph", "dwarf", "--no-buildid-cache",
                              "-o", output / "perf.data", "--", output=output)
    under_sonde = bench.sonde(PYTHON, "--heap", "off", "--cpu", "1000")
    bare, sonde, peer = bench.compare(PYTHON, under_sonde, under_perf, repeat=4)
    ours, theirs, smaller = sonde.added_cpu(bare) * 1000, peer.added_cpu(bare) * 1000, peer.size / sonde.size
    yield Row("CPU at 1,000 Hz", "python", f"adds {ours:.0f} ms of CPU; perf {theirs:.0f} ms", "less than perf",
              sonde.added_cpu(peer).at_most(0),
              f"CPU: bare {bare.cpu_text}, Sonde {sonde.cpu_text}, perf {peer.cpu_text}")
    yield Row("CPU at 1,000 Hz", "python", f"a file {smaller:.0f}x smaller than perf's", "at least 100x",
              smaller >= 100, f"Sonde {size_text(sonde.size)}, perf {size_text(peer.size)}")
