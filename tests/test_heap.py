"""The exact heap: every allocation is counted once, at its caller."""

import re
from collections import Counter
from pathlib import Path

import pytest

from allocators import MALLOCS, family_of, with_malloc
from harness import (PYTHON, Folded, build, build_library, folded, new_recording_path,
                     record, record_unharmed, run, sonde)
from runtime_checks import notices, rows

SIZES = {
    "by_malloc": 101, "by_calloc": 102, "by_realloc": 103, "by_reallocarray": 104, "by_posix_memalign": 105,
    "by_aligned_alloc": 512, "by_memalign": 107, "by_valloc": 108, "by_new": 110, "by_new_array": 111,
    "by_new_sized": 112, "by_new_array_sized": 113, "by_new_nothrow": 114, "by_new_array_nothrow": 115,
    "by_new_aligned": 116, "by_new_array_aligned": 117, "by_new_aligned_nothrow": 118, "by_new_zero": 0,
}


def counts(*arguments, **options):
    return record_unharmed(build("heap_counts.c"), *arguments, **options)


@pytest.mark.parametrize("allocator", MALLOCS)
def test_each_entry_point_is_counted_once_at_its_caller(allocator):
    program, environment = with_malloc(allocator, "heap_entry_points.cc")
    recording = record_unharmed(program, "each", env=environment)
    allocs, allocated, live = (folded(recording, metric) for metric in ("allocs", "allocated", "live-blocks"))
    sizes = dict(SIZES)
    if "built in" in allocator and " U _ZnwmSt11align_val_t" in run("nm", program).stdout:
        # jemalloc 5.2 has no aligned operators. Those of libstdc++ ask it for a multiple of the alignment.
        sizes.update({name: 256 for name in SIZES if "new" in name and "aligned" in name})
    assert {name: allocated.leaf(name) for name in SIZES} == {name: 10 * size for name, size in sizes.items()}
    assert {(allocs.leaf(name), allocs.total(name), live.total(name)) for name in SIZES} == {(10, 10, 0)}
    assert rows(recording, "SELECT allocator FROM process") == [(family_of(allocator),)]


def test_pvalloc_is_counted_by_its_requested_size():
    assert folded(record(build("heap_entry_points.cc"), "by_pvalloc"), "allocated").leaf("by_pvalloc") == 109


@pytest.mark.parametrize("options, allocator, count", [([], "jemalloc", 10), (["--no-patch"], "built-in", 0)])
def test_an_allocator_preloaded_before_the_runtime_is_patched_or_reported(options, allocator, count):
    script = f'LD_PRELOAD="libjemalloc.so.2:$LD_PRELOAD" exec {build("heap_entry_points.cc")} each'
    recording = record("sh", "-c", script, options=options)
    assert rows(recording, "SELECT allocator FROM process ORDER BY id") == [("glibc",), (allocator,)]
    assert folded(recording, "allocs").leaf("by_new") == count


@pytest.mark.parametrize("allocator", [name for name in MALLOCS if name != "mimalloc"])
def test_a_failing_new_runs_its_handler_and_throws(allocator):
    program, environment = with_malloc(allocator, "heap_entry_points.cc")
    environment["TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD"] = 2**62
    recording = record_unharmed(program, "out_of_memory", env=environment)
    allocated = folded(recording, "allocated")
    assert (allocated.leaf("in_handler"), allocated.leaf("afterwards")) == (66, 44)


def test_a_programs_own_operator_new_is_still_reached():
    recording = record_unharmed(build("heap_entry_points.cc", "-DREPLACES_NEW"), "each")
    assert folded(recording, "allocated").total("by_new_array") == 10 * (111 + 16)
    assert folded(recording, "live").total("each") == 0


def test_an_unknown_allocator_in_the_executable_is_counted():
    recording = record_unharmed(build("heap_own_allocator.c", "-fno-builtin"))
    assert rows(recording, "SELECT allocator FROM process") == [("other",)]
    assert folded(recording, "allocated").leaf("main") == 100 and folded(recording, "allocated").total("strdup") == 5


