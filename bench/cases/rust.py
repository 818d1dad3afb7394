"""The crate for Rust, and switching labels."""

from collections.abc import Iterator
from pathlib import Path

from bench.driver import COMPILERS, ROOT, SONDE, Bench, Command, Result, Row, case


def build_with_crate(bench: Bench, *flags: str) -> Path:
    crate = bench.new_folder() / "libsonde.rlib"
    bench.output(Command([*COMPILERS[".rs"], "--crate-type=rlib", "--crate-name=sonde",
                          ROOT / "bindings/rust/src/lib.rs", "-o", crate]))
    return bench.build("crate_costs.rs", f"--extern=sonde={crate}", *flags)


def quickest(result: Result) -> float:
    """A neighbour on the same core can double these few nanoseconds, but nothing can lessen them."""
    return min(run.printed for run in result.runs)


@case
def rust_allocator(bench: Bench) -> Iterator[Row]:
    programs = build_with_crate(bench), build_with_crate(bench, "--cfg=wrapped")
    for load, words in ("without the library", list[str]()), ("with the library loaded", ["load"]):
        commands = [Command([program, "pairs", bench.scaled(10_000_000), *words], {"SONDE_COMMAND": str(SONDE)})
                    for program in programs]
        bare, wrapped = map(quickest, bench.compare(*commands, repeat=3))
        yield Row("Dormant `Alloc`", f"Rust, {load}", f"{wrapped - bare:+.1f} ns a pair", "at most 2 ns",
                  wrapped - bare <= 2, f"a pair: {bare:.1f} ns, wrapped {wrapped:.1f} ns")


@case
def labels(bench: Bench) -> Iterator[Row]:
    program = build_with_crate(bench)
    for load, word in ("64 routes, by key and value", "label"), ("64 saved sets", "restore"):
        [took] = map(quickest, bench.compare(bench.sonde(Command([program, word, bench.scaled(10_000_000)])), repeat=3))
        yield Row("Labels", load, f"{took:.1f} ns a switch", "at most 20 ns", took <= 20)
