"""What people type first: budgets on rss and elapsed, the habits of other profilers, and options that lack a value."""

import shutil

import pytest

from harness import build, record, sonde, sonde_json, started


def outcomes(recording, *arguments):
    return [rule["outcome"] for rule in sonde_json("check", recording, *arguments, status=None)["rules"]]


@pytest.mark.parametrize("options, ending", [((), "return"), ((), "_exit"), (("--heap", "off"), "return"),
                                             (("--heap", "off", "--cpu", "off"), "return")])
def test_a_budget_bounds_rss_and_elapsed(options, ending):
    recording = record(build("budget_whole.c"), ending, options=options)
    rules = "rss <= 60MiB", "RSS <= 0.1 GB", "elapsed <= 90ms", "elapsed <= 5min"
    assert outcomes(recording, *rules) == ["fail", "pass", "fail", "pass"]
    rss, elapsed = sonde_json("check", recording, *rules[1::2])["rules"]
    assert (rss["metric"], rss["unit"], elapsed["metric"], elapsed["unit"]) == ("rss", "bytes", "elapsed", "ns")
    assert 64 << 20 < rss["low"] <= rss["value"] == sonde_json("report", recording)["highest_rss"]


def test_rss_and_elapsed_take_a_base_and_refuse_what_they_cannot_know():
    large, small = record(build("budget_whole.c")), record("true")
    assert outcomes(large, "rss <= +50%", "--base", small) + outcomes(small, "rss <= -50%", "--base", large) == [
        "fail", "pass"]
    assert outcomes(large, "elapsed <= +0%", "elapsed <= -1%", "--base", large) == ["pass", "fail"]
    assert outcomes(record(build("budget_whole.c"), "kill", status=137), "rss <= 1GB") == ["error"]
    assert outcomes(large, "rss <= 1GB", "elapsed <= 1h", "--focus", "main") == ["error", "error"]
    assert "whole process" in sonde("check", large, "rss in main <= 1GB", status=2).stderr


@pytest.mark.parametrize("line, advice", [
    ("record -g ./prog", "sonde run -- PROGRAM"),
    ("--leak-check=full ./prog", "sonde run --leaks"),
    ("-p 1234", "sonde attach PID"),
    ("run -g ./prog", "always recorded"),
    ("run -F999 ./prog", "--cpu HZ"),
    ("run --tool=massif ./prog", "One run records"),
    ("report -i perf.data", "without an option"),
    ("run --heap ./prog", "--heap needs a value, and took the program './prog'"),
    ("run --heap ./prog -v input", "--heap needs a value"),
    ("run --heap true input", "--heap needs a value"),
    ("run --wall ./prog", "--wall needs a value"),
    ("run --event ./prog input", "--event needs a value"),
    ("run --force -o ./prog input", "--output needs a value"),
    ("run --trace-function ./prog input", "--trace-function needs a value"),
    ("run --heap exact", "missing operand"),
    ("attach --wall 1234", "--wall took '1234'"),
    ("top --focus old.sonde", "took the recording 'old.sonde'"),
])
def test_a_mistake_is_named(line, advice):
    shutil.copy(shutil.which("true"), "prog")
    shutil.copy("prog", "old.sonde")
    assert advice in sonde(*line.split(), status=2).stderr


def test_an_option_may_still_name_a_program():
    sonde("run", "-q", "--only", "true", "-o", "out.sonde", "true")


def test_attach_takes_pids_after_p():
    with started("sleep", "100") as first, started("sleep", "100") as second:
        sonde("attach", "-q", "-p", f"{first.pid},{second.pid}", "-d", "100ms", "-o", "out.sonde")
    rows = sonde_json("query", "out.sonde", "SELECT pid FROM processes")["rows"]
    assert {row["pid"] for row in rows} == {first.pid, second.pid}