def test_an_allocator_in_the_executable_that_is_not_patched_is_explained():
    recording = record_unharmed(build("heap_own_allocator.c", "-fno-builtin"), options=["--no-patch"])
    assert rows(recording, "SELECT allocator FROM process") == [("built-in",)]
    assert any("allocator" in kind for kind in notices(recording))
    assert folded(recording, "cpu").total("main") > 0


def test_an_allocator_whose_functions_call_each_other_is_counted_once():
    allocator = build_library("heap_own_allocator.c", "-DLIBRARY", "-fno-builtin")
    script = f'LD_PRELOAD="$LD_PRELOAD:{allocator}" exec {build("heap_lifetime.c", library(), "-DPREINIT")}'
    allocs = folded(record("sh", "-c", script), "allocs")
    assert allocs.leaf("preinit", "allocate_and_fail_dlsym") == 2


def library():
    return build_library("heap_lifetime.c", "-DLIBRARY")


@pytest.mark.parametrize("flags", [[], ["-DPREINIT"]])
def test_counting_runs_from_before_constructors_to_after_destructors(flags):
    recording = record_unharmed(build("heap_lifetime.c", library(), *flags))
    allocated, live = folded(recording, "allocated"), folded(recording, "live")
    assert allocated.leaf("preinit", "allocate_and_fail_dlsym") == (1008 if flags else 0)
    assert allocated.leaf("library_constructor", "allocate_and_fail_dlsym") == 2008
    assert (live.leaf("allocate_and_fail_dlsym"), live.leaf("library_destructor")) == (0, 77)
    assert allocated.whole_share() == 1


def test_every_metric_of_a_known_program():
    recording = counts("metrics")
    sites = ("early", "spike", "brief", "late")
    expected = {
        "allocs": (1, 101, 5000, 30), "allocated": (1000, 5000001, 50000, 3000), "frees": (1, 101, 5000, 0),
        "freed": (1000, 5000001, 50000, 0), "live": (0, 0, 0, 3000), "live-blocks": (0, 0, 0, 30),
        "growth": (0, 0, 0, 3000), "peak": (1000, 5000001, 0, 0), "temporary": (0, 1, 5000, 0),
    }
    profiles = {metric: folded(recording, metric) for metric in expected}
    assert {metric: tuple(profile.total(site) for site in sites) for metric, profile in profiles.items()} == expected


def test_failed_and_empty_reallocations():
    recording = counts("realloc_edges")
    figures = [folded(recording, metric).total("realloc_edges") for metric in ("allocs", "allocated", "frees", "live")]
    assert figures == [4, 10 + 200 + 3000 + 40000, 2, 10 + 40000]


def test_reallocations_that_race_for_addresses_stay_exact():
    recording = new_recording_path()
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"}
    held = sonde("run", "-q", "-o", recording, "--", build("heap_counts.c"), "realloc_race", env=tunables).stderr
    assert folded(recording, "allocs").total("racer") == 8 * 40000
    assert folded(recording, "live-blocks").total("racer") == int(held)
    assert notices(recording) == {}


def test_frees_by_another_thread_are_charged_to_the_one_that_allocated():
    recording = counts("handover", options=["-i", "10ms"])
    assert folded(recording, "frees", "--thread", "producer").total("produce") == 50 * 999
    assert folded(recording, "live").total("produce") == 50 * 64
    assert abs(folded(recording, "peak").total("produce") - (49 + 1000) * 64) <= 2 * 65536


@pytest.mark.parametrize("before, unseen, options", [(100_000, 3, []), (500_000, 3, ["--leaks"]), (500_000, 5000, [])])
def test_unseen_frees_are_noticed_late_in_a_threads_life(before, unseen, options):
    recording = record(build("heap_counts.c"), "late_unseen_frees", before, unseen, options=options)
    assert notices(recording)["missed-frees"] >= unseen * 0.6
    assert folded(recording, "allocs").total("early") == before and folded(recording, "live").total("early") == 0


