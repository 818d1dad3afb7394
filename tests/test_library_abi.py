"""What the library exports and imports, its header, the archive, and the examples."""

import platform
import os
import re
from pathlib import Path

import pytest

from harness import BUILD, HAS_GLIBC_2_34, LIBRARY, PROGRAMS, ROOT, SONDE, WORKLOADS, build, folded, record, run
from library_programs import dumped, linked

HEADER = ROOT / "include/sonde.h"
EXAMPLES = ROOT / "examples"
ARCHIVE = (BUILD / "lib/libsonde.a", f"-Wl,@{BUILD / 'lib/libsonde.wrap'}")

# A name that has been released is never taken out.
VERSION_1 = set("""
    callbacks_add callbacks_remove cpu_rate cpu_start cpu_stop dump dump_leaks heap_interval heap_start heap_stop
    leaks_at_exit leaks_at_exit_enabled note_alloc note_free note_free_range phase_begin phase_end phase_invalidate
    phase_limit phase_set_iterations reset snapshot_json snapshot_take
""".split())

VERSION_2 = set("""
    allocator_call allocator_flag counts_begin counts_end dump_fd label_set label_set_bytes labels_restore labels_save
    sees_malloc
""".split())

HOOKS = set("""
    malloc calloc realloc reallocarray free free_sized free_aligned_sized aligned_alloc memalign posix_memalign valloc
    pvalloc malloc_usable_size mmap mmap64 mremap munmap pthread_create thrd_create pthread_cancel pthread_setname_np
    sigaction sigaltstack signal __sysv_signal syscall
    execl execle execlp execv execve execvp execvpe fexecve posix_spawn posix_spawnp system popen
    _exit _Exit wait wait3 wait4 waitid waitpid dlclose
""".split()) | ({"_Fork", "execveat"} if HAS_GLIBC_2_34 else set())
TRACER = {"__cyg_profile_func_enter", "__cyg_profile_func_exit"}

# These take no lock and allocate nothing, so a signal handler or an allocator hook may call them.
SAFE_ANYWHERE = set("""
    memchr memcmp memcpy memmove memset strchr strchrnul strcmp strlen strncmp strncpy strnlen strpbrk strrchr strspn
    strstr __errno_location _dl_find_object clock_gettime getauxval pthread_self __libc_current_sigrtmin clone
    pthread_attr_init pthread_attr_getstack pthread_attr_getstacksize pthread_mutex_trylock pthread_mutex_unlock
    environ _environ __environ __libc_single_threaded __libc_stack_end _r_debug program_invocation_name __progname_full
""".split())
AT_START_UP = set("""
    __register_atfork on_exit gnu_get_libc_version makecontext sysconf pthread_key_create pthread_setspecific
""".split())
# For pthread_cancel, and for an operator new that has run out of memory.
IN_THE_PROGRAM = set("__pthread_register_cancel __pthread_unregister_cancel __sigsetjmp dlopen dlsym".split())


def symbols(file, *options):
    lines = run("nm", "--format=posix", *options, file).stdout.splitlines()
    return {line.split()[0] for line in lines if len(line.split()) > 1 and line.split()[1] not in "wA"}


def test_the_exports_are_the_header_with_versions_and_the_hooks_without():
    exported = symbols(LIBRARY, "--dynamic", "--defined-only")
    operators = {name for name in exported if re.match("_Z(nw|na|dl|da)", name)}
    api = {f"sonde_{name}@@SONDE_1" for name in VERSION_1} | {f"sonde_{name}@@SONDE_2" for name in VERSION_2}
    assert len(operators) == 20
    only_shared = {"dlopen", "dlmopen", "__gmon_start__", "__asan_default_options"}
    assert exported - operators == api | HOOKS | TRACER | only_shared
    declared, stubs = (set(re.findall(r"^(?!typedef)\w.*[ *]sonde_(\w+)\(", part, re.M))
                       for part in HEADER.read_text().split("#else", 1))
    assert declared == stubs == VERSION_1 | VERSION_2


def test_the_runtime_imports_only_what_is_allowed():
    imported = {name.split("@")[0] for name in symbols(LIBRARY, "--dynamic", "--undefined-only")}
    assert imported - SAFE_ANYWHERE - AT_START_UP - IN_THE_PROGRAM == set()


def test_the_archive_shows_only_the_header_and_its_wrappers():
    expected = {f"sonde_{name}" for name in VERSION_1 | VERSION_2} | {f"__wrap_{name}" for name in HOOKS} | TRACER
    assert symbols(ARCHIVE[0], "--extern-only", "--defined-only") == expected


@pytest.mark.parametrize("compiler, language, standard", [
    ("gcc", "c", "c89"), ("clang", "c", "c17"), ("g++", "c++", "c++98"), ("clang++", "c++", "c++20")])
