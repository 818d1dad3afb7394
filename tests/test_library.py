"""The library's calls: switches, dumps, the snapshot, pools and callbacks."""

import gzip
import json
import os
from pathlib import Path

import pytest

from attaching import attached
from harness import LIBRARY, PYTHON, SONDE, folded, record, run, sonde, started
from library_programs import HOMES, dumped, linked, play

SWITCHES, POOLS, CALLBACKS = "library_switches.c", "library_pools.c", "library_callbacks.c"
EXACT = {"SONDE_HEAP": "exact"}

in_every_home = pytest.mark.parametrize("home", HOMES)


def rows(recording, sql):
    return sonde("query", recording, sql, "--csv").stdout.splitlines()[1:]


# ---- Switches ----

@pytest.mark.sanitized
@in_every_home
def test_queries_follow_the_switches_and_bad_calls_are_refused(home):
    assert play(SWITCHES, "queries", home=home).stderr == ""


@in_every_home
def test_a_start_covers_existing_threads_and_a_stop_still_follows_frees(home):
    play(SWITCHES, "start_and_stop", home=home)
    assert dumped("cpu").total("early_thread") == pytest.approx(300e6, rel=0.15)
    assert dumped("allocs").leaf("early_thread", "hold") == 10
    assert dumped("live").leaf("early_thread", "hold") == 3000
    assert [name for name in ("cpu", "allocs") if dumped(name).total("after_the_stop")] == []


@in_every_home
def test_a_reset_forgets_and_a_recorder_keeps_what_it_had(home):
    play(SWITCHES, "reset", home=home)
    assert dumped("before").total() == dumped("before").total("before_the_reset") == 10000
    assert dumped("after").total() == dumped("after").total("after_the_reset") == 1000
    assert dumped("last").total() == 77
    if home != "alone":
        assert rows("home.sonde", "SELECT origin FROM processes ORDER BY id") == ["launch", "reset", "reset"]
        assert folded("home.sonde", "allocs").leaf("hold") == 16


def test_ten_thousand_starts_and_stops_beside_allocating_threads_leave_nothing_live():
    play(SWITCHES, "cycles")
    assert folded("cycles.sonde", "allocs").total("churn") > 0
    assert folded("cycles.sonde", "live") == {}


@pytest.mark.parametrize("scenario", ["passed_calls", "reset_while_passing"])
def test_calls_that_are_not_sampled_are_counted_exactly(scenario):
    play(SWITCHES, scenario)


@pytest.mark.parametrize("home", ["alone", "run"])
def test_threads_may_switch_dump_and_reset_at_once(home):
    play(SWITCHES, "many_callers", home=home)


@in_every_home
def test_a_child_inherits_the_switches_and_dumps_its_own_counts(home):
    play(SWITCHES, "forks", home=home)
    assert dumped("child").total() == dumped("child").total("after_the_reset") == 1000
    assert dumped("parent").total() == 10000


# ---- Dumps ----

@pytest.mark.sanitized
@pytest.mark.parametrize("home", ["alone", "run"])
def test_the_extension_chooses_the_format_and_a_file_is_replaced_whole(home):
    names = ["a.folded", "b.pb.gz", "c.speedscope.json", "d.callgrind", "e.svg", "f.html", "g.sonde", "-h i"]
    Path("a.folded").write_text("old")
    os.mkdir("temporary")
    with open("a.folded") as reader:
        play(SWITCHES, "formats", *names, home=home, env={"TMPDIR": "temporary"})
        assert reader.read() == "old"
    assert dumped("a").leaf("hold") == 10000 and Path("-h i").read_text() == Path("a.folded").read_text()
    assert folded("g.sonde", "live") == dumped("a") and "still" not in sonde("report", "g.sonde").stderr
    assert b"hold" in gzip.decompress(Path("b.pb.gz").read_bytes())
    assert "speedscope" in json.loads(Path("c.speedscope.json").read_text())["$schema"]
    assert "events:" in Path("d.callgrind").read_text() and "<svg" in Path("e.svg").read_text()
    assert "<html" in Path("f.html").read_text()
    assert set(os.listdir()) - {"home.sonde"} == {*names, "temporary"} and os.listdir("temporary") == []


