"""Phases: the interface of sonde.h, verdicts, and figures per iteration."""

import csv
import signal
from errno import EALREADY, ECANCELED, EEXIST, EINVAL, ENOBUFS, ENODATA

import pytest
from harness import LIBRARY, build, folded, record, run, sonde, sonde_json
from tracing import STALL, TRACE, cue, cued, functions, instrumented, query, slices, stall, stop, timeline

LINK = (f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}", "-lsonde")


@pytest.fixture
def program():
    return instrumented("trace_phases.c", *LINK)


def numbers(result):
    return [int(line) for line in result.stdout.split()]


@pytest.mark.sanitized
def test_calls_and_allocations_per_iteration(program):
    result = sonde("run", "-o", "r.sonde", *TRACE, "--heap", "exact", "--strict", program, "passing")
    assert numbers(result) == [0] * 4 and result.stderr.count("PASS") == 4

    rows = functions("r.sonde", "--phase", "steady")
    assert {name: (row["calls_per_iteration"], row["allocs_per_iteration"]) for name, row in rows.items()
            if row["calls"]} == {"iteration": (1, 0), "leaf": (3, 0), "allocate": (2, 2)}

    document = sonde_json("calls", "r.sonde")
    steady, late, outside = document["phases"]
    assert (steady["repetitions"], steady["iterations"], steady["allocated_per_iteration"]) == (3, 3000, 200)
    times = [row["elapsed"] for row in document["repetitions"][:3]]
    assert steady["spread_percent"] == pytest.approx(100 * (max(times) - min(times)) / (sum(times) / 3), rel=1e-3)
    assert (late["phase"], late["calls_per_iteration"], outside["phase"]) == ("late", 2.5, None)
    assert [(row["verdict"], row["events"], row["dropped"]) for row in document["repetitions"]] == [
        ("PASS", 12000, 0)] * 3 + [("PASS", 20, 0)]
    assert "6 calls, 2 allocations, 200 bytes" in sonde("calls", "r.sonde", "--strict").stdout
    table = csv.DictReader(sonde("calls", "r.sonde", "--edges", "--phase", "late", "--csv").stdout.splitlines())
    assert [(row["caller"], row["callee"], row["calls"]) for row in table] == [("passing", "leaf", "10")]


def test_sampled_allocations_are_marked_as_estimates(program):
    recording = record(program, "passing", options=[*TRACE, "--heap", "sampled"])
    assert "~Allocs/it" in sonde("calls", recording, "--phase", "steady").stdout


def test_tracing_phases_alone_leaves_out_other_threads_and_times(program):
    calls = folded(record(program, "passing", options=["--trace=phases"]), "calls")
    assert calls == {("iteration",): 3000, ("iteration", "leaf"): 9000, ("iteration", "allocate"): 6000, ("leaf",): 10}


@pytest.mark.sanitized
def test_failed_repetitions_are_named_and_left_out(program):
    result = sonde("run", "-o", "r.sonde", *TRACE, "--strict", program, "failing", status=3)
    assert numbers(result) == [0, -ECANCELED, -EEXIST, -ENODATA, -EALREADY, -EALREADY, -EINVAL, -EINVAL, -EINVAL]
    assert (result.stderr.count("PASS"), result.stderr.count("FAIL")) == (1, 5)
    assert [row["failure"] for row in query("r.sonde", "SELECT failure FROM verdicts ORDER BY id")] == [
        None, 'invalidated: cold "cache"', "duplicate repetition", "empty capture: no instrumented function ran",
        "another phase was begun inside it", "it never ended"]

    assert functions("r.sonde", "--phase", "work")["iteration"]["calls"] == 10
    assert functions("r.sonde", "--phase", "work", "--include-failed")["iteration"]["calls"] == 1210
    assert folded("r.sonde", "calls").leaf("iteration") == 10
    [around] = [row for row in sonde_json("calls", "r.sonde")["rows"] if row["name"] == "measure" and row["calls"]]
    assert around["calls"] == 3 and around["max"] <= around["raw_total"]
    assert "phase 'work', repetition 1" in sonde("calls", "r.sonde", "--strict", status=3).stderr
    assert "FAIL" in sonde("run", "-q", *TRACE, program, "failing").stderr


def test_a_repetition_with_drops_fails(program):
    with cued("-o", "r.sonde", "--trace-overflow", "drop", program, "cue") as process:
        stop(process)
        assert int(cue(process)) == -ENOBUFS
        process.send_signal(signal.SIGCONT)
        process.communicate("\n")
    [repetition] = query("r.sonde", "SELECT * FROM verdicts")
    assert repetition["verdict"] == "FAIL" and repetition["events"] + repetition["dropped"] == 12 * 200_000


def test_waiting_for_the_recorder_is_no_part_of_the_elapsed_time(program):
    with cued("-o", "r.sonde", "--trace-budget", "off", program, "cue") as process:
        stall(process)
    [span] = query("r.sonde", "SELECT ended - started AS ns FROM repetitions")
    [repetition] = sonde_json("calls", "r.sonde")["repetitions"]
    assert repetition["verdict"] == "PASS" and repetition["elapsed"] < span["ns"] - STALL * 1e9


@pytest.mark.sanitized
def test_phases_work_without_a_trace():
    recording = record(build("trace_phases.c", *LINK), "passing")
    assert folded(recording, "allocs", "--phase", "steady").total() == 6000
    steady = sonde_json("calls", recording)["phases"][0]
    assert (steady["allocs_per_iteration"], steady["calls"]) == (2, None)

    events = timeline(recording)
    assert [(event["name"], event["args"]["verdict"]) for event in slices(events, "phase")] == [
        ("steady", "PASS")] * 3 + [("late", "PASS")]
    assert len(slices(events, "thread")) == 2
    assert any(event["ph"] == "C" and event["name"] == "live heap" and event["args"]["bytes"] for event in events)


def test_the_timeline_of_one_phase(program):
    calls = slices(timeline(record(program, "passing", options=TRACE), "--phase", "late"))
    assert [event["name"] for event in calls] == ["leaf"] * 10


def test_the_limit_caps_iterations(program):
    recording = record(program, "passing", options=[*TRACE, "--phase-limit", 7])
    assert functions(recording, "--phase", "steady")["iteration"]["calls"] == 21


@pytest.mark.parametrize("options, seen", [([], [1, 1]), (["--phase-block-signals"], [0, 1])])
def test_signals_can_be_held_until_the_phase_ends(program, options, seen):
    assert numbers(sonde("run", "-q", *options, program, "signals")) == seen


def test_the_interface_gives_verdicts_without_a_recorder(program):
    assert numbers(run(program, "failing"))[:4] == [0, -ECANCELED, -EEXIST, 0]


@pytest.mark.parametrize("compiler, standard", [("gcc", "-std=gnu99"), ("g++", "-std=c++11")])
@pytest.mark.parametrize("flags", [LINK, ("-DSONDE_DISABLE",)], ids=["linked", "disabled"])
def test_the_header_serves_c_and_cpp_and_can_be_compiled_away(compiler, standard, flags):
    program = build("trace_phases.c", standard, "-Werror=unused-function", *flags, compiler=compiler)
    assert numbers(run(program, "passing")) == [0] * 4
    assert ("sonde_phase" in run("nm", program).stdout) == (flags == LINK)
