"""What --wall costs a busy thread that has a thousand idle ones beside it."""

from collections.abc import Iterator

from bench.driver import Bench, Command, Row, case


@case
def wall(bench: Bench) -> Iterator[Row]:
    load = Command([bench.build("idle_pool.c"), 1000, bench.scaled(3000)])
    bare, sonde = bench.compare(load, bench.sonde(load, "--wall", "50", "--heap", "off"), repeat=2)
    slowdown = sonde.ratio(bare, lambda run: run.printed)
    added_cpu = (sonde.cpu - bare.cpu) / sonde.wall
    yield Row("Wall, 50 Hz", "1,000 idle threads and a busy one", f"{slowdown:.2f} times the busy thread's time",
              "at most 1.02", slowdown.at_most(1.02), f"Sonde used {added_cpu:.1%} of a core, its start included")
