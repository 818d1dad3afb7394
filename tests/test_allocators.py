"""Allocators that are called by their own names, or are built into the program, and whose entries are patched."""

import platform
import re
import shutil
from pathlib import Path

import pytest

from allocators import MALLOCS, by_own_names, link_flags, prefixed_jemalloc, with_malloc
from attaching import server
from harness import (ALLOCATORS, LIBRARY, SONDE, WATCHDOG_SECONDS, allocator_library, build, build_library, folded,
                     record, record_unharmed, run, sonde, sonde_json, started, wait_until)
from library_programs import LINK
from runtime_checks import notices, rows

PREFIXED = "jemalloc as _rjem_"
NAMED = [*MALLOCS[1:], PREFIXED, "jemalloc as own_"]
LOST = {"bytes": 1980 * 100 + 20 * 100000, "blocks": 2000}
# Debian's jemalloc has more thread-local variables than a library that is opened later may normally have.
MORE_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=65536"}
DOUBTS = {"built-in-allocator", "unseen-allocator", "unpatched-allocator", "missed-frees", "unmatched-frees",
          "lost-heap-events"}


def doubts(recording):
    return DOUBTS & set(notices(recording))


def messages(recording):
    return "\n".join(message for message, in rows(recording, "SELECT message FROM notice"))


def scanned(*command, env=None):
    recording = record(*command, options=["--leaks"], status=23, env=env)
    leaks = sonde_json("leaks", recording)
    assert leaks["complete"] and not doubts(recording)
    return {key: leaks["lost"][key] for key in LOST}


# ---- Counts ----

@pytest.mark.parametrize("allocator", NAMED)
def test_each_of_an_allocators_own_functions_is_counted_once_at_its_caller(allocator):
    program = by_own_names(allocator)
    expected = {name: int(size) for name, size in map(str.split, run(program, "each").stdout.splitlines()[:-1])}
    recording = record_unharmed(program, "each")
    allocated = folded(recording, "allocated")
    assert {name: (allocated.leaf(name), allocated.total(name)) for name in expected} == {
        name: (size, size) for name, size in expected.items()}
    assert folded(recording, "live").leaf("each") == 0 == sum(map(folded(recording, "live").total, expected))
    assert not doubts(recording)


@pytest.mark.parametrize("allocator", ["mimalloc", "tcmalloc built in", PREFIXED])
def test_threads_are_counted_exactly_and_sampled_fairly(allocator):
    program = by_own_names(allocator)
    assert folded(record(program, "threads"), "allocs").leaf("churn") == 300000
    recording = record(program, "threads", options=["--heap", "sampled:8KiB"])
    assert folded(recording, "allocs").leaf("churn") == pytest.approx(300000, rel=0.15)
    assert folded(recording, "live").leaf("churn") == 0


@pytest.mark.parametrize("heap", ["exact", "sampled:1KiB"])
def test_destroying_a_heap_frees_its_blocks_and_deleting_one_does_not(heap):
    recording = record_unharmed(by_own_names("mimalloc"), "heaps", options=["--heap", heap])
    error = 0 if heap == "exact" else 4096
    assert folded(recording, "live").total("heaps") == pytest.approx(150 + (1 << 20), abs=error)
    assert not doubts(recording)


@pytest.mark.parametrize("allocator", ["tcmalloc", PREFIXED])
def test_forks_and_executed_children_are_counted(allocator):
    program = by_own_names(allocator)
    recording = record_unharmed("sh", "-c", f"{program} forks && {program} forks")
    assert folded(recording, "allocated").leaf("in_child") == 2 * 77
    assert not doubts(recording)


@pytest.mark.parametrize("allocator", MALLOCS[-2:])
def test_callbacks_hear_of_a_built_in_allocator(allocator):
    program, _ = with_malloc(allocator, "library_callbacks.c", *LINK)
    assert sonde("run", "-q", "-o", "a.sonde", program, "every_entry_point").stdout == "done\n"


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_program_that_probes_for_an_allocator_finds_what_it_finds_bare(allocator):
    record_unharmed(build("allocator_host.c"), "probes", env={"LD_PRELOAD": allocator_library(allocator)})


# ---- Leaks ----

@pytest.mark.parametrize("allocator", NAMED)
def test_the_scan_takes_the_programs_memory_as_roots_and_not_the_allocators(allocator):
    assert scanned(by_own_names(allocator), "lose") == LOST


@pytest.mark.parametrize("flags", [["-no-pie"], ["-Wl,--gc-sections"], ["-fuse-ld=lld"]])
def test_other_ways_to_link(flags):
    assert scanned(by_own_names(PREFIXED, *flags), "lose") == LOST


