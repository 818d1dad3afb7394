"""A leak scan harms no program, finds the right answer in awkward ones, and says where it is blind."""

import pytest

from harness import build, build_library, new_recording_path, record, sonde, sonde_json
from library_programs import linked
from runtime_checks import rows

UNSUPPORTED = 77
HAZARDS = "leak_hazards.c"


def scan(program, *arguments, status=23, env=None, options=()):
    path = new_recording_path()
    done = sonde("run", "-q", "--leaks", "--retainers", *options, "-o", path, "--", program, *arguments, status=None,
                 env=env)
    if done.returncode == UNSUPPORTED:
        pytest.skip("the system lacks this feature, or needs root for it")
    assert done.returncode == status, done.stderr
    return path, done.stdout


def lost(recording):
    return rows(recording, "SELECT kind, sum(bytes), sum(blocks) FROM leaks WHERE kind LIKE '%direct' GROUP BY kind")


def notice_kinds(recording):
    return {kind for kind, in rows(recording, "SELECT kind FROM notices")}


ONE_LOST = [("direct", 1000, 1)]


@pytest.mark.parametrize("proc", ["all", "setuid", "chroot"])
@pytest.mark.parametrize("case", ["plain", "guard_pages", "truncated_file", "protection_key", "userfault",
                                  "worker_with_threads", "overwritten_header"])
def test_the_scan_reads_all_that_can_be_read_and_nothing_else(case, proc):
    recording, output = scan(build(HAZARDS, "-ldl"), case, proc)
    assert output == "done\n" and lost(recording) == ONE_LOST
    assert not notice_kinds(recording) & {"failed-scan", "incomplete-scan"}


def test_memory_may_come_and_go_under_a_thread_that_cannot_be_parked():
    recording, _ = scan(build(HAZARDS, "-ldl"), "flickering_mapping", "all")
    assert lost(recording) == ONE_LOST and "incomplete-scan" in notice_kinds(recording)


@pytest.mark.parametrize("case", ["filled_before_note", "moved_by_realloc", "usable_size"])
def test_a_pool_keeps_its_contents(case):
    assert scan(linked("leak_pools.c"), case, status=0)[1] == "done\n"


@pytest.mark.parametrize("case", ["static_arena", "nested"])
def test_a_lost_block_of_a_pool_keeps_nothing_alive(case):
    recording, _ = scan(linked("leak_pools.c"), case)
    assert lost(recording) == [("direct", 64, 1), ("indirect", 100, 1)]


@pytest.mark.parametrize("arguments", [[], ["without /proc"]])
def test_no_waiting_call_is_interrupted(arguments):
    _, output = scan(build("leak_waiters.c"), *arguments, status=0)
    assert output == "0\n"


def test_a_program_is_scanned_before_it_calls_exec_and_the_arguments_are_not_lost():
    recording, _ = scan(build(HAZARDS, "-ldl"), "then_exec", "all")
    assert lost(recording) == ONE_LOST and sonde_json("leaks", recording)["complete"]


def test_the_scan_before_an_exec_that_fails_does_not_count():
    recording, _ = scan(build(HAZARDS, "-ldl"), "failed_exec", status=137)
    assert not sonde_json("leaks", recording)["scanned"]


def test_programs_that_only_start_others_lose_nothing():
    recording = record("env", "A=1", "nice", "sh", "-c", "echo a | cat; exec /bin/true", options=["--leaks"])
    assert rows(recording, "SELECT message FROM notices WHERE severity = 'warning'") == []


def test_a_library_opened_with_deepbind_is_seen():
    recording, _ = scan(build(HAZARDS, "-ldl"), "deep_bound", "all", build_library("plugin.c"))
    assert lost(recording) == ONE_LOST and notice_kinds(recording) == set()


def test_a_block_that_only_an_unseen_heap_points_to_is_not_lost():
    path = new_recording_path()
    sonde("run", "--leaks", "--leak-exit-code", "0", "-o", path, build(HAZARDS, "-ldl"), "other_namespace", "all")
    assert lost(path) in (ONE_LOST, []) and {"unseen-library", "cautious-scan"} <= notice_kinds(path)


@pytest.mark.sanitized
def test_a_block_that_may_have_been_freed_unseen_is_not_called_lost():
    recording, _ = scan(build(HAZARDS, "-ldl"), "unseen_frees", status=0)
    assert lost(recording) == [] and "blind-scan" in notice_kinds(recording)
    assert rows(recording, "SELECT bytes FROM leaks WHERE kind = 'live'") == [(100,)]
    assert not sonde_json("leaks", recording)["complete"]


@pytest.mark.parametrize("function, library", [
    ("__libc_free", None), ("sdallocx", "libjemalloc.so.2"), ("tc_free", "libtcmalloc_minimal.so.4"),
])
def test_a_block_that_the_allocators_own_function_may_have_freed_is_not_called_lost(function, library):
    recording, _ = scan(build("leak_own_free.c", f"-DFREE={function}"), status=0, env={"LD_PRELOAD": library},
                        options=["--no-patch"])
    assert lost(recording) == [] and "blind-scan" in notice_kinds(recording)


def test_a_weak_reference_to_an_allocator_that_is_not_loaded_hides_no_leak():
    recording, _ = scan(build("leak_own_free.c", "-DFREE=sdallocx"))
    assert lost(recording) == [("direct", 100000, 100)]


def test_a_free_that_was_looked_up_in_libcs_handle_is_seen():
    recording, _ = scan(build(HAZARDS, "-ldl"), "freed_through_handle", "all")
    assert lost(recording) == ONE_LOST and notice_kinds(recording) == set()


def test_glibs_slices_are_scanned_one_by_one():
    recording, _ = scan(build("leak_glib.c", "-ldl"), env={"G_SLICE": None})
    assert lost(recording) == [("direct", 24000, 1000)]


def test_the_scan_says_when_glibs_slices_hide_leaks():
    path = new_recording_path()
    done = sonde("run", "--leaks", "-o", path, build("leak_glib.c", "-ldl"), env={"G_SLICE": ""}, status=None)
    if done.returncode == UNSUPPORTED:
        pytest.skip("GLib is not installed")
    assert ("blind-scan" in notice_kinds(path)) == (int(done.stdout) < 76)
