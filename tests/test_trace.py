"""Tracing: exact counts and true stacks, whatever the program does to its stack; times; and the timeline's limits."""

import signal
from collections import Counter

import pytest
from harness import (PROGRAMS, WORKLOADS, build, build_library, folded, record, record_unharmed, skip_if_older, sonde,
                     sonde_json)
from tracing import STALL, TRACE, cue, cued, functions, instrumented, notices, query, slices, stall, stop, timeline


@pytest.fixture
def cases():
    return instrumented("trace_cases.c")


def line_of(remark):
    lines = (PROGRAMS / "trace_cases.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if remark in line)


@pytest.mark.parametrize("clock", ["counter", "fenced", "monotonic"])
def test_every_call_is_counted_under_its_stack(clock):
    recording = record_unharmed(instrumented(WORKLOADS / "calls.c"), 200_000, options=["--trace-clock", clock])
    calls = folded(recording, "calls")
    calls.pop(("main", "atol"), None)
    assert calls == {("main",): 1, ("main", "step"): 200_000, ("main", "step", "mix"): 200_000,
                     ("main", "step", "mix", "rotate"): 400_000}
    assert query(recording, "SELECT sum(calls) AS n FROM trace_block")[0]["n"] >= 800_001
    assert recording.stat().st_size < 200_000 + 4 * 800_000


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-O0"]), ("gcc", ["-no-pie"]), ("clang", []), ("gcc", ["-fno-asynchronous-unwind-tables", "-g0"])])
def test_alloca_inlining_and_callbacks(compiler, flags):
    recording = record_unharmed(instrumented("trace_cases.c", *flags, compiler=compiler), "shapes", options=TRACE)
    calls = {stack[2:]: count for stack, count in folded(recording, "calls").items() if len(stack) > 2}
    assert calls == dict.fromkeys(
        [("with_alloca",), ("with_alloca", "tiny"), ("inlined",), ("inlined", "tiny"), ("compare",), ("tiny",)], 10)
    assert not any(row["abandoned"] for row in functions(recording).values())


@pytest.mark.sanitized
def test_edges_have_the_calling_line(cases):
    def edges(*arguments):
        recording = record(cases, *arguments, options=TRACE)
        shown = {(e["caller"], e["callee"], e["line"], e["calls"]) for e in sonde_json("calls", recording)["edges"]}
        assert shown == {tuple(row.values()) for row in query(
            recording, "SELECT caller, callee, line, sum(calls) FROM call_edges GROUP BY 1, 2, 3")}
        return shown

    assert ("repeat", "tiny", line_of("the line of the call"), 200) in edges("in-turn", 2)
    assert ("shapes", "inlined", line_of("the line of the inlined call"), 10) in edges("shapes")


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flags", [[], ["-DINLINED"]])
@pytest.mark.parametrize("how", [["throw"], ["longjmp"], ["signal"], ["signal", "altstack"]], ids="-".join)
def test_frames_that_were_jumped_over_are_closed(compiler, flags, how):
    rounds = 3000
    program = instrumented("trace_jumps.cc", *flags, compiler=compiler)
    recording = record(program, how[0], rounds, *how[1:], options=TRACE)
    path = ("main", "a", "b", "c", "leave") + (("handler",) if how[0] == "signal" else ())
    expected = {("main",): 1, ("main", "d"): rounds, **{path[:n]: rounds for n in range(2, len(path) + 1)}}
    assert {stack: n for stack, n in folded(recording, "calls").items() if "atoi" not in stack[-1]} == expected


@pytest.mark.sanitized
@pytest.mark.parametrize("stacks", ["heap", "local"])
def test_fibers_handlers_and_thread_exit(stacks):
    rounds = 600
    ticks = int(sonde("run", "-q", "-o", "r.sonde", *TRACE, instrumented("trace_fibers.c"), rounds, stacks).stdout)
    calls = folded("r.sonde", "calls")
    assert calls.leaf("on_tick") == calls.leaf("on_tick", "count_tick") == ticks
    expected = {("main",): 1, ("main", "resume"): 2 * rounds + 2, ("worker",): 1, ("worker", "quit"): 1}
    for fiber in "left", "right":
        expected |= {(fiber,): 1, (fiber, "step"): rounds, (fiber, "step", "yield"): rounds,
                     (fiber, "step", "work"): 21 * rounds}
    assert {stack: n for stack, n in calls.items() if not {"on_tick", "atoi"} & set(stack)} == expected

    events = timeline("r.sonde")
    assert "quitter" in [event["args"]["name"] for event in events if event["name"] == "thread_name"]
    assert [event["args"]["synthetic"] for event in slices(events) if event["name"] == "quit"] == [True]
    assert len({event["end"] for event in slices(events) if event["name"] in ("quit", "worker")}) == 2
    assert sum(event["name"] == "work" for event in slices(events)) == 42 * rounds


def test_handlers_that_interrupt_hooks_and_jump_out_lose_nothing(cases):
    handled = int(sonde("run", "-q", "-o", "r.sonde", *TRACE, cases, "interruptions", 1000).stdout)
    calls = folded("r.sonde", "calls")
    assert calls.leaf("on_tick") == calls.leaf("on_tick", "repeat") == handled
    assert calls.leaf("tiny") == calls.leaf("on_tick", "repeat", "tiny") == 50 * handled
    assert all(stack[:2] == ("main", "interruptions") and len(stack) <= 12 for stack in calls if "descend" in stack)
    assert not notices("r.sonde").keys() & {"damaged-trace", "dropped-calls"}


@pytest.mark.parametrize("seed, compiler, level", [(1, "gcc", "-O2"), (2, "gcc", "-O1"), (3, "clang", "-O2")])
def test_random_calls_jumps_and_switches(seed, compiler, level):
    program = instrumented("trace_random.c", level, compiler=compiler)
    printed = sonde("run", "-q", "-o", "r.sonde", *TRACE, program, seed).stdout
    assert folded("r.sonde", "calls") == Counter(tuple(line.split(";")) for line in printed.splitlines())
    assert slices(timeline("r.sonde"))


def test_recursion_is_counted_once_in_the_total(cases):
    recording = record(cases, "fibonacci", 22, options=TRACE)
    rows = functions(recording)
    assert rows["fibonacci"]["calls"] == 57313
    assert rows["fibonacci"]["raw_total"] <= rows["main"]["raw_total"]
    assert rows["fibonacci"]["raw_total"] == pytest.approx(rows["fibonacci"]["raw_self"], abs=100)
    assert rows["fibonacci"]["self"] < rows["fibonacci"]["raw_self"]
    assert folded(recording, "self-time").leaf("fibonacci") == rows["fibonacci"]["self"]


def test_very_deep_stacks_are_truncated_with_no_call_lost(cases):
    calls = folded(record(cases, "deep", 50_000, options=TRACE), "calls")
    assert calls.leaf("descend") == 50_000
    assert 49_000 < calls[("[truncated]", "descend")] < 50_000 - 256


def test_times_agree_with_the_system_clock(cases):
    recording = record(cases, "naps", options=TRACE)
    nap = functions(recording)["nap"]
    elapsed = query(recording, "SELECT ended - started AS ns FROM processes")[0]["ns"]
    assert 84e6 <= nap["total"] <= elapsed
    assert 3e6 <= nap["min"] <= nap["median"] <= nap["p99"] <= nap["max"] and nap["max"] >= 60e6
    durations = sorted(float(event["dur"]) * 1000 for event in slices(timeline(recording)) if event["name"] == "nap")
    assert nap["median"] == pytest.approx(durations[4], rel=0.02)
    assert nap["max"] == pytest.approx(durations[8], rel=0.02)


@pytest.mark.parametrize("case, threads", [("in-turn", 400), ("at-once", 120)])
def test_threads_keep_their_own_calls_in_shared_rings(cases, case, threads):
    recording = record(cases, case, threads, options=TRACE)
    rows = query(recording, "SELECT calls, count(*) AS threads FROM calls WHERE function = 'tiny' GROUP BY calls")
    assert rows == [{"calls": 100, "threads": threads}]
    assert query(recording, "SELECT own_memory FROM process")[0]["own_memory"] < 80e6


def test_a_fork_counts_apart_and_says_that_it_began_in_mid_stack(cases):
    calls = folded(record(cases, "fork", options=TRACE), "calls")
    assert (calls[("main", "repeat", "tiny")], calls[("[incomplete]", "repeat", "tiny")]) == (3, 5)


def test_libraries_loaded_in_turn_at_one_address_keep_their_names(cases):
    plugins = [build_library("trace_plugin.c", "-finstrument-functions", f"-DNAME={name}") for name in ("ping", "pong")]
    calls = folded(record(cases, "plugins", 50, *plugins, options=TRACE), "calls")
    assert [calls[("main", "plugins", "plugin_entry", name)] for name in ("ping", "pong")] == [50, 50]


def test_a_kill_loses_no_call(cases):
    recording = record(cases, "kill", 300_000, options=TRACE, status=128 + signal.SIGKILL)
    rows = functions(recording)
    assert (rows["tiny"]["calls"], rows["die"]["calls"], rows["die"]["abandoned"]) == (300_000, 1, 1)


@pytest.mark.sanitized
def test_the_flight_recorder_keeps_the_moments_before_a_crash(cases):
    recording = record(cases, "crash", 1_000_000, options=["--trace-last", "16KiB"], status=128 + signal.SIGSEGV)
    assert query(recording, "SELECT sum(length(data)) AS n FROM trace_block")[0]["n"] <= 16384
    calls = slices(timeline(recording))
    assert calls[-1]["stack"] == ("main", "die", "slow") and 1000 < len(calls) < 500_000
    assert functions(recording)["tiny"]["calls"] == 1_000_000


def test_the_budget_keeps_the_long_calls_and_the_totals(cases):
    recording = record(cases, "needles", 5_000_000, options=["--trace-budget", "64KiB"])
    assert query(recording, "SELECT sum(length(data)) AS n FROM trace_block")[0]["n"] <= 65536
    assert functions(recording)["tiny"]["calls"] == 5_000_000
    shown = Counter(event["name"] for event in slices(timeline(recording)))
    assert (shown["main"], shown["slow"]) == (1, 10)
    assert "the totals are whole" in notices(recording)["timeline-budget"]["message"]


@pytest.mark.parametrize("option, value, shown", [
    ("--trace-only", "^(slow|main)$", {"slow", "main"}),
    ("--trace-skip", "tiny|atol", {"slow", "repeat", "main"}),
    ("--trace-depth", 1, {"main"}),
    ("--trace-budget", "off", set()),
])
def test_filters_shape_the_timeline_alone(cases, option, value, shown):
    recording = record(cases, "needles", 1000, options=[option, value])
    assert {event["name"] for event in slices(timeline(recording))} == shown
    assert functions(recording)["tiny"]["calls"] == 1000


def test_a_least_duration_keeps_the_slow_calls(cases):
    calls = slices(timeline(record(cases, "needles", 100_000, options=["--trace-min-duration", "1ms"])))
    assert sum(event["name"] == "slow" for event in calls) == 10
    assert min(event["dur"] for event in calls) >= 999


def test_a_flood_of_distinct_stacks_is_capped_and_reported(cases):
    recording = record(cases, "paths", 20_000, options=["--trace-budget", "off"])
    rows = functions(recording)
    assert rows["heads"]["calls"] + rows["tails"]["calls"] == 40 * 20_000
    assert query(recording, "SELECT max(id) AS n FROM stack_run")[0]["n"] < 260_000
    assert "too-many-call-stacks" in notices(recording)


def test_muting_keeps_counts_exact_and_says_what_it_did_not_time(cases):
    recording = record(cases, "needles", 3_000_000, options=["--trace-mute", "auto"])
    rows = functions(recording)
    assert rows["tiny"]["calls"] == 3_000_000 and rows["tiny"]["untimed"] > 2_000_000
    assert (rows["slow"]["untimed"], rows["repeat"]["untimed"]) == (0, 0)
    assert "tiny (muted)" in sonde("calls", recording).stdout


def test_a_large_export_warns_first(cases):
    recording = record(cases, "needles", 3_100_000, options=TRACE)
    assert "too large" in sonde("export", recording, "--format", "chrome", "--until", "1us").stderr


def test_dropped_calls_are_all_counted(cases):
    with cued("-o", "r.sonde", "--trace-overflow", "drop", cases, "cue", 1_000_000) as process:
        stop(process)
        assert cue(process) == "done\n"
        process.send_signal(signal.SIGCONT)
        process.communicate("\n")
    result = sonde_json("calls", "r.sonde")
    calls = sum(row["calls"] for row in result["rows"] if row["name"] != "atol")
    assert result["dropped"] > 500_000 and calls + result["dropped"] == 1_000_000 + 6
    assert "dropped" in sonde("calls", "r.sonde", "--strict", status=3).stderr


def test_the_wait_for_the_recorder_is_in_no_time(cases):
    with cued("-o", "r.sonde", "--trace-depth", 1, cases, "cue", 400_000) as process:
        stall(process)
    rows = functions("r.sonde")
    [shown] = slices(timeline("r.sonde"))
    assert rows["tiny"]["calls"] == 400_000
    assert rows["main"]["raw_total"] < float(shown["dur"]) * 1000 - STALL * 1e9


def test_the_program_does_not_wait_for_a_dead_recorder(cases):
    with cued("-o", "r.sonde", *TRACE, cases, "cue", 1_000_000) as process:
        process.kill()
        assert cue(process) == "done\n"


def test_a_small_file_size_limit_does_not_harm_the_program(cases):
    limited = ["sh", "-c", 'ulimit -f 1024 && exec "$@"', "sh"]
    assert functions(record_unharmed(*limited, cases, "needles", 400_000, options=TRACE))["tiny"]["calls"] == 400_000


@pytest.mark.parametrize("room, has_ring", [(1 << 20, True), (0, False)])
def test_a_tight_address_space_gives_a_smaller_ring_or_a_counted_loss(room, has_ring):
    result = sonde_json("calls", record_unharmed(instrumented("trace_cramped.c"), room, options=TRACE))
    assert ([row["calls"] for row in result["rows"]], result["dropped"]) == (
        ([100_000], 0) if has_ring else ([], 100_000))


def test_uninstrumented_code_gets_the_compiler_flag():
    assert "-finstrument-functions" in sonde("run", "-o", "r.sonde", *TRACE, build("trace_cases.c"), "shapes").stderr
    assert "-finstrument-functions" in sonde("calls", "r.sonde", status=1).stderr


def test_instrumented_code_runs_untraced_without_the_option(cases):
    assert query(record_unharmed(cases, "fibonacci", 20), "SELECT count(*) AS n FROM calls") == [{"n": 0}]


@pytest.mark.parametrize("options", [
    ["--phase-limit", "0"], ["--phase-limit", "-1"], ["--phase-limit", "10x"], ["--phase-limit", "1.5"],
    ["--trace=some"], ["--trace-last", "1"], ["--trace-only", "("], ["--trace-last", "1M", "--trace-budget", "1M"]])
def test_bad_options_are_refused_before_the_program_runs(options, tmp_path):
    assert options[0].split("=")[0] in sonde("run", *options, "touch", "ran", status=2).stderr
    assert not list(tmp_path.glob("ran")) and not list(tmp_path.glob("*.sonde"))


@pytest.mark.parametrize("arguments", [(), ("created_by_main",)])
def test_a_coroutine_of_clang_runs_under_the_call_that_resumes_it(arguments):
    skip_if_older("clang++", 14, "coroutines")
    recording = record(instrumented("trace_coroutine.cc", "-std=c++20", compiler="clang++"), *arguments, options=TRACE)
    [(stack, calls)] = [item for item in folded(recording, "calls").items() if item[0][-1] == "slow_step"]
    assert calls == 10 and stack[-3] == "scheduler" and stack[-2].endswith("::resume")
    assert not any(row["abandoned"] for row in functions(recording).values())


def test_a_fiber_of_boost_has_a_stack_of_its_own():
    recording = record(instrumented("boost_fiber.cc", "-lboost_context"), options=TRACE)
    [stack] = [stack for stack in folded(recording, "calls") if stack[-1] == "work"]
    assert "fiber_entry" in stack[0]
