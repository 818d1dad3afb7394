"""The modes that are meant to stay on: the sampled heap, and CPU sampling."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.driver import LIBRARY, WORKLOADS, Bench, Command, Result, Row, case, size_text
from bench.estimate import Estimate
from bench.loads import CHURN_PAIRS, LUA, PYTHON, SQLITE
from bench.samples import Samples

SAMPLED = "Sampled heap and CPU"
OWN = "of the program's own samples"


def own_samples(samples: Samples, library: Path) -> int:
    return samples.total - samples.in_sonde(library)


def share_of(result: Result, part: Callable[[Samples], int], library: Path = LIBRARY) -> Estimate:
    return Estimate.mean_of(part(run.samples) / own_samples(run.samples, library) for run in result.runs)


def in_hooks(samples: Samples) -> int:
    return samples.in_library(LIBRARY)


def in_sonde(samples: Samples) -> int:
    return samples.in_sonde(LIBRARY)


@case
def sampled(bench: Bench) -> Iterator[Row]:
    totals, floor = {}, bench.build("sampled_floor.c", "-shared", "-fPIC")
    for name, load in {"python": PYTHON, "lua": LUA, "sqlite": SQLITE}.items():
        bare, sonde, least = bench.compare(load, bench.sonde(load, "--heap", "sampled"),
                                           load.with_env(LD_PRELOAD=str(floor)), repeat=2, sampled=True)
        counting = share_of(least, lambda samples: samples.in_library(floor), floor)
        hooks, total = share_of(sonde, in_hooks), share_of(sonde, in_sonde)
        totals[name] = total.value
        yield Row(SAMPLED, name, f"the hooks take {hooks:.1%} {OWN}", "at most 3%", hooks.at_most(0.03),
                  f"hooks that only count, in private memory, take {counting:.1%}")
        yield Row(SAMPLED, name, f"with the recorder {total:.1%}", "at most 5%", total.at_most(0.05),
                  f"adds {sonde.added_cost(bare):.1%} in all; CPU: bare {bare.cpu_text}, Sonde {sonde.cpu_text}")
    worst = max(totals, key=totals.__getitem__)
    bench.headlines[SAMPLED] = f"{totals[worst]:.0%} on the worst of python, lua and sqlite, in runs of a second"


@case
def redis(bench: Bench) -> Iterator[Row]:
    server = bench.sonde(Command(["redis-server", "--port", 0, "--unixsocket", "redis.socket", "--save", ""]),
                         "--heap", "sampled")
    for seconds in (1, bench.scaled(30)):  # The first run fills the symbol cache.
        bench.run(bench.under_perf(server).under(WORKLOADS / "redis.sh", "redis.socket", seconds, output=server.output))
        samples = bench.last_samples()
    share = Estimate(in_sonde(samples), 2 * math.sqrt(in_sonde(samples))) * (1 / own_samples(samples, LIBRARY))
    yield Row(SAMPLED, "redis-server for 30 s", f"{share:.2%} {OWN}", "at most 1%", share.at_most(0.01),
              f"one run: {in_hooks(samples):,} samples in the hooks, {samples.recorder:,} in the recorder, "
              f"{samples.total:,} in all")
    bench.headlines[f"{SAMPLED}, on a server"] = f"{share.value:.1%} on a busy redis-server"


@case
def jemalloc(bench: Bench) -> Iterator[Row]:
    pairs = bench.scaled(4 * CHURN_PAIRS)
    load = Command([bench.build("churn.c"), pairs], {"LD_PRELOAD": "libjemalloc.so.2"})
    its_own = load.with_env(MALLOC_CONF="prof:true,lg_prof_sample:19,prof_final:true,abort_conf:true")
    bare, sonde, peer = bench.compare(load, bench.sonde(load, "--heap", "sampled", "--cpu", "off"), its_own, repeat=3,
                                      sampled=True)
    ours, theirs = sonde.added_cost(bare), peer.added_cost(bare)
    yield Row("Sampled heap", "churn on jemalloc", f"adds {ours:.0%}; jemalloc's profiler {theirs:.0%}",
              "less than jemalloc's", (ours - theirs).at_most(0),
              f"CPU: bare {bare.cpu_text}, Sonde {sonde.cpu_text}, jemalloc, unsymbolized, {peer.cpu_text}")


@case
def cpu(bench: Bench) -> Iterator[Row]:
    library = bench.build("passthrough.c", "-shared", "-fPIC")
    passed, sonde = bench.compare(PYTHON.with_env(LD_PRELOAD=str(library)), bench.sonde(PYTHON, "--heap", "off"),
                                  repeat=2, sampled=True)
    ours, theirs = share_of(sonde, in_hooks), share_of(passed, lambda samples: samples.in_library(library), library)
    yield Row("CPU at 250 Hz", "python", f"the hooks take {ours:.1%} {OWN}; a pass-through {theirs:.1%}",
              "no more than a pass-through", (ours - theirs).at_most(0),
              f"with the recorder {share_of(sonde, in_sonde):.1%}")


@case
def perf(bench: Bench) -> Iterator[Row]:
    output = bench.new_folder()
    under_perf = PYTHON.under("perf", "record", "-q", "-F", 1000, "--call-graph", "dwarf", "--no-buildid-cache",
                              "-o", output / "perf.data", "--", output=output)
    under_sonde = bench.sonde(PYTHON, "--heap", "off", "--cpu", "1000")
    bare, sonde, peer = bench.compare(PYTHON, under_sonde, under_perf, repeat=3)
    ours, theirs, smaller = sonde.added_cpu(bare) * 1000, peer.added_cpu(bare) * 1000, peer.size / sonde.size
    yield Row("CPU at 1,000 Hz", "python", f"adds {ours:.0f} ms of CPU; perf {theirs:.0f} ms", "less than perf",
              sonde.added_cpu(peer).at_most(0),
              f"CPU: bare {bare.cpu_text}, Sonde {sonde.cpu_text}, perf {peer.cpu_text}")
    yield Row("CPU at 1,000 Hz", "python", f"a file {smaller:.0f}x smaller than perf's", "at least 100x",
              smaller >= 100, f"Sonde {size_text(sonde.size)}, perf {size_text(peer.size)}")
