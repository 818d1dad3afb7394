"""sonde ctl switches, dumps, scans and trims a process that has the runtime, however it got it."""

import json
import signal
from pathlib import Path

import pytest
from pytest import approx

from attaching import ALL_OFF, SPIN, attached, server, switches
from harness import (LIBRARY, SONDE, WATCHDOG_SECONDS, Folded, build, build_library, folded, sonde, sonde_json, started,
                     wait_until)
from runtime_checks import sampled

HELPED = {"SONDE_CONTROL": "thread"}
PATIENT = ("--timeout", WATCHDOG_SECONDS)
LAUNCHER = (SONDE, "run", "-q", "-o", "run.sonde", "--")


def dump(target, metric):
    return Folded.parse(target.ctl("dump", "-m", metric).stdout)


def test_status_start_stop_and_dump_work_on_an_idle_process():
    with server() as target:
        assert switches(target.pid) == ALL_OFF
        assert "takes this up as soon as it runs" in target.ctl("start", "--cpu", 100, "--heap", "exact").stdout
        assert switches(target.pid) == {**ALL_OFF, "cpu_hz": 100, "heap": "exact"}
        assert dump(target, "allocs") == {}
        target.do("keep_early", "spin_early")
        target.ctl("stop", "CPU")
        assert switches(target.pid) == {**ALL_OFF, "heap": "exact"}
        target.ctl("stop")
        target.do("keep_late", "spin_late")
        assert dump(target, "live").total() == 100000
        cpu = dump(target, "cpu")
        assert cpu.total("spin_early") == sampled(SPIN, hz=100)
        assert cpu.total("keep_late") == cpu.total("spin_late") == 0
        target.do("free_early")
        assert dump(target, "live").total() == 0


def test_start_alone_gives_the_defaults_and_changes_nothing_that_is_on():
    with server() as target:
        status = sonde_json("ctl", target.pid, "start")
        assert (status["cpu_hz"], status["heap"], status["heap_interval"]) == (250, "sampled", 512 * 1024)
        target.ctl("start", "leaks")
        assert target.ctl("start", "-q").stdout == ""
        assert switches(target.pid) == {**ALL_OFF, "cpu_hz": 250, "heap": "exact", "leaks": True}


def test_reset_drops_the_counts_and_keeps_the_switches():
    with server(**HELPED) as target:
        target.ctl("start", "--heap", "exact")
        target.do("keep_early")
        target.ctl("reset")
        target.do("keep_late")
        assert dump(target, "live").total() == 30000


def test_a_reset_that_fails_says_so_and_does_not_happen_later():
    with server(runtime=f"{LIBRARY}:{build_library('stalling_allocator.c')}", **HELPED) as target:
        target.ctl("start", "--heap", "exact")
        target.do("keep_early")
        Path("stall").touch()
        target.tell("keep_late")
        wait_until(Path("stalled").exists)
        reset = target.ctl("reset", status=None)
        assert "was not reset" in reset.stderr or "idle" in reset.stdout  # a busy machine may keep it from starting
        wait_until(lambda: not sonde_json("ctl", target.pid, "status")["pending"])
        Path("stall").unlink()
        target.process.stdout.readline()
        target.ctl("start", "cpu")
        target.do("spin_early")
        assert dump(target, "live").total() == 130000


def test_dump_takes_its_format_from_the_name_and_overwrites_only_by_force():
    with server() as target:
        target.ctl("start", "--heap", "exact")
        target.do("keep_late")
        target.ctl("dump", "now.sonde")
        target.ctl("dump", "-o", "now.svg")
        assert "--force" in target.ctl("dump", "now.svg", status=1).stderr
        target.ctl("dump", "now.svg", "--force", "-m", "allocs")
    assert folded("now.sonde", "live").leaf("keep_late") == 30000
    assert "keep_late" in Path("now.svg").read_text()


def test_a_process_is_reached_through_its_recorder():
    with server(*LAUNCHER) as target:
        assert switches(target.pid)["recorder_pid"] == target.process.pid
        target.do("keep_early")
        target.ctl("stop", "heap")
        target.do("keep_late")
        assert (dump(target, "allocs").leaf("keep_early"), dump(target, "allocs").leaf("keep_late")) == (1000, 0)
        assert "being recorded" in target.ctl("reset", status=1).stderr
    with server() as target, attached(target.pid, "--heap", "exact"):
        target.do("keep_late")
        assert dump(target, "allocs").total() == 1000


