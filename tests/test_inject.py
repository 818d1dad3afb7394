"""`sonde attach --inject`: what it finds, and that the process goes on as it would have."""

import errno
import re
import signal
import time
from pathlib import Path

import pytest

from allocators import MALLOCS, link_flags, with_malloc
from attaching import attached
from harness import build, build_library, folded, sonde, sonde_json, wait_until
from injecting import inject_into_hammer, injected, maps_of, needs_injection, running
from runtime_checks import near_ms, notices

pytestmark = needs_injection

LEAKS = {"leak_by_new": 100000, "leak_by_calloc": 30000, "leak_by_libc": 7000, "leak_by_pointer": 1100,
         "leak_by_own_name": 4000}
DOUBTS = {"built-in-allocator", "unseen-allocator", "unpatched-allocator", "unseen-library", "missed-frees"}
EXACT = ("--heap", "exact")


def leaks_in(recording):
    live = folded(recording, "live")
    return {name: live.total(name) for name in LEAKS}


def server(*flags, **options):
    return running(build("inject_server.cc", *flags), **options)


def protections(pid):
    """The protection of each page of the modules that the process had before Sonde came."""
    lines = re.findall(r"^(\w+)-(\w+) (\S+) .*(?:inject_server|libc\.so|libc-|libstdc|/ld-)", maps_of(pid), re.M)
    return {page: flags for start, end, flags in lines for page in range(int(start, 16), int(end, 16), 4096)}


@pytest.mark.parametrize("flags", [["-Wl,-z,now,-z,relro"], ["-Wl,-z,lazy"], ["-fno-plt"], ["-no-pie", "-fno-pie"]],
                         ids=" ".join)
def test_planted_leaks_are_found_however_the_program_is_bound(flags):
    with server(*flags) as target:
        before = protections(target.pid)
        with injected(target.pid, *EXACT) as attach:
            assert protections(target.pid) == before
            target.do("leak")
        assert protections(target.pid) == before
        target.do("leak")
    assert leaks_in(attach.path) == LEAKS
    assert folded(attach.path, "allocated").leaf("leak_by_new") == 600000
    assert folded(attach.path, "live").whole_share() == 1


def code_of(pid, program):
    """What the process has in memory of the program's code, but for the last page, whose end a detour may use."""
    pieces = re.findall(rf"^(\w+)-(\w+) r-xp .*{program.name}$", maps_of(pid), re.M)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        memory.seek(int(pieces[0][0], 16))
        return memory.read(int(pieces[-1][1], 16) - int(pieces[0][0], 16) - 4096)


@pytest.mark.parametrize("allocator", MALLOCS[1:])
def test_a_shared_or_built_in_allocator(allocator):
    program, env = with_malloc(allocator, "inject_server.cc")
    with running(program, env=env) as target:
        target.do("leak")
        original = code_of(target.pid, program)
        for _ in range(2):
            with injected(target.pid, *EXACT) as attach:
                target.do("leak", "leak_in_new_thread")
            assert code_of(target.pid, program) == original
            assert leaks_in(attach.path) == {name: 2 * size for name, size in LEAKS.items()}
            assert not DOUBTS & set(notices(attach.path)), attach.report


@pytest.mark.parametrize("allocator, allocate, free", [
    ("jemalloc", "mallocx", "dallocx"), ("mimalloc", "mi_malloc", "mi_free"),
    ("jemalloc as _rjem_", "_rjem_mallocx", "_rjem_dallocx")])
def test_an_allocator_that_is_called_by_its_own_names(allocator, allocate, free):
    with server(f"-DOWN_ALLOCATE={allocate}", f"-DOWN_FREE={free}", *link_flags(allocator)) as target:
        with injected(target.pid, *EXACT) as attach:
            target.do("leak")
    assert leaks_in(attach.path) == LEAKS and not DOUBTS & set(notices(attach.path))


def test_a_built_in_allocator_that_is_not_patched_leaves_the_heap_unknown():
    with server(*link_flags("jemalloc built in")) as target, injected(target.pid, *EXACT, "--no-patch") as attach:
        target.do("leak")
    assert sonde_json("report", attach.path)["unknown"]["live"]["cause"] == "built-in-allocator"
    assert "its allocations are not seen" in " ".join(attach.report.split())