@in_every_home
def test_a_dump_raises_no_sigchld_is_no_child_to_wait_for_and_keeps_no_descriptor(home):
    play(SWITCHES, "unseen", home=home)


@pytest.mark.parametrize("home", ["alone", "run"])
def test_a_dump_needs_no_descriptors_environment_or_ptrace(home):
    play(SWITCHES, "hardened", home=home)
    assert dumped("live").leaf("hardened", "hold") == 10000


@pytest.mark.parametrize("number, path", [
    (3, "/proc/self/fd/3"), (4, "/dev/fd/4"), (77, "/proc/thread-self//fd/./77"), (5, "/proc/%d/fd/5"),
    (1, "/dev/stdout"), (2, "/dev/stderr"), (1, "./link"),
])
def test_a_dump_to_a_descriptor_goes_between_the_programs_own_writes(number, path):
    os.symlink("/dev/stdout", "absolute")
    os.symlink("absolute", "link")
    play("library_descriptors.c", "to_file", number, path)
    first, stack, *listing, last = Path("out").read_text().splitlines()
    assert (first, last) == ("before", "after") and stack.endswith(";hold 1234") and "1,234 bytes" in "".join(listing)


def test_a_dump_reaches_pipes_and_sockets_and_refuses_a_descriptor_that_is_not_open_for_writing():
    play("library_descriptors.c", "to_pipes_and_sockets")


def test_a_dump_is_safe_from_a_thread_that_replaces_descriptors():
    play("library_descriptors.c", "beside_dup2")
    assert dumped("raced").leaf("hold") == 1234


def test_a_missing_command_is_told_from_a_missing_folder():
    play(SWITCHES, "no_command", env={"SONDE_COMMAND": "/no/sonde"})


def test_after_its_recorder_dies_a_program_refuses_to_dump_until_it_resets():
    with started(SONDE, "run", "-q", "--", linked(SWITCHES), "orphaned") as recorder:
        assert recorder.stdout.readline() == "ready\n"
        recorder.kill()
        recorder.wait()
        assert recorder.communicate() == ("done\n", "")
    assert dumped("after").total() == 1000


@pytest.mark.sanitized
@in_every_home
def test_leaks_are_listed_in_mid_run(home):
    play(SWITCHES, "leaks", home=home, env=EXACT)
    lost, live = Path("lost.txt").read_text(), Path("live.txt").read_text()
    assert lost.count("123 bytes") == 3 and "lose" in lost and "hold" not in lost
    assert live.count("123 bytes") == 5 and live.count("1,000 bytes") == 10
    assert "lose" in json.dumps(json.loads(Path("lost.json").read_text()))


def test_the_scan_at_exit_goes_to_stderr_only_without_a_recorder_and_with_lost_blocks():
    assert "369 B in 3 blocks" in play(SWITCHES, "leaks_at_exit", 3, env=EXACT).stderr
    assert play(SWITCHES, "leaks_at_exit", 0, env=EXACT).stderr == ""
    assert play(SWITCHES, "leaks_at_exit", 3, home="detached", env=EXACT).stderr == ""
    assert folded("home.sonde", "leaked").leaf("lose") == 369


@pytest.mark.sanitized
@pytest.mark.parametrize("home, interval", [("alone", 1), ("alone", 4096), ("run", 1)])
def test_a_snapshot_counts_ended_threads_and_its_ledger_adds_up(home, interval):
    snapshot = json.loads(play(SWITCHES, "snapshot", interval, home=home).stdout.splitlines()[0])
    assert (snapshot["version"], snapshot["heap_interval"], snapshot["is_estimate"]) == (1, interval, interval > 1)
    assert snapshot["cpu_ns"] is None
    assert snapshot["peak"] >= snapshot["live"] == pytest.approx(8 << 20, rel=0.01)
    assert sum(value or 0 for name, value in snapshot.items() if name.startswith("rss_")) == snapshot["rss"]
    assert snapshot["rss_live_heap"] == pytest.approx(8 << 20, rel=0.05)


