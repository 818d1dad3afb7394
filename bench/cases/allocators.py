"""An allocator that is built into the program and patched, against the same one preloaded."""

from collections.abc import Iterator
from dataclasses import replace

from bench.driver import Bench, Command, Row, case
from bench.loads import CHURN_PAIRS

MODE = "Built-in jemalloc"
BUILT_IN = ("-l:libjemalloc_pic.a", "-lm", "-ldl")


@case
def built_in(bench: Bench) -> Iterator[Row]:
    pairs = bench.scaled(CHURN_PAIRS)
    program = bench.build("churn.c", *BUILT_IN)
    loads = Command([program, pairs]), Command([bench.build("churn.c"), pairs], {"LD_PRELOAD": "libjemalloc.so.2"})
    for heap in ("exact", "sampled"):
        profiled = [bench.sonde(load, "--heap", heap, "--cpu", "off") for load in loads]
        bare, shared_bare, patched, preloaded = bench.compare(*loads, *profiled, repeat=3)
        ratio = patched.ratio(preloaded, lambda run: run.cpu)
        ours, theirs = patched.added_cpu(bare) * (1e9 / pairs), preloaded.added_cpu(shared_bare) * (1e9 / pairs)
        yield Row(MODE, f"churn, {heap} heap", f"{ratio:.2f} times the CPU of a preloaded one", "at most 1.2",
                  ratio.at_most(1.2), f"added per pair: {ours:.0f} ns and {theirs:.0f} ns; "
                  f"CPU: built in {patched.cpu_text}, preloaded {preloaded.cpu_text}")

    # heaptrack never ends on a program with a malloc of its own, so it is given the preloaded one.
    load, shared = (replace(load, words=[load.words[0], 1]) for load in loads)
    cold = replace(bench.sonde(load).with_env(SONDE_CACHE="off"), warm_up=False)
    warm, unplanned, heaptrack = bench.compare(bench.sonde(load), cold, bench.heaptrack(shared), repeat=5)
    faster = heaptrack.wall / warm.wall
    yield Row(MODE, "start to finish", f"{faster:.1f}x faster than heaptrack", "at least 5x", faster >= 5,
              f"wall: Sonde {warm.wall_text}, without its cache {unplanned.wall_text}, heaptrack {heaptrack.wall_text}")
