"""CPU stacks of a process without the runtime, through perf events."""

import os
import signal

import pytest
from pytest import approx

from harness import SONDE, build, folded, record, run, sonde, started

MILLISECOND = 10**6
OPTIONS = ["--heap", "off", "--cpu", 1000]
pytestmark = pytest.mark.sanitized


def notices(recording):
    return sonde("query", recording, "SELECT kind, count, message, remedy FROM notices", "--csv").stdout


@pytest.fixture
def program():
    executable = build("no_runtime.c", "-static")
    if "refuses perf events" in sonde("run", *OPTIONS, "--", executable, "nothing", status=None).stderr:
        pytest.skip("perf events are forbidden here")
    return executable


def test_every_thread_is_sampled_with_whole_stacks(program):
    cpu = folded(record(program, "threads", options=["--heap", "off"]), "cpu")
    assert cpu.total("_start", "main", "light") == approx(200 * MILLISECOND, rel=0.15)
    assert cpu.total("start_thread", "heavy") == approx(600 * MILLISECOND, rel=0.15)
    assert cpu.whole_share() >= 0.99


def test_an_exec_starts_a_new_image(program):
    recording = record(program, "exec", options=["--heap", "off"])
    cpu = folded(recording, "cpu")
    assert cpu.total("main", "light") == approx(200 * MILLISECOND, rel=0.15)
    assert cpu.total("main", "after_exec") > 0
    assert sonde("query", recording, "SELECT count(*) FROM processes", "--csv").stdout.split()[1] == "2"


def test_wall_time_needs_no_runtime_either(program):
    wall = folded(record(program, "threads", options=["--heap", "off", "--wall", 100]), "wall")
    assert wall.total("starts_another", "[wait: condition]") > 500 * MILLISECOND
    assert wall.leaf("heavy") > 500 * MILLISECOND


def test_lost_samples_are_counted(program):
    recording = "lost.sonde"
    with started(SONDE, "run", "-q", "-o", recording, *OPTIONS, "--", program, "told") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        os.kill(recorder.pid, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "done\n"
        os.kill(recorder.pid, signal.SIGCONT)
        recorder.communicate("\n", 60)
    [lost] = [int(line.split(",")[1]) for line in notices(recording).splitlines() if line.startswith("lost-cpu")]
    assert lost + folded(recording, "cpu").total() / MILLISECOND == approx(500, rel=0.2)


def test_a_refusal_names_its_cause():
    executable = build("no_runtime.c", "-static")
    result = run(executable, "filtered", SONDE, "run", *OPTIONS, "--", executable, "nothing", status=125)
    assert "seccomp" in result.stderr
