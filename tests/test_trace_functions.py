"""--trace-function counts and times optimised code, which computes just what it did."""

import platform
from pathlib import Path

import pytest

from harness import LIBRARY, WORKLOADS, build, build_library, folded, record, record_unharmed, sonde, sonde_json
from tracing import functions, notices, query, slices, timeline

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="functions are patched only on x86-64")

ALL = ("--trace-function", "traced::*")
ROUNDS = 1000
COUNTS = {
    "passing": {"on_the_stack": ROUNDS, "extended": ROUNDS, "summed": ROUNDS, "reversed": ROUNDS, "leaf": ROUNDS,
                **({"wide": ROUNDS} if " avx " in Path("/proc/cpuinfo").read_text() else {})},
    "exceptions": {"catcher": ROUNDS, "thrower": 4 * ROUNDS, "leaf": ROUNDS},
    "jumps": {"jumper": 4 * ROUNDS, "leaf": ROUNDS},
    "tail_calls": {"is_even": 1500000, "is_odd": 1500000},
    "recursion": {"fibonacci": 21891},
    "switches": {"fiber": 2, "yield": 2 * ROUNDS},
    "forks": {"forker": 1, "leaf": 2 * ROUNDS},
    "threads_and_signals": {"leave_thread": 10, "handler": ROUNDS, "leaf": ROUNDS},
}


def program(compiler="g++"):
    return build("patched_calls.cc", compiler=compiler)


def counts(recording):
    return {name.removeprefix("traced::"): row["calls"] for name, row in functions(recording).items()}


def patched(recording):
    return {row["name"]: row for row in sonde_json("calls", recording, "--patched")["rows"]}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("scenario", COUNTS)
def test_the_program_computes_the_same_and_every_call_is_counted(scenario, compiler):
    assert counts(record_unharmed(program(compiler), scenario, options=ALL, bare_status=0)) == COUNTS[scenario]


@pytest.mark.parametrize("clock", ["fenced", "monotonic"])
def test_the_other_clocks_keep_the_registers_too(clock):
    assert counts(record_unharmed(program(), "passing", options=[*ALL, "--trace-clock", clock])) == COUNTS["passing"]


@pytest.mark.parametrize("scenario, stack", [("exceptions", ("traced::catcher", "traced::leaf")),
                                             ("jumps", ("traced::leaf",))])
def test_calls_that_were_jumped_over_end_there(scenario, stack):
    recording = record(program(), scenario, options=ALL)
    assert folded(recording, "calls")[stack] == ROUNDS
    assert sum(event["stack"] == stack for event in slices(timeline(recording))) == ROUNDS


def test_stacks_and_backtraces_stay_whole():
    recording = record_unharmed(program(), "stacks", options=[*ALL, "--heap", "exact", "--cpu", 1000])
    path = ("_start", "main", "traced::outer", "traced::inner")
    for metric, least in ("allocated", 12345), ("cpu", 50e6):
        profile = folded(recording, metric)
        assert profile.total(*path) == profile.total(path[-1]) >= least and not profile.total("sonde_traced_call")
    assert functions(recording)["traced::inner"]["min"] >= 99e6


def test_refusals_and_inlined_calls_are_named():
    done = sonde("run", "-o", "r.sonde", *ALL, "--", program(), "caveats")
    for text in done.stderr, sonde("calls", "r.sonde").stdout:
        assert "refused traced::own_caller: it reads its own return address" in text
        assert "traced::sometimes_inlined: it was inlined in some places" in text
    assert "inexact-functions" in notices("r.sonde")
    assert counts("r.sonde") == {"sometimes_inlined": 1}
    assert "inlined" in functions("r.sonde")["traced::sometimes_inlined"]["caveat"]
    outcomes = {name: row["outcome"] for name, row in patched("r.sonde").items()}
    assert (outcomes["traced::own_caller"], outcomes["traced::leaf"]) == ("refused", "traced")
    assert {row["function"]: row["outcome"] for row in query("r.sonde", "SELECT * FROM patched_functions")} == outcomes


def test_budgets_judge_patched_calls_and_pass_nothing_that_was_not_counted():
    recording = record(program(), "caveats", options=ALL)

    def status(rule):
        return sonde("check", recording, rule, status=None).returncode

    assert status("calls in traced::leaf <= 0") == 0
    assert status("calls in traced::sometimes_inlined <= 0") == 3
    assert status("calls in traced::sometimes_inlined <= 1") != 0
    assert status("calls in traced::own_caller <= 0") != 0


def test_muting_keeps_the_counts():
    recording = record(build(WORKLOADS / "calls.c"), 500000, options=["--trace-function=rotate", "--trace-mute=auto"])
    assert counts(recording) == {"rotate": 1000000}


def test_phases_give_calls_per_iteration():
    program = build("trace_phases.c", f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lsonde")
    recording = record(program, "failing", options=["--trace=phases", "--trace-function", "leaf"])
    leaf = functions(recording, "--phase", "work")["leaf"]
    assert (leaf["calls"], leaf["calls_per_iteration"]) == (30, 3)


def test_a_library_that_is_loaded_later_and_again():
    plugin = build_library("patched_plugin.c")
    recording = record_unharmed(program(), "plugins", plugin, options=["--trace-function", "plugin_*"])
    assert counts(recording) == {"plugin_step": 3 * ROUNDS}


def test_a_release_build_of_rust_with_panics():
    recording = record_unharmed(build("patched_calls.rs"), options=["--trace-function", "*work::*"])
    # An older rustc also keeps drop_in_place<work::Square>, which the glob matches.
    found = {name: calls for name, calls in counts(recording).items() if "drop_in_place" not in name}
    assert {name.rsplit("::", 1)[1]: calls for name, calls in found.items()} == {
        "area": ROUNDS, "largest": 2 * ROUNDS, "checked": ROUNDS}


def test_a_glob_that_matches_nothing_stops_the_run_and_gives_near_names():
    done = sonde("run", "--trace-function", "stepp", "--", build(WORKLOADS / "calls.c"), 10, status=None)
    assert done.returncode == 2 and "Near names: step" in done.stderr and not done.stdout
    assert not list(Path().glob("*.sonde"))


def test_it_is_a_warning_if_a_library_could_still_supply_it():
    done = sonde("run", "-q", "-o", "r.sonde", "--trace-function", "fibonacci", "--", program(), "recursion")
    assert "unless it loads or starts more" in done.stderr and "traced::fibonacci" in done.stderr
    assert "unmatched-function" in notices("r.sonde")


@pytest.mark.parametrize("glob", ["traced::fibonacci", " traced::fib* ", "traced::fibonacci(long)",
                                  "_ZN6traced9fibonacciEl", "*fib*@patched_calls"])
def test_spellings(glob):
    assert counts(record(program(), "recursion", options=["--trace-function", glob])) == COUNTS["recursion"]


@pytest.mark.parametrize("options, words", [(["--trace-function", ""], "names no function"),
                                            (["--trace-function", "main@"], "names no module"),
                                            (["--trace-function", "main", "--no-patch"], "--no-patch")])
def test_bad_options(options, words):
    done = sonde("run", *options, "--", "true", status=None)
    assert done.returncode and words in done.stderr


def test_a_static_program_is_refused():
    done = sonde("run", "--trace-function", "mix", "--", build(WORKLOADS / "calls.c", "-static"), 10, status=125)
    assert "cannot patch" in done.stderr and not done.stdout
