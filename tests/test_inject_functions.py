"""`attach --inject --trace-function` times functions of a running process, and leaves its code as it was."""

from pathlib import Path

import pytest

from harness import LIBRARY, build, build_library, sonde
from injecting import assert_untouched, injected, maps_of, needs_injection, running
from tracing import functions, notices, query

pytestmark = needs_injection


def code_of(pid, program):
    edges = [int(address, 16) for line in maps_of(pid).splitlines() if " r-xp " in line and line.endswith(str(program))
             for address in line.split()[0].split("-")]
    start, end = edges[0], edges[-1]
    with Path(f"/proc/{pid}/mem").open("rb") as memory:
        memory.seek(start)
        return memory.read(end - start)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_attach_counts_the_functions_that_it_names(compiler):
    program = build("patched_calls.cc", compiler=compiler)
    with running(program, "on_cue") as process:
        answer, code = process.do(""), code_of(process.pid, program)
        for names in [["catcher", "thrower", "is_even", "is_odd"], ["leaf"], ["thrower", "leaf", "is_odd"]]:
            with injected(process.pid, *(f"--trace-function=traced::{name}" for name in names)) as attach:
                assert process.do("") == answer
            refused = {row["function"]: row["reason"] for row in query(
                attach.path, "SELECT * FROM patched_functions WHERE outcome = 'refused'")}
            counts = {name: row["calls"] for name, row in functions(attach.path).items() if "::is_" not in name}
            expected = {"traced::catcher": 1000, "traced::thrower": 4000, "traced::leaf": 1000}
            assert counts == {name: calls for name, calls in expected.items() if name[8:] in names}, refused
            assert process.do("") == answer and code_of(process.pid, program) == code


def test_a_later_library_with_a_match_makes_the_calls_partial():
    early, late = (build_library("inject_plugin.c", f"-DLEAK={name}") for name in ("early", "late"))
    with running(build("inject_server.cc")) as process:
        process.do(f"open {early}")
        with injected(process.pid, "--trace-function", "plugin_leak") as first:
            process.do(f"open {early}", f"open {late}")
        with injected(process.pid, "--trace-function", "plugin_leak") as second:
            process.do(f"open {early}", f"open {late}")
    assert "late-library" in notices(first.path) and "late-library" not in notices(second.path)
    sonde("check", first.path, "calls <= 10", status=1)
    assert query(second.path, "SELECT sum(calls) AS calls FROM calls") == [{"calls": 2}]


@pytest.mark.parametrize("options, status, words", [
    (["--inject", "--trace-function", "catcher"], 2, "Near names: traced::catcher"),
    (["--inject", "--trace-function", "*"], 2, "the limit is 500"),
    (["--trace-function", "traced::catcher"], 2, "--inject"),
])
def test_refusals_come_before_any_change(options, status, words):
    with running(build("patched_calls.cc"), "on_cue") as process:
        assert_untouched(process, sonde("attach", process.pid, *options, status=None), status, words)


def test_a_process_with_a_runtime_of_its_own_is_refused():
    with running(build("patched_calls.cc"), "on_cue", env={"LD_PRELOAD": LIBRARY}) as process:
        refusal = sonde("attach", process.pid, "--inject", "--trace-function", "traced::leaf", status=1)
        assert "whose runtime was not injected" in refusal.stderr