def test_the_bindings_return_and_a_second_attach_works():
    with server() as target:
        original = target.do("bindings")
        for _ in range(2):
            with injected(target.pid, *EXACT) as attach:
                call, pointer, lookup = target.do("leak", "bindings").split()
                # An older linker makes the pointer lead to the program's own stub, which goes where a call does.
                assert "libsonde" in call and lookup == call and pointer in (call, "inject_server")
                assert sonde_json("ctl", target.pid, "status")["heap"] == "exact"
            timers = Path(f"/proc/{target.pid}/timers")
            assert not timers.exists() or timers.read_text() == ""
            assert target.do("bindings") == original
            assert leaks_in(attach.path) == LEAKS
        assert "--inject" in sonde("ctl", target.pid, "start", status=1).stderr
        with attached(target.pid, "--cpu", "off", *EXACT) as plain:
            target.do("leak")
        assert "dormant" in plain.report and "no-runtime" in notices(plain.path)


def test_an_attach_takes_over_from_one_that_was_killed():
    with server() as target:
        original = target.do("bindings")
        with pytest.raises(AssertionError), injected(target.pid, *EXACT) as killed:
            target.do("leak")
            killed.kill()
        with injected(target.pid, *EXACT) as attach:
            target.do("leak")
        assert target.do("bindings") == original
    assert leaks_in(attach.path) == LEAKS


def test_libraries_that_come_and_go():
    early, first, second = (build_library("inject_plugin.c", f"-DLEAK={name}") for name in ("early", "first", "later"))
    with server() as target:
        target.do(f"open {early}")
        with injected(target.pid, *EXACT) as attach:
            target.do(f"open {early}", f"open_and_close {first}", f"open {second}")
        target.do(f"open {second}", f"open_and_close {first}")
    live = folded(attach.path, "live")
    assert [live.leaf(name) for name in ("early", "first", "later", "leak_at_load")] == [700, 700, 700, 100]


def test_a_thread_that_never_allocates_is_sampled():
    with server() as target:
        for _ in range(2):
            with injected(target.pid) as attach:
                target.do("spin")
            assert near_ms(folded(attach.path, "cpu").total("spin_without_allocating"), 400)


def test_the_runtime_is_injected_again_after_an_exec():
    with server() as target, injected(target.pid, *EXACT) as attach:
        target.do("exec")
        wait_until(lambda: '"exact"' in sonde("ctl", target.pid, "status", "--json", status=None).stdout)
        target.do("leak")
    assert leaks_in(attach.path) == LEAKS


def test_a_plain_attach_suggests_the_flag():
    with server() as target, attached(target.pid, "--cpu", "off", *EXACT) as attach:
        assert "libsonde" not in maps_of(target.pid)
    assert "--inject" in attach.report


def ending_of(process):
    output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    return [int(word) for word in output.split()[:3]]


@pytest.mark.parametrize("scenario, result, error", [
    ("in_epoll_wait", 1, errno.EDOM), ("in_read", 1, errno.EDOM), ("between_dlopen_and_dlerror", 1, errno.EDOM),
    ("in_sigsuspend", -1, errno.EINTR), ("in_sigwaitinfo", signal.SIGUSR1, errno.EDOM)])
def test_an_endless_wait_does_not_return_early(scenario, result, error):
    with running(build("inject_waits.c"), scenario) as target:
        with injected(target.pid):
            pass
        time.sleep(0.05)
        assert target.poll() is None and "libsonde" in maps_of(target.pid)
        if "sig" in scenario:
            target.send_signal(signal.SIGUSR1)
        else:
            print(file=target.stdin, flush=True)
        assert ending_of(target)[:2] == [result, error]


@pytest.mark.parametrize("scenario", ["in_nanosleep", "in_poll", "in_select"])
def test_a_sleep_keeps_its_time(scenario):
    """It lasts two seconds. One that began again at the injection would last three."""
    with running(build("inject_waits.c"), scenario) as target:
        time.sleep(1)
        sonde("attach", target.pid, "--inject", "-d", "10ms", "-q", status=None)
        result, error, milliseconds = ending_of(target)
    assert (result, error) == (0, errno.EDOM) and 2000 <= milliseconds < 2950


@pytest.mark.parametrize("mode", ["alone", "busy", "forking", "waiting"])
def test_a_thread_that_is_stopped_in_mid_work_keeps_its_state(mode):
    inject_into_hammer(mode)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc built in"])
def test_an_allocator_is_patched_while_threads_are_in_it(allocator):
    inject_into_hammer("waiting", allocator=allocator)
