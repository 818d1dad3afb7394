"""Runs the benchmarks, and prints a Markdown table row by row, and then the README's table of headlines."""

import argparse
import importlib
import os
import pkgutil
import platform
import re
import sys
import tempfile
from pathlib import Path

from bench import cases
from bench.driver import BUILD, CASES, Bench, Failure, Row
from bench.loads import KEPT_ASIDE, PROGRAMS

VERDICTS = {True: "met", False: "**missed**", "inconclusive": "inconclusive"}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"Linux {platform.release()}, {' '.join(platform.libc_ver())}")


def print_row(row: Row) -> None:
    print(f"| {row.mode} | {row.load} | {row.result} | {row.target} | {VERDICTS[row.met]} | {row.details} |",
          flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(CASES), metavar="CASE,...",
                        help=f"some of: {', '.join(CASES)}")
    programs = [*PROGRAMS, *KEPT_ASIDE]
    parser.add_argument("--programs", type=lambda text: text.split(","), default=[], metavar="NAME,...",
                        help=f"for the cases exact and aside, some of: {', '.join(programs)}")
    parser.add_argument("--runs", type=int, default=3, help="runs of each command (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="shrink the loads that have a size, for a trial")
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - set(CASES):
        parser.error(f"no case is called {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    if unknown := set(arguments.programs) - set(programs):
        parser.error(f"no program is called {', '.join(sorted(unknown))}; there are {', '.join(programs)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above zero")
    return arguments


def main() -> int:
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"bench.cases.{module.name}")
    arguments = parse_arguments()

    print(f"{machine()}. {arguments.runs} or more runs of each command.")
    if arguments.scale != 1:
        print(f"A trial at scale {arguments.scale}: the figures and verdicts do not hold for the loads named.")
    print("\n| Mode | Load | Result | Target | Verdict | Measured |\n|---|---|---|---|---|---|")
    status = 0
    with tempfile.TemporaryDirectory(prefix="bench-", dir=BUILD) as folder:
        bench = Bench(Path(folder), arguments.runs, arguments.scale, arguments.programs)
        for name in arguments.only:
            try:
                for row in CASES[name](bench):
                    print_row(row)
            except Failure as failure:
                print_row(Row(name, "", "could not be measured", "", "inconclusive"))
                print(f"bench: {failure}", file=sys.stderr)
                status = 1
    if bench.headlines:
        print("\n| Mode | Cost |\n|---|---|")
        print("\n".join(f"| {mode} | {cost} |" for mode, cost in bench.headlines.items()))
    return status


if __name__ == "__main__":
    sys.exit(main())