def test_a_thread_that_frees_little_leaves_the_peak_exact():
    recording = counts("freed_elsewhere", 4)
    peak = folded(recording, "peak")
    assert (peak.total("produce"), peak.total("bulk")) == (40000, 0)
    assert rows(recording, "SELECT peak_error FROM process") == [(0,)]


def test_a_thread_that_frees_much_adds_to_the_peaks_error():
    [(peak, error)] = rows(counts("freed_elsewhere", 1000), "SELECT peak, peak_error FROM process")
    assert error > 0 and peak + error >= 40000


def test_large_blocks_of_racing_threads_stay_within_the_peaks_error():
    recording = new_recording_path()
    result = sonde("run", "-q", "-o", recording, build("heap_counts.c"), "racing_peaks", 4_000_000)
    [(peak, error)] = rows(recording, "SELECT peak, peak_error FROM process")
    assert int(result.stderr) * 4_000_000 <= peak + error and peak < 8_010_000


def test_threads_that_allocate_little_do_not_swell_the_peaks_error():
    recording = counts("quiet_threads")
    assert folded(recording, "peak").total("bulk") == 50 * 1000
    assert rows(recording, "SELECT peak_error < 3 * 65536 FROM process") == [(1,)]


@pytest.mark.parametrize("threads, churn, size", [(500, 150, 40000), (500, 600, 4000), (100, 600, 30000)])
def test_the_peak_of_many_threads_is_within_a_mebibyte_and_its_bound_is_true(threads, churn, size):
    [(peak, error)] = rows(counts("crowd", threads, churn, size), "SELECT peak, peak_error FROM process")
    assert peak + error >= threads * size and error <= 2**20


def test_a_jump_out_of_the_allocator_is_reported_and_counting_goes_on():
    recording = counts("leave_allocator", "jump")
    assert folded(recording, "allocated").total("bulk") == 100
    assert notices(recording) == {"lost-heap-events": 1}


def test_an_exit_from_inside_the_allocator_is_reported():
    assert "lost-heap-events" in notices(counts("leave_allocator", "exit"))


def test_an_idle_thread_has_the_name_that_it_gave_itself():
    assert folded(counts("named_by_prctl"), "allocs", "--thread", "keeper").total("bulk") == 1


def test_the_peak_survives_the_recycling_of_short_threads():
    for _ in range(2):
        recording = record(build("heap_counts.c"), "trading_threads", options=["-i", "5ms"])
        live = folded(recording, "live").total()
        [(peak, error)] = rows(recording, "SELECT peak, peak_error FROM process")
        assert error < 2**21 and live - error <= peak < 3 * live


def test_a_million_live_blocks_stay_exact():
    recording = record(build("heap_counts.c"), "many_blocks", 1_000_000)
    assert folded(recording, "peak").total("bulk") == 750_000 * 24 + 250_000 * 400
    assert folded(recording, "live").total("bulk") == 1000 * 400
    assert notices(recording) == {}


def test_blocks_stay_known_while_their_tables_are_rebuilt_under_two_threads():
    recording = record(build("heap_counts.c"), "busy_sparse_heap")
    live = folded(recording, "live")
    assert (live.total("bulk"), live.total("late")) == (18_000 * 5000, 2000 * 5000)
    assert folded(recording, "allocs").total("late") == 400_000
    assert notices(recording) == {}


def test_each_of_many_stacks_is_kept_apart():
    allocs = folded(record(build("heap_counts.c"), "many_stacks", 14), "allocs", "--focus", "^bulk$")
    assert len(allocs) == 2**14 and set(allocs.values()) == {1}


def test_short_threads_with_key_destructors_leave_nothing_behind():
    recording = counts("key_destructors", 2000)
    assert folded(recording, "allocs").total("brief") == 2000 * 8
    assert folded(recording, "live").total("brief") == 0
    assert rows(recording, "SELECT count(*) FROM thread") == [(2001,)]