@pytest.mark.parametrize("prefix", [(), LAUNCHER], ids=["by itself", "under run"])
def test_leaks_are_scanned_in_mid_run(prefix):
    with server(*prefix, SONDE_HEAP="exact", **HELPED) as target:
        target.do("lose", "keep_late")
        text = target.ctl("leaks", *PATIENT).stdout
        assert "lose" in text and "keep_late" not in text
        assert "keep_late" in target.ctl("leaks", "--all", "--json", *PATIENT).stdout
        assert dump(target, "leaked").total() == approx(77000, rel=0.01)
        target.do("poke")


def test_a_scan_is_refused_unless_the_heap_was_exact_from_the_start():
    with server(**HELPED) as target:
        assert "start --heap exact" in target.ctl("leaks", "--no-scan", status=1).stderr
        target.ctl("start", "--heap", "exact")
        target.do("keep_late")
        assert "SONDE_HEAP=exact" in target.ctl("leaks", status=1).stderr
        assert "keep_late" in target.ctl("leaks", "--no-scan", *PATIENT).stdout


def test_trim_waits_for_an_allocation_and_a_request_that_timed_out_is_withdrawn():
    with server() as target:
        target.do("litter")
        assert "SONDE_CONTROL=thread" in target.ctl("trim", "--timeout", "50ms", status=1).stderr
        target.do("poke")
        with started(SONDE, "ctl", target.pid, "trim", "--json", *PATIENT) as trim:
            wait_until(lambda: target.do("poke") and trim.poll() is not None)
            assert json.load(trim.stdout)["released"] == approx(32 << 20, rel=0.1)


def test_the_helper_thread_serves_an_idle_process_and_its_forks():
    with server(**HELPED) as target:
        for pid in target.pid, target.do("go_on_in_child"):
            assert sonde_json("ctl", pid, "status")["helper_thread"]
        target.do("litter")
        assert sonde_json("ctl", pid, "trim", *PATIENT)["released"] == approx(32 << 20, rel=0.1)


def test_the_helper_thread_takes_no_signal_and_does_not_keep_the_process_alive():
    with server(**HELPED) as target:
        [helper] = [task for task in Path(f"/proc/{target.pid}/task").iterdir() if task.name != str(target.pid)]
        blocked = int((helper / "status").read_text().split("SigBlk:")[1].split()[0], 16)
        assert all(blocked >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGCHLD, signal.SIGRTMIN))
        target.tell("end_main_thread")
        assert target.process.wait(WATCHDOG_SECONDS) == 0


def test_a_bad_value_is_reported_and_the_program_runs_on():
    with server(SONDE_CONTROL="threads") as target:
        assert "SONDE_CONTROL=threads" in target.process.stderr.readline()
        assert not sonde_json("ctl", target.do("poke"), "status")["helper_thread"]


def test_a_trace_is_paused_and_its_flight_recorder_dumped():
    launcher = (*LAUNCHER[:-1], "--trace-last", "1MiB", "--")
    with server(*launcher, program=build("attach_server.c", "-finstrument-functions"), **HELPED) as target:
        target.do("keep_late")
        target.ctl("stop", "trace")
        target.do("poke", "keep_late")
        target.ctl("start", "trace")
        target.do("poke", "keep_late")
        assert dump(target, "calls").leaf("keep_late") == 2
        events = json.loads(target.ctl("dump", "--format", "chrome").stdout)["traceEvents"]
        assert "keep_late" in {event.get("name") for event in events}


def test_a_process_without_the_runtime_is_told_how_to_get_it():
    with server(runtime=None) as target:
        assert "LD_PRELOAD" in target.ctl("status", status=1).stderr


@pytest.mark.parametrize("words", ["", "stat", "status --cpu 5", "trim now", "start cpus", "start --heap some",
                                   "dump a -o b"])
def test_bad_usage(words):
    with server() as target:
        assert sonde("ctl", target.pid, *words.split(), status=2).stderr
        assert switches(target.pid) == ALL_OFF