@pytest.mark.parametrize("switch", ["-USONDE_DISABLE", "-DSONDE_DISABLE"])
def test_the_header_is_clean_in_old_and_new_dialects(compiler, language, standard, switch):
    run(compiler, f"-x{language}", f"-std={standard}", switch, "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror",
        "-fsyntax-only", f"-I{HEADER.parent}", "-", input="#include <sonde.h>\n")


def test_the_snapshot_keeps_its_layout():
    members = "elapsed_ns", "allocs", "rss", "rss_unexplained", "cgroup_limit"
    checks = [f'_Static_assert(offsetof(struct sonde_snapshot, {name}) == {offset}, "");'
              for name, offset in zip(members, (8, 48, 112, 216, 240))]
    run("gcc", "-xc", "-fsyntax-only", "-include", HEADER, "-", input="\n".join(checks))


# ---- Examples ----

def test_the_c_example():
    assert run(linked(EXAMPLES / "library.c")).stdout == "200000 allocations, 320000 bytes live\n"
    assert dumped("live").total() == dumped("live").leaf("index_words", "arena_take") == 320000
    assert Path("report.html").stat().st_size > 0


def test_the_c_example_needs_no_library_when_disabled():
    program = build(EXAMPLES / "library.c", "-DSONDE_DISABLE", "-O0")
    assert run(program).stdout == "-1 allocations, -1 bytes live\n" and list(Path().iterdir()) == []


def test_the_cxx_example():
    program = linked(EXAMPLES / "library.cc")
    assert run(program, env={"SONDE_HEAP": "exact"}).stdout == (
        "growing: 11 allocations; reserved: 1\n6 blocks lost; see leaks.txt\n")
    assert "turn_page" in Path("leaks.txt").read_text()
    assert "set SONDE_HEAP=exact" in run(program).stdout


def test_the_rust_example():
    run(build(EXAMPLES / "library.rs", "-L", BUILD / "lib"), env={"LD_LIBRARY_PATH": BUILD / "lib"})
    assert dumped("live").total() == dumped("live").total("library::make_rows") == 100 * (1000 + 24)


# ---- The archive ----

@pytest.mark.parametrize("how", ["-static", "-static-pie"])
def test_a_static_program_profiles_itself(how):
    program = build("library_switches.c", how, *ARCHIVE)
    variables = {"PATH": f"/no/such/folder:{SONDE.parent}"}
    run(program, "start_and_stop", env=variables)
    assert dumped("cpu").total("early_thread") == pytest.approx(300e6, rel=0.15)
    assert dumped("live").leaf("early_thread", "hold") == 3000 and dumped("live").whole_share() == 1
    run(program, "leaks", env={**variables, "SONDE_HEAP": "exact"})


@pytest.mark.parametrize("how", ["-static", "-pie"])
def test_a_program_with_the_archive_is_counted_once_under_run(how):
    profile = folded(record(build(WORKLOADS / "churn.c", how, *ARCHIVE), 1000), "allocs")
    assert profile.leaf("leaf_a") + profile.leaf("leaf_b") == 1000 and profile.whole_share() == 1


@pytest.mark.skipif(os.confstr("CS_GNU_LIBC_VERSION") < "glibc 2.34", reason="such a program crashes without Sonde too")
def test_static_cxx_on_jemalloc_is_seen_through_the_standard_operator_new_or_else_not_scanned():
    source, variables = build(EXAMPLES / "library.cc", "-c"), {"SONDE_HEAP": "exact", "SONDE_COMMAND": SONDE}
    run("gcc", "-static", "-pthread", source, *ARCHIVE, "-lstdc++", "-ljemalloc", "-lm", "-ldl", "-o", "standard")
    run("g++", "-static", "-pthread", source, *ARCHIVE, "-ljemalloc", "-ldl", "-o", "its-own")
    assert re.match(r"growing: 11 allocations; reserved: 1\n\d blocks lost", run("./standard", env=variables).stdout)
    assert "no scan" in run("./its-own", env=variables).stdout


def test_an_allocator_in_the_executable_is_seen():
    program = build(WORKLOADS / "churn.c", PROGRAMS / "library_allocator.c", *ARCHIVE)
    profile = folded(record(program, 1000), "allocs")
    assert profile.leaf("leaf_a") + profile.leaf("leaf_b") == 1000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="shadow stacks are marked this way on x86-64")
@pytest.mark.parametrize("source", sorted((ROOT / "src").rglob("*_x86_64.S")), ids=lambda path: path.name)
def test_assembly_keeps_the_shadow_stack_marking(source):
    run("gcc", "-fcf-protection=full", f"-I{ROOT / 'src'}", "-c", source, "-o", "object.o")
    assert "IBT, SHSTK" in run("readelf", "--notes", "object.o").stdout
