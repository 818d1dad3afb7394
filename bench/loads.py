"""The programs that the benchmarks profile. A real program's function makes its input, and returns its command."""

import random
from collections.abc import Callable
from pathlib import Path

from bench.driver import WORKLOADS, Bench, Command

PYTHON = Command(["/usr/bin/python3", WORKLOADS / "objects.py"], {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"})
LUA = Command(["lua5.4", WORKLOADS / "trees.lua"])
SQLITE = Command(["sqlite3", ":memory:", f".read '{WORKLOADS / 'orders.sql'}'"])

CHURN_PAIRS = 5_000_000


def input_file(bench: Bench, name: str, text: str) -> Path:
    path = bench.new_folder() / name
    path.write_text(text)
    return path


def jq(bench: Bench) -> Command:
    make = Command(["jq", "-nc", "--argjson", "count", bench.scaled(100_000), "-f", WORKLOADS / "records.jq"])
    records = input_file(bench, "records.json", bench.output(make))
    return Command(["jq", "-c", "map(.tags|=sort)|group_by(.tags[1])|map(length)|add", records])


def gcc(bench: Bench) -> Command:
    """heaptrack does not follow children, so both tools get the compiler proper, on a preprocessed file."""
    source = input_file(bench, "templates.ii", bench.output(Command(["g++", "-E", WORKLOADS / "templates.cc"])))
    compiler = bench.output(Command(["g++", "-print-prog-name=cc1plus"])).strip()
    return Command([compiler, "-quiet", "-fpreprocessed", source, "-o", "/dev/null"])


def xmllint(bench: Bench) -> Command:
    items = "".join(f'<item id="{i}" group="g{i % 100}"><name>item {i}</name><price>{i % 997}</price></item>\n'
                    for i in range(bench.scaled(150_000)))
    catalogue = input_file(bench, "catalogue.xml", f"<catalogue>\n{items}</catalogue>\n")
    return Command(["xmllint", "--xpath", "count(/catalogue/item[price > 500][contains(name, '7')])", catalogue])


def gawk(bench: Bench) -> Command:
    lines = (f"host{i % 800} {200 + i % 5} /shop{i % 37}/item{i * 7919 % 9000}/{i} {i % 1500}\n"
             for i in range(bench.scaled(250_000)))
    return Command(["gawk", "-f", WORKLOADS / "groups.awk", input_file(bench, "access.log", "".join(lines))])


def git(bench: Bench) -> Command:
    """Reads the differences of a history in which each commit changes a line of one file."""
    choose, commits = random.Random(1), []
    files = [[f"line {line} of file {file}\n" for line in range(300)] for file in range(60)]
    for number in range(bench.scaled(5000)):
        file = choose.randrange(len(files))
        files[file][choose.randrange(300)] = f"change {number}\n"
        text = "".join(files[file])
        commits.append(f"commit refs/heads/main\ncommitter Bench <bench@example.org> {number + 10**9} +0000\ndata 0\n"
                       f"M 644 inline folder{file % 6}/file{file}\ndata {len(text)}\n{text}\n")
    history = input_file(bench, "history", "".join(commits))
    folder = history.parent / "repository"
    bench.output(Command(["git", "init", "-q", "--bare", folder]))
    bench.output(Command(["sh", "-c", 'git -C "$0" fast-import --quiet <"$1"', folder, history]))
    return Command(["git", "-C", folder, "log", "-p", "--stat", "--output=/dev/null", "main"])


def graphviz(bench: Bench) -> Command:
    choose = random.Random(1)
    edges = "".join(f"n{choose.randrange(max(0, node - 40), node)} -> n{node};\n"
                    for node in range(1, bench.scaled(600) + 1) for _ in range(1 + node % 2))
    return Command(["dot", "-Tsvg", "-o", "/dev/null", input_file(bench, "graph.dot", f"digraph {{\n{edges}}}\n")])


Program = Callable[[Bench], Command]

PROGRAMS: dict[str, Program] = {
    "python": lambda bench: PYTHON,
    "lua": lambda bench: LUA,
    "perl": lambda bench: Command(["perl", WORKLOADS / "hashes.pl"]),
    "gawk": gawk,
    "bc": lambda bench: Command(["bc", "-q", WORKLOADS / "primes.bc"]),
    "sqlite": lambda bench: SQLITE,
    "jq": jq,
    "xmllint": xmllint,
    "git": git,
    "cmake": lambda bench: Command(["cmake", f"-DCOUNT={bench.scaled(20_000)}", "-P", WORKLOADS / "lists.cmake"]),
    "rust": lambda bench: Command([bench.build("words.rs"), bench.scaled(40_000)]),
    "g++": gcc,
    "clang++": lambda bench: Command(["clang++", "-O1", "-c", WORKLOADS / "regex.cc", "-o", "regex.o"]),
}

# These show how Sonde does on a program that it has never met. Measure them last, and tune nothing for them.
KEPT_ASIDE: dict[str, Program] = {
    "ruby": lambda bench: Command(["ruby", WORKLOADS / "report.rb"]),
    "cppcheck": lambda bench: Command(["cppcheck", "-q", "--enable=style", "/usr/share/doc/zlib1g-dev/examples/gun.c"]),
    "graphviz": graphviz,
}