def test_an_arc_cycle_in_rust_is_found_with_its_exact_count():
    library = prefixed_jemalloc("_rjem_")
    program = build("allocator_cycle.rs", "-L", library.parent, f"-lstatic={library.stem[3:]}", "-lm")
    assert scanned(program)["blocks"] == 1000
    assert folded(record(program), "allocs").total("allocator_cycle::make_pair") == 2000


@pytest.mark.parametrize("allocator, is_stripped", [("jemalloc", False), (PREFIXED, False), (PREFIXED, True)])
def test_blocks_that_are_reported_over_an_allocator_are_counted_once_and_scanned(allocator, is_stripped):
    program = by_own_names(allocator, "-DNOTES", *LINK, *["-s"] * is_stripped)
    lost = sonde_json("leaks", record(program, "lose", options=["--leaks"], status=23))["lost"]
    assert {key: lost[key] for key in LOST} == LOST


# ---- The ledger ----

def test_trim_reaches_a_built_in_allocator():
    program, _ = with_malloc("jemalloc built in", "attach_server.c")
    variables = {"SONDE_CONTROL": "thread", "MALLOC_CONF": "dirty_decay_ms:-1"}
    with server(SONDE, "run", "-q", "-o", "a.sonde", runtime=LIBRARY, program=program, **variables) as target:
        target.do("litter")
        assert sonde_json("ctl", target.pid, "trim", "--timeout", WATCHDOG_SECONDS)["released"] > 16 << 20