def test_a_plugin_opened_with_deepbind_is_counted():
    recording = counts("deepbind", build_library("plugin.c"))
    allocs = folded(recording, "allocs")
    assert allocs.total("plugin_swap") == 10 and folded(recording, "live").total("early") == 0
    assert notices(recording) == {}


@pytest.mark.parametrize("seed, compiler, flags", [
    (1, "gcc", []), (2, "gcc", ["-fno-omit-frame-pointer"]), (3, "clang", []), (4, "gcc", ["-O0"]),
    (5, "gcc", ["-DORACLE", "-rdynamic", "-lunwind"]), (6, "gcc", ["-DMOST_DEPTH=400"]),
    (7, "gcc", ["-DMOST_DEPTH=400", "-fno-omit-frame-pointer"]),
    (8, "gcc", ["-O0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]),
    (9, "gcc", ["-DALIGNED_ONE_IN=3"]), (10, "gcc", ["-DALIGNED_ONE_IN=1", "-DMOST_DEPTH=500"]),
    (11, "gcc", ["-DON_FIBERS"]), (12, "gcc", ["-DON_FIBERS", "-fno-omit-frame-pointer", "-DMOST_DEPTH=400"]),
])
def test_stacks_equal_the_programs_own_account_and_libunwinds(seed, compiler, flags):
    recording = new_recording_path()
    program = build("heap_paths.c", *flags, compiler=compiler)
    expected = Folded.parse(sonde("run", "-q", "-o", recording, "--", program, seed).stdout)
    allocs = folded(recording, "allocs")
    assert {stack[stack.index("take_paths"):]: n for stack, n in allocs.items() if stack[-1] == "leaf"} == expected
    assert len(expected) > 200 and allocs.whole_share() == 1


@pytest.mark.parametrize("flags", [[], ["-fno-omit-frame-pointer"]])
def test_stacks_around_the_greatest_depth_keep_their_innermost_frames(flags):
    recording = new_recording_path()
    program = build("heap_paths.c", "-DMOST_DEPTH=560", "-DLEAST_DEPTH=490", "-DROUNDS=20000", *flags)
    taken = Folded.parse(sonde("run", "-q", "-o", recording, "--", program, 1).stdout)
    allocs = {stack: n for stack, n in folded(recording, "allocs").items() if stack[-1] == "leaf"}
    start_up = next(stack[:stack.index("take_paths")] for stack in allocs if stack[0] == "_start")
    expected = Counter()
    for stack, n in taken.items():
        stack = start_up + stack
        expected[stack if len(stack) <= 512 else ("[truncated]", *stack[-512:])] += n
    assert allocs == expected
    roots = Counter(stack[0] for stack in allocs)
    assert roots["[truncated]"] > 50 and roots["_start"] > 50


def test_frame_pointer_walks_agree_on_code_that_keeps_them():
    # Before version 12, gcc forgets this flag in a function that has the attribute `optimize`, as NOINLINE gives it.
    program = build("heap_counts.c", "-fno-omit-frame-pointer", compiler="clang")
    walks = [folded(record(program, "many_stacks", 6, options=["--unwind", how]), "allocs") for how in ("auto", "fp")]
    assert walks[0] == walks[1] and len(walks[0]) > 64


@pytest.mark.parametrize("command", [
    [PYTHON, "-S", "-c", "import json; json.loads(json.dumps([str(i) for i in range(5000)]))"],
    ["lua5.4", "-e", "for i = 1, 20000 do local t = {i, tostring(i)} end"],
    ["sqlite3", ":memory:", "select count(upper(value)) from generate_series(1, 20000)"],
], ids=lambda command: Path(command[0]).name)
def test_counts_agree_with_valgrinds(command):
    environment = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": 0}
    summary = run("valgrind", "--undef-value-errors=no", "--leak-check=no", *command, env=environment).stderr
    expected = int(re.search(r"([\d,]+) allocs", summary)[1].replace(",", ""))
    allocs = folded(record(*command, env=environment), "allocs")
    assert allocs.total() == pytest.approx(expected, rel=0.002)
    assert allocs.whole_share() >= 0.999
