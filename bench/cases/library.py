"""The library with nothing switched on."""

from collections.abc import Iterator

from bench.driver import BUILD, Bench, Command, Row, case


@case
def dormant(bench: Bench) -> Iterator[Row]:
    load = Command([bench.build("pairs.c"), bench.scaled(30_000_000)])
    passthrough = bench.build("passthrough.c", "-shared", "-fPIC")
    results = bench.compare(load, load.with_env(LD_PRELOAD=str(passthrough)),
                            load.with_env(LD_PRELOAD=str(BUILD / "lib/libsonde.so")))
    bare, passed, sonde = (result.printed for result in results)
    yield Row("Dormant library", "malloc and free alone", f"{sonde - passed:+.1f} ns a pair over a pass-through",
              "at most 2 ns", sonde - passed <= 2,
              f"a pair: bare {bare:.1f} ns, pass-through {passed:.1f} ns, Sonde {sonde:.1f} ns")