def test_the_live_heap_of_redis_agrees_with_its_own_figure():
    """Redis counts its blocks by their size classes. It leaves out those of Lua and of the libraries."""
    def size_class(size):
        step = 8 if size <= 8 else max(16, 1 << (size - 1).bit_length() - 3)
        return -(-size // step) * step

    def ask(*words):
        return run("redis-cli", "-s", "redis.sock", *words, status=None).stdout

    with started(SONDE, "run", "-q", "-o", "a.sonde", "--leaks", "--", "redis-server", "--port", 0, "--save", "",
                 "--unixsocket", "redis.sock") as process:
        wait_until(lambda: ask("ping") == "PONG\n")
        run("redis-benchmark", "-s", "redis.sock", "-n", 5000, "-r", 100000, "-P", 16, "-d", 700, "-t", "set,hset,zadd")
        used = int(re.search(r"used_memory:(\d+)", ask("info", "memory"))[1])
        ask("shutdown", "nosave")
        process.wait()
    groups = sonde_json("leaks", "a.sonde", "--all", "--blocks", "-n", 0)["leaks"]
    sizes = [block["size"] for group in groups for block in group["block_list"]]
    assert sum(sizes) == folded("a.sonde", "live").total()
    assert sum(map(size_class, sizes)) == pytest.approx(used, rel=0.03) and not doubts("a.sonde")


def test_two_allocators_are_told_apart_even_at_one_call():
    recording = record(by_own_names(PREFIXED), "two_allocators", options=["--leaks"])
    last = sonde_json("memory", recording)["last"]
    source = last["sources"]["allocator"]
    assert source["name"] == "jemalloc and glibc"
    assert source["fields"]["sonde.live.jemalloc"] == 30_000_000 <= source["fields"]["stats.allocated"]
    assert 10_000_000 <= source["fields"]["sonde.live.glibc"] <= source["fields"]["uordblks"] < 10_100_000
    assert last["explained_percent"] >= 99 and last["rows"]["live_heap"] == pytest.approx(40_000_000, rel=0.01)
    assert "28.6 MiB in jemalloc" in sonde("memory", recording).stdout
    assert rows(recording, "SELECT allocator FROM process") == [("jemalloc",)] and not doubts(recording)


# ---- Finding the allocator ----

def stripped(program, *options):
    shutil.copy(program, "program")
    run("objcopy", "--only-keep-debug", "program", "program.debug")
    run("objcopy", "--strip-all", *options, "program")
    return Path("program").resolve()


@pytest.mark.sanitized
def test_the_names_may_come_from_a_separate_debug_file():
    assert scanned(stripped(by_own_names(PREFIXED), "--add-gnu-debuglink=program.debug"), "lose") == LOST


@pytest.mark.sanitized
def test_the_dynamic_symbols_are_enough():
    program = stripped(by_own_names("jemalloc built in", "-rdynamic"))
    Path("program.debug").unlink()
    assert scanned(program, "lose") == LOST


@pytest.mark.parametrize("allocator", MALLOCS[-2:])
def test_a_stripped_executable_still_has_the_names_that_it_shares_with_libc(allocator):
    program = stripped(with_malloc(allocator, "leak_containers.cc")[0])
    recording = record(program, "map", options=["--leaks"], status=23)
    assert sonde_json("leaks", recording)["lost"]["blocks"] == 11
    assert "only its standard functions" in messages(recording)


@pytest.mark.parametrize("allocator", ["mimalloc", PREFIXED])
def test_a_library_that_is_opened_later_is_patched_before_its_constructors(allocator):
    library = by_own_names(allocator, "-DPLUGIN", builder=build_library)
    assert scanned(build("allocator_host.c"), "plugin", library, 1, env=MORE_TLS) == LOST
    recording = record_unharmed(build("allocator_host.c"), "plugin", library, 1, env=MORE_TLS)
    assert folded(recording, "allocated").leaf("in_constructor") == 55


def test_a_library_with_an_allocator_may_be_opened_and_closed_many_times():
    library = build_library("allocator_names.c", "-DJEMALLOC", "-DPLUGIN", *link_flags(PREFIXED))
    recording = record_unharmed(build("allocator_host.c"), "plugin", library, 12, options=["-i", "10ms"], env=MORE_TLS)
    assert folded(recording, "allocs").leaf("in_constructor") == 12
    assert not doubts(recording)


def test_a_plan_is_cached_and_the_disassembler_is_loaded_only_to_make_one():
    def loads_capstone(*command):
        return "libcapstone" in sonde("run", "-q", "-o", "a.sonde", "--force", *command, env={
            "SONDE_CACHE": Path("cache").resolve(), "LD_DEBUG": "files"}).stderr
    assert not loads_capstone("/usr/bin/python3", "-c", "")
    assert [loads_capstone(by_own_names(PREFIXED), "forks") for _ in range(2)] == [True, False]
    assert folded("a.sonde", "allocated").leaf("in_child") == 77


# ---- Leaving the program untouched ----

def test_no_patch_leaves_the_heap_in_doubt():
    recording = record_unharmed(by_own_names(PREFIXED), "lose", options=["--no-patch"])
    assert folded(recording, "allocs").total("lose") == 0
    assert doubts(recording) == {"unseen-allocator"}


@pytest.mark.parametrize("refused_protection", [5, 7])
def test_where_the_kernel_forbids_new_code_the_heap_is_in_doubt(refused_protection):
    recording = record_unharmed(build("allocator_host.c"), "without_new_code", refused_protection,
                                by_own_names(PREFIXED), "each")
    assert folded(recording, "allocs").total("by_mallocx") == 0
    assert "built-in-allocator" in doubts(recording)
    assert "jemalloc in allocator_names: the kernel does not let the process change its code" in messages(recording)


def with_prologue(name):
    return build("patch_caller.c", "-fno-builtin", "patch_prologues.S", f"-D{name}")


X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these are instructions of x86-64")


@X86
@pytest.mark.sanitized
@pytest.mark.parametrize("prologue", ["JUMP", "LANDING_PAD", "VARIABLE", "BRANCH", "CALL"])
def test_first_instructions_work_where_they_are_moved_to(prologue):
    recording = record_unharmed(with_prologue(prologue))
    assert folded(recording, "allocated").leaf("work") == 24000
    assert not doubts(recording)


@X86
@pytest.mark.parametrize("prologue", ["LANDING_PAD", "CALL"])
def test_cpu_samples_in_a_trampoline_have_whole_stacks(prologue):
    cpu = folded(record(with_prologue(prologue), "long", options=["--cpu", 10000, "--heap", "off"]), "cpu")
    assert cpu.total("malloc") == cpu.total("main", "work", "malloc") > 0
    assert cpu.whole_share() == 1 and not any("0x" in stack[-1] for stack in cpu if "work" in stack)


@X86
@pytest.mark.sanitized
@pytest.mark.parametrize("prologue, reason", [
    ("JUMP_INSIDE", "a jump leads into its first bytes"), ("JUMP_FROM_AFAR", "a jump leads into its first bytes"),
    ("UNMOVABLE", "one of its first instructions cannot be moved"), ("TOO_SHORT", "it is too short")])
def test_a_function_that_cannot_be_patched_is_named_with_the_reason(prologue, reason):
    recording = record_unharmed(with_prologue(prologue))
    assert f"malloc cannot be patched, because {reason}" in messages(recording)
    assert rows(recording, "SELECT allocator FROM process") == [("built-in",)]
