"""The library with nothing switched on."""

from collections.abc import Iterator

from bench.driver import LIBRARY, Bench, Command, Row, case


@case
def dormant(bench: Bench) -> Iterator[Row]:
    load = Command([bench.build("pairs.c"), bench.scaled(30_000_000)])
    passthrough = bench.build("passthrough.c", "-shared", "-fPIC")
    results = bench.compare(load, load.with_env(LD_PRELOAD=str(passthrough)),
                            load.with_env(LD_PRELOAD=str(LIBRARY)), repeat=2)
    bare, passed, sonde = (result.printed for result in results)
    added = results[2].added(results[1], lambda run: run.printed)
    yield Row("Dormant library", "malloc and free alone", f"{added:.1f} ns a pair over a pass-through",
              "at most 2 ns", added.at_most(2),
              f"a pair: bare {bare:.1f} ns, pass-through {passed:.1f} ns, Sonde {sonde:.1f} ns")
