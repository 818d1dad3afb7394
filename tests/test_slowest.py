"""`sonde calls --slowest` names the single calls behind a bad p99, and says where their time went."""

import csv
import io
import platform
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

from browser import Page
from harness import SONDE, build, run, sonde, sonde_json, started
from injecting import connect, free_port, injected, needs_injection
from released import FIXTURES
from tracing import cued, functions, instrumented, stall

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="functions are patched only on x86-64")


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """Of 100,000 requests one computes for 100 ms, and one sleeps for 1.5 s. There is no timeline to find them in."""
    path = tmp_path_factory.mktemp("slowest") / "requests.sonde"
    sonde("run", "-q", "-o", path, "--wall", 200, "--cpu", 1000, "--trace-budget", "off", "-i", "100ms",
          "--trace-function", "traced::request", "--trace-function", "traced::leaf", "--", build("patched_calls.cc"),
          "requests")
    return path


def slowest(recording, count, *options):
    return sonde_json("calls", recording, "--slowest", count, *options)["rows"]


def time_in(call, state, function):
    return sum(part["time"] for part in call["parts"] if part["state"] == state and function in part["stack"])


def test_the_time_of_a_hidden_function_goes_to_its_caller(requests):
    rows = slowest(requests, 2, "--hide", "compute_for_long")
    assert "compute_for_long" in str(slowest(requests, 2)) and "compute_for_long" not in str(rows)
    assert "-m self-time" in sonde("calls", requests, "--no-inline", status=2).stderr


def test_the_planted_calls_come_first_with_their_causes(requests):
    rows = slowest(requests, 10)
    [sleeper] = [row for row in rows if time_in(row, "sleep", "sleep_for_longer")]
    [computer] = [row for row in rows if time_in(row, "running", "compute_for_long")]
    assert len(rows) == 10 and rows == sorted(rows, key=lambda row: -row["duration"])
    assert rows[0]["duration"] == approx(functions(requests)["traced::request"]["max"], rel=1e-3)
    assert time_in(sleeper, "sleep", "sleep_for_longer") >= 1.3e9
    assert time_in(computer, "running", "compute_for_long") >= 50e6
    assert computer["end"] <= sleeper["start"] and sleeper["tid"] == sleeper["pid"]
    assert all(sum(part["time"] for part in row["parts"]) + row["unsampled"] == row["duration"] for row in rows)
    assert "sleeping  sleep_for_longer → " in sonde("calls", requests, "--slowest", 2).stdout
    table = csv.DictReader(io.StringIO(sonde("calls", requests, "--slowest", 10, "--csv").stdout))
    assert [int(row["duration"]) for row in table] == [row["duration"] for row in rows]


def test_filters_narrow_the_list(requests):
    [sleeper] = [row for row in slowest(requests, 10) if time_in(row, "sleep", "sleep_for_longer")]
    inside = "--since", f"{sleeper['start'] + 10**8}ns", "--until", f"{sleeper['end'] - 10**8}ns"
    assert slowest(requests, 5, *inside) == [sleeper]
    assert {row["name"] for row in slowest(requests, 5, "--function", "*leaf")} == {"traced::leaf"}
    assert "Did you mean" in sonde("calls", requests, "--slowest", 1, "--function", "traced::leaff", status=1).stderr
    sonde("calls", requests, "--function", "traced::leaf", status=2)


def test_a_list_that_reaches_below_what_was_kept_says_so(requests):
    result = sonde_json("calls", requests, "--slowest", 0)
    assert 1000 <= len(result["rows"]) <= 2000 and result["rows"][-1]["duration"] >= result["not_kept_below"] > 0
    assert "were not kept" in sonde("calls", requests, "--slowest", 5000).stderr
    assert sonde_json("calls", requests, "--slowest", 1000)["not_kept_below"] is None


def test_samples_without_times_explain_nothing():
    sonde("run", "-q", "-o", "a.sonde", "--sample-times", "off", "--trace-function", "traced::inner", "--",
          build("patched_calls.cc"), "stacks")
    assert not slowest("a.sonde", 1)[0]["parts"]
    assert "--sample-times" in sonde("calls", "a.sonde", "--slowest", 1).stdout


def test_a_wait_for_the_recorder_makes_no_call_slow():
    with cued("-o", "r.sonde", "--trace", instrumented("trace_cases.c"), "cue", 400_000) as process:
        stall(process)
    [main] = slowest("r.sonde", 1, "--function", "main")
    assert main["duration"] < main["end"] - main["start"] - 0.1e9


def test_a_recording_of_the_first_release_has_none():
    shutil.copy(FIXTURES / "format-1.sonde", "old.sonde")
    assert "holds no single calls" in sonde("calls", "old.sonde", "--slowest", 1, status=1).stderr


def test_the_page_leads_from_a_call_to_its_moment(requests, driver):
    [call] = slowest(requests, 1)
    sonde("export", requests, "-o", "a.html")
    page = Page(driver, "a.html")
    page.click("Calls and phases")
    assert page.rows(".slowest tbody tr")[0][1] == f"{call['start'] / 1e9:.6f} s"
    page.find(".slowest tbody td").click()
    page.settle()
    state = dict(pair.split("=") for pair in driver.current_url.split("#")[1].split("&"))
    assert (float(state["since"]), float(state["until"])) == approx((call["start"] / 1e9, call["end"] / 1e9))
    assert state["view"] == "threads" and page.find("#view [aria-expanded=true]")


def load_redis(port):
    """Sends 2,001 commands, of which one is slow."""
    with closing(connect(port)) as client, client.makefile("rb") as answers:
        for key in range(2001):
            client.sendall(b"debug sleep 1\r\n" if key == 1500 else b"set key%d value\r\n" % key)
            assert answers.readline() == b"+OK\r\n"


def redis_command(port):
    is_guarded = "v=6." not in run("redis-server", "--version").stdout
    return ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", Path("log").resolve(),
            *(["--enable-debug-command", "local"] if is_guarded else [])]


def assert_slow_command_is_first(recording, commands):
    assert functions(recording)["processCommand"]["calls"] == commands
    [first] = slowest(recording, 1)
    assert first["name"] == "processCommand" and time_in(first, "sleep", "debugCommand") >= 0.8e9


REDIS_OPTIONS = "--trace-function", "processCommand", "--wall", 200


def test_a_slow_command_of_redis():
    port = free_port()
    with started(SONDE, "run", "-q", "-o", "r.sonde", *REDIS_OPTIONS, "--", *redis_command(port)) as process:
        load_redis(port)
        run("redis-cli", "-h", "127.0.0.1", "-p", port, "shutdown", "nosave")
        assert process.wait() == 0
    assert_slow_command_is_first("r.sonde", 2002)


@needs_injection
def test_a_slow_command_of_a_redis_that_is_running_already():
    port = free_port()
    with started(*redis_command(port)) as server:
        connect(port).close()
        with injected(server.pid, *REDIS_OPTIONS) as attach:
            load_redis(port)
        assert run("redis-cli", "-h", "127.0.0.1", "-p", port, "dbsize").stdout == "2000\n"
    assert_slow_command_is_first(attach.path, 2001)
