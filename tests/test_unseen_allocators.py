"""Evidence from outside the hooks shows when Sonde's count is not the whole heap, and stays quiet when it is."""

from pathlib import Path

import pytest
from harness import PROGRAMS, PYTHON, allocator_library, build, record, run, sonde, sonde_json
from recording_tables import notices, rows

pytestmark = pytest.mark.sanitized

JEMALLOC = ["-Wl,--no-as-needed", "-ljemalloc"]
FEW_BYTES = [10, 100]
UNPATCHED = ["--leaks", "--no-patch"]


def assert_no_verdict(recording, *words):
    """The recording has one warning, which holds these words, and no budget or finding rests on its heap."""
    [(kind, message)] = rows(recording, "SELECT kind, message FROM notice WHERE severity = 'warning'")
    assert kind == "unseen-allocator" and all(word in message for word in words), message
    checked = sonde("check", recording, "peak <= 1MiB", "leaked <= 0", status=None)
    assert checked.returncode and "PASS" not in checked.stdout
    assert "fragmentation" not in [finding["kind"] for finding in sonde_json("report", recording)["findings"]]


@pytest.mark.parametrize("allocator, function", [
    ("jemalloc", "mallocx"), ("mimalloc", "mi_malloc"), ("tcmalloc", "tc_malloc"),
])
def test_calls_to_a_shared_allocator_by_its_own_names_are_noticed_however_few(allocator, function):
    program = build("unseen_heap.c", "-s", f"-D{allocator.upper()}", f"-l:{allocator_library(allocator)}")
    assert_no_verdict(record(program, *FEW_BYTES, options=UNPATCHED), f"calls {allocator}", function)


def test_the_statistics_of_the_allocator_show_blocks_that_no_import_does():
    program = build("unseen_heap.c", "-s", "-DLOOKED_UP", *JEMALLOC, "-ldl")
    assert_no_verdict(record(program, options=UNPATCHED), "has blocks that Sonde does not see: jemalloc")


@pytest.mark.parametrize("source", ["ARENA", "RAW_ARENA", "SBRK"])
def test_resident_memory_shows_an_arena(source):
    recording = record(build("unseen_heap.c", "-s", f"-D{source}"), options=["--leaks"])
    assert_no_verdict(recording, "outside the heap", "mapped by unseen_heap" if source == "ARENA" else "")


def test_a_short_lived_child_with_an_arena_is_noticed():
    recording = record("sh", "-c", f"{build('unseen_heap.c', '-s', '-DARENA')}; true")
    assert "outside the heap" in notices(recording)["unseen-allocator"]


@pytest.mark.parametrize("heap", ["exact", "sampled"])
def test_a_static_jemalloc_under_other_names_is_named_however_little_it_holds(heap):
    """This is how Rust's jemallocator links it."""
    archive = run("gcc", "-print-file-name=libjemalloc_pic.a").stdout.strip()
    names = "malloc calloc realloc free posix_memalign aligned_alloc memalign valloc pvalloc malloc_usable_size".split()
    run("objcopy", "--strip-debug", *(f"--redefine-sym={name}=je_{name}" for name in names), archive, "prefixed.a")
    run("gcc", "-s", "-DJEMALLOC", PROGRAMS / "unseen_heap.c", "prefixed.a", "-pthread", "-lm", "-ldl", "-o", "program")
    recording = record("./program", *FEW_BYTES, options=["--heap", heap])
    assert_no_verdict(recording, "jemalloc, which is built into program")


def test_a_mimalloc_that_is_not_the_malloc_of_the_process_is_named():
    program = build("unseen_heap.c", "-s", f'-DPRIVATE_MIMALLOC="{allocator_library("mimalloc")}"', "-ldl")
    assert_no_verdict(record(program, *FEW_BYTES, options=["--no-patch"]), "allocates with mimalloc")


def test_a_global_allocator_in_rust_is_noticed():
    recording = record(build("unseen_global_allocator.rs", "-Clink-arg=-s"), options=["--leaks"])
    assert_no_verdict(recording, "an allocator of its own")
    assert "#[global_allocator]" in rows(recording, "SELECT remedy FROM notice WHERE kind = 'unseen-allocator'")[0][0]


def test_the_heap_of_go_is_named():
    run("go", "build", "-ldflags=-s", "-o", "program", PROGRAMS / "unseen_go_heap.go", env={"CGO_ENABLED": 1})
    assert_no_verdict(record("./program", options=["--cpu", "off"]), "Go's garbage collector")


def test_blocks_that_jemalloc_frees_by_another_name_do_not_fail_a_budget():
    program = build("unseen_heap.c", "-DSIZED_FREE", *JEMALLOC)
    recording = record(program, 1000, 1000, options=UNPATCHED)
    assert "sdallocx" in notices(recording)["missed-frees"]
    assert "FAIL" not in sonde("check", recording, "leaked <= 0", "live <= 500kB", status=None).stdout


def test_the_objects_of_python_are_a_note_and_its_remedy_works():
    command = [PYTHON, "-S", "-c", "kept = [str(i) for i in range(400000)]"]
    [(kind, severity, remedy)] = rows(record(*command), "SELECT kind, severity, remedy FROM notice")
    assert (kind, severity) == ("unseen-allocator", "note") and "PYTHONMALLOC=malloc" in remedy
    assert not notices(record(*command, env={"PYTHONMALLOC": "malloc"}))


def test_a_budget_passes_only_if_it_has_room_for_all_of_pythons_objects():
    grow = "import os; kept = [str(i) for i in range(400000)]"
    recording = record(PYTHON, "-S", "-c", grow)
    sonde("check", recording, "peak <= 200MiB", "live <= 200MiB")
    for rule in ("peak <= 20MiB", "allocs <= 1G"):
        assert "partial" in sonde("check", recording, rule, status=1).stderr
    killed = record(PYTHON, "-S", "-c", f"{grow}; import time; time.sleep(0.3); os.kill(os.getpid(), 9)", status=None)
    sonde("check", killed, "peak <= 200MiB", status=1)


@pytest.mark.parametrize("heap", ["exact", "sampled"])
def test_ordinary_programs_get_no_notice(heap):
    Path("Makefile").write_text(f"all:\n\t$(CC) -c {PROGRAMS / 'memory_grows.c'}\n")
    recording = record("sh", "-ec", f"""
        {PYTHON} -c 'import json, sqlite3; sqlite3.connect(":memory:").execute("SELECT randomblob(9000000)")'
        git init -q; git add Makefile; git status
        make
        seq 100000 | sort | uniq | wc
        {build('unseen_heap.c', '-DSTATIC_ARENA')}""", options=["--heap", heap])
    assert not notices(recording)


def test_a_heap_that_only_grows_has_no_fragmentation_and_no_more_rss_than_the_kernel_saw():
    highest = int(sonde("run", "-q", "-i", "20ms", "-o", "out.sonde", build("memory_grows.c")).stdout)
    ledger = sonde_json("memory", "out.sonde")
    assert 0.98 * highest <= max(point["rss"] for point in ledger["timeline"]) <= 1.02 * highest
    assert "fragmentation" not in [finding["kind"] for finding in sonde_json("report", "out.sonde")["findings"]]
    assert "unseen-allocator" not in notices("out.sonde")
