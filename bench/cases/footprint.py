"""The memory and the disk space that the exact heap takes."""

from collections.abc import Iterator

from bench.driver import Bench, Command, Row, case, size_text

MODE = "Exact heap"


@case
def footprint(bench: Bench) -> Iterator[Row]:
    program = bench.build("extremes.c")

    blocks = bench.scaled(10_000_000)
    load = Command([program, "blocks", blocks])
    bare, sonde = bench.compare(load, bench.sonde(load))
    per_block = (sonde.printed - bare.printed) / blocks
    yield Row(MODE, "10 million live blocks", f"{per_block:.1f} bytes a block", "at most 24", per_block <= 24,
              f"peak RSS: bare {size_text(bare.printed)}, Sonde {size_text(sonde.printed)}; "
              f"CPU: {bare.cpu_text} and {sonde.cpu_text}")

    few, many = bench.compare(*(bench.sonde(Command([program, "threads", bench.scaled(n)])) for n in (1000, 10_000)))
    ratio = many.printed / few.printed
    yield Row(MODE, "10,000 threads in turn", f"{ratio:.2f}x the memory of 1,000", "flat (at most 1.2x)", ratio <= 1.2,
              f"the program's peak RSS: {size_text(few.printed)} and {size_text(many.printed)}; "
              f"the largest process's: {size_text(few.memory)} and {size_text(many.memory)}")

    run = bench.run(bench.sonde(Command([program, "sites", bench.scaled(100_000_000)])))
    yield Row(MODE, "100 million allocations, ten sites", f"a file of {size_text(run.size)}", "under 1 MB",
              run.size < 1e6, "one run")