# ---- Pools ----

def test_the_block_beneath_a_pool_is_not_counted_beside_its_notes():
    play(POOLS, "beneath", home="run", env=EXACT)
    assert dumped("live").total() == dumped("live").leaf("beneath", "pool_take") == 267
    assert rows("home.sonde", "SELECT message FROM notices WHERE severity = 'warning'") == []


@pytest.mark.parametrize("heap", ["exact", "sampled:1000"])
def test_noting_whole_blocks_from_malloc_changes_nothing(heap):
    play(POOLS, "whole_blocks", env={"SONDE_HEAP": heap})


def test_random_pools_on_three_threads_match_a_model():
    expected = int(play(POOLS, "at_random", env=EXACT).stdout.split()[0])
    assert dumped("live").total("work_at_random") == dumped("live").leaf("pool_take") == expected


def test_sampled_notes_estimate_the_pool_alone():
    play(POOLS, "sampled", env={"SONDE_HEAP": "sampled:8KiB", "SONDE_SEED": "1"})
    assert dumped("live").total() == dumped("live").leaf("pool_take") == pytest.approx(10e6, rel=0.1)


def test_a_noted_block_freed_after_a_stop_is_not_live():
    play(POOLS, "after_a_stop", env=EXACT)


def test_a_scan_finds_a_lost_note_and_follows_the_pools_own_pointers():
    play(POOLS, "leaks", env=EXACT)
    assert "33 bytes" in Path("lost.txt").read_text()


# ---- Callbacks ----

@pytest.mark.parametrize("heap", ["off", "exact", "sampled"])
@pytest.mark.parametrize("scenario", ["every_entry_point", "adding_and_removing"])
def test_callbacks_hear_each_call_once_but_not_their_own(scenario, heap):
    play(CALLBACKS, scenario, env={"SONDE_HEAP": heap})


def test_no_callback_runs_once_its_removal_has_returned():
    play(CALLBACKS, "removal_waits")


def test_callbacks_hear_of_an_address_in_order_through_reallocs_and_resets():
    play(CALLBACKS, "in_order", env={"GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"})


def test_sampling_goes_on_after_a_change_that_arrives_inside_malloc():
    play("library_switches.c", "change_inside_malloc")
    assert dumped("after").leaf("after_the_change") == pytest.approx(10_000_000, rel=0.15)


def test_a_child_forked_with_everything_off_is_noted_and_its_cpu_is_not_called_missed():
    report = sonde("report", record(linked(SWITCHES), "stop_and_work", "fork", input="\n")).stdout
    assert "samples cover" not in report and "counting of allocations was switched off" in report
    assert "CPU sampling was never on in 1 process" in report and "allocations was never on in 1 process" in report


def test_switching_off_during_an_attach_is_noted_and_its_cpu_is_not_called_missed():
    with started(linked(SWITCHES), "stop_and_work") as program:
        program.stdout.readline()
        with attached(program.pid) as attach:
            program.communicate("\n")
            attach.wait()  # It ends with the program, and an interrupt could catch it on its way out.
    report = sonde("report", attach.path).stdout
    assert "samples cover" not in report
    assert "CPU sampling was switched off" in report and "counting of allocations was switched off" in report


def test_an_unseen_allocator_is_named_however_late_the_heap_is_switched_on():
    script = f"import ctypes, time; sonde = ctypes.CDLL('{LIBRARY}'); time.sleep(0.3); sonde.sonde_heap_start(1)"
    run(PYTHON, "-c", script, env={"SONDE_OUTPUT": "late.sonde", "SONDE_CPU": "off", "SONDE_OPTIONS": "-i 50ms"})
    assert rows("late.sonde", "SELECT count(*) FROM notice WHERE kind = 'loaded-after-allocator'") == ["1"]
