"""--trace-function on programs that we did not write: their output stays the same, and the counts are callgrind's."""

import platform
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness import PYTHON, WORKLOADS, build, record_unharmed, run
from tracing import query

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="functions are patched only on x86-64")


def orders(rows):
    Path("orders.sql").write_text((WORKLOADS / "orders.sql").read_text().replace("300000", str(rows)))
    return ["sqlite3", ":memory:", ".read orders.sql"]


def callgrind_counts(command, module):
    """The calls of each symbol of a module. A jump to another function counts as a call, as it does for Sonde."""
    run("valgrind", "--tool=callgrind", "--callgrind-out-file=calls.out", "--compress-strings=no", "--demangle=no",
        "--separate-recs=1", *command)
    counts, caller_module, callee_module, callee = Counter(), "", None, None
    for line in Path("calls.out").read_text().splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            caller_module = value
        elif key == "cob":
            callee_module = value
        elif key == "cfn":
            callee = value
        elif key == "calls":
            if module in (callee_module or caller_module):
                counts[callee] += int(value.split()[0])
            callee_module = None
    return counts


def assert_counts_are_callgrinds(command, module, least):
    recording = record_unharmed(*command, options=["--trace-function", f"*@{module}*"], bare_status=0)
    theirs = callgrind_counts(command, module)
    ours = Counter({row["function"]: row["calls"] for row in query(
        recording, "SELECT function, sum(calls) AS calls FROM calls GROUP BY 1")})
    symbols = defaultdict(set)
    for row in query(recording, "SELECT function, symbol FROM patched_functions WHERE outcome != 'refused'"):
        symbols[row["function"]].add(row["symbol"])
    merged = {row["function"] for row in query(recording, "SELECT * FROM patched_functions WHERE outcome = 'shared'")}
    expected = {name: sum(theirs[symbol] for symbol in symbols[name]) for name in symbols.keys() - merged}
    called = sum(map(bool, expected.values()))
    print(f"{module}: {called} functions, {sum(expected.values()):,} calls")
    assert {name: (ours[name], count) for name, count in expected.items() if ours[name] != count} == {}
    assert called >= least


def test_the_counts_of_sqlite():
    assert_counts_are_callgrinds(orders(2000), "libsqlite3", 200)


def test_the_counts_of_a_rust_release_build():
    assert_counts_are_callgrinds([build("patched_calls.rs")], "patched_calls", 30)


PROGRAMS = {
    "sqlite3": lambda: orders(30000),
    "lua": lambda: ["lua5.4", "-e", """
        local caught, sum = 0, 0
        for i = 1, 20000 do caught = caught + (pcall(error, i) and 0 or 1) end
        for value in coroutine.wrap(function() for i = 1, 20000 do coroutine.yield(i * 0.5) end end) do
            sum = sum + #string.format("%g", value)
        end
        print(caught, sum)"""],
    "python": lambda: [PYTHON, "-c", """if True:
        import decimal, hashlib, json, re, sqlite3, threading, zlib
        text = json.dumps({str(i): [i / 7, str(decimal.Decimal(i).sqrt())] for i in range(3000)})
        thread = threading.Thread(target=lambda: print(len(re.findall(r"\\d+5", text))))
        thread.start()
        thread.join()
        print(hashlib.sha256(zlib.compress(text.encode())).hexdigest())
        print(sqlite3.connect("").execute("SELECT 7").fetchall())
    """],
    "perl": lambda: ["perl", "-e",
                     'for (1..20000) { eval { die "x$_\\n" }; $h{$@} = sqrt } print scalar(keys %h), $h{"x9\\n"}'],
    "clang": lambda: ["clang", "-O2", "-S", "-o", "-", WORKLOADS / "churn.c"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_patching_every_function_leaves_the_output_the_same(name):
    glob = "*@libLLVM*" if name == "clang" else "*"
    recording = record_unharmed(*PROGRAMS[name](), options=["--trace-function", glob], bare_status=0)
    reasons = Counter(row["outcome"] == "refused" and row["reason"] for row in query(
        recording, "SELECT outcome, reason FROM patched_functions WHERE symbol IS NOT NULL"))
    share = reasons[False] / reasons.total()
    print(f"{name}: {share:.1%} of {reasons.total():,} functions accepted; {reasons.most_common(5)[1:]}")
    assert share >= 0.85
    assert query(recording, "SELECT sum(calls) AS calls FROM calls")[0]["calls"] > 100000
    assert not [row for row in query(recording, "SELECT kind FROM notices") if re.search("patched|drop", row["kind"])]
