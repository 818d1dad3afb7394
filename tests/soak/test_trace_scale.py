"""Tracing at the sizes promised."""

from collections import Counter

import pytest

from harness import folded, record, sonde
from tracing import TRACE, functions, instrumented, notices, slices, timeline


def test_a_hundred_million_calls_within_a_budget():
    options = ["--trace-budget", "50MB", "--trace-min-duration", "1ms"]
    recording = record(instrumented("trace_cases.c"), "needles", 100_000_000, options=options)
    assert functions(recording)["tiny"]["calls"] == 100_000_000
    assert Counter(event["name"] for event in slices(timeline(recording)))["slow"] == 10

    recording = record(instrumented("trace_cases.c"), "needles", 100_000_000, options=options[:2])
    assert recording.stat().st_size <= 50e6 and "timeline-budget" in notices(recording)


def test_millions_of_distinct_stacks():
    recording = record(instrumented("trace_cases.c"), "paths", 300_000, options=TRACE)
    calls = folded(recording, "calls")
    assert calls.leaf("heads") + calls.leaf("tails") == 40 * 300_000
    assert recording.stat().st_size < 60e6 and "too-many-call-stacks" in notices(recording)


def test_ten_thousand_threads():
    assert functions(record(instrumented("trace_cases.c"), "at-once", 10_000, options=TRACE))["tiny"]["calls"] == 10**6


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("how", ["throw", "longjmp", "signal"])
def test_a_hundred_thousand_jumps(compiler, how):
    calls = folded(record(instrumented("trace_jumps.cc", compiler=compiler), how, 100_000, options=TRACE), "calls")
    assert calls[("main", "d")] == calls[("main", "a", "b", "c")] == 100_000 and max(map(len, calls)) <= 6


def test_a_storm_of_signals():
    program = instrumented("trace_cases.c")
    handled = int(sonde("run", "-q", "-o", "r.sonde", "--trace-mute", "auto", program, "interruptions", 50_000).stdout)
    calls = folded("r.sonde", "calls")
    assert calls.leaf("tiny") == calls.leaf("on_tick", "repeat", "tiny") == 50 * handled
