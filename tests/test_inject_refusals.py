"""Every refusal of `attach --inject` has a cause, a remedy and a status, and comes before anything is changed."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import LIBRARY, ROOT, SONDE, build, folded, run, sonde, wait_until
from injecting import (AS_NOBODY, assert_untouched, injected, maps_of, needs_injection, needs_root, public_copy,
                       running, try_to_inject)
from runtime_checks import notices, sampled

pytestmark = [needs_injection, pytest.mark.sanitized]


def waiting(*arguments, program=None, prefix=()):
    return running(*prefix, program or build("inject_waits.c"), *(arguments or ["in_read"]))


def assert_goes_on(process, result=1):
    output, errors = process.communicate("\n", timeout=60)
    assert (process.returncode, int(output.split()[0])) == (0, result), errors[:200]


def status_of(process):
    return Path(f"/proc/{process.pid}/status").read_text()


def test_a_stopped_process():
    with waiting() as target:
        target.send_signal(signal.SIGSTOP)
        wait_until(lambda: "\tT " in status_of(target))
        assert_untouched(target, try_to_inject(target.pid), 1, "is stopped", "kill -CONT")
        assert "\tT " in status_of(target)
        target.send_signal(signal.SIGCONT)
        assert_goes_on(target)


def test_a_traced_process():
    trace = "import ctypes, sys; assert not ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0); print(); input()"
    with waiting() as target:
        with running("python3", "-uc", trace, target.pid) as tracer:
            assert_untouched(target, try_to_inject(target.pid), 1, "already traced", f"({tracer.pid})")
        assert_goes_on(target)


def test_a_static_program():
    with waiting(program=build("inject_waits.c", "-static")) as target:
        assert_untouched(target, try_to_inject(target.pid), 1, "statically linked", "libsonde.a")
        assert_goes_on(target)


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="musl-gcc is not installed")
def test_a_program_with_musl():
    Path("musl.c").write_text('#include <unistd.h>\nint main(void) { write(1, "\\n", 1); pause(); }')
    run("musl-gcc", "musl.c", "-o", "musl")
    with running("./musl") as target:
        assert_untouched(target, try_to_inject(target.pid), 1, "musl")


def test_a_libc_that_is_older_than_the_runtime_needs():
    with public_copy() as folder, waiting() as target:
        library = folder / "lib/libsonde.so.1"
        library.write_bytes(re.sub(rb"GLIBC_2\.\d\d", b"GLIBC_2.99", library.read_bytes(), count=1))
        assert_untouched(target, try_to_inject(target.pid, [folder / "bin/sonde"]), 1, "too old", "2.99")


def test_one_refusal_leaves_every_named_process_alone():
    with waiting() as good, waiting(program=build("inject_waits.c", "-static")) as bad:
        assert_untouched(good, sonde("attach", good.pid, bad.pid, "--inject", status=None), 1, "statically linked")


def test_it_excludes_outside():
    assert "exclude each other" in sonde("attach", os.getpid(), "--inject", "--outside", status=2).stderr


@pytest.mark.parametrize("scenario, words, result", [
    ("in_signal_handler", "inside a signal handler", 1), ("in_loader", "inside the loader", 1),
    ("in_long_write", "cannot be interrupted safely", 1 << 20)])
def test_a_process_without_a_safe_point(scenario, words, result):
    with waiting(scenario) as target:
        assert_untouched(target, try_to_inject(target.pid), 1, "safe to inject", words)
        assert_goes_on(target, result)


# ---- Permissions ----

@needs_root
def test_another_users_process():
    with public_copy() as folder, waiting() as target:
        assert_untouched(target, try_to_inject(target.pid, [*AS_NOBODY, folder / "bin/sonde"]), 5, "as root")


@needs_root
def test_root_without_the_capability():
    with public_copy() as folder:
        with waiting(program=shutil.copy(build("inject_waits.c"), folder), prefix=AS_NOBODY) as target:
            refusal = try_to_inject(target.pid, ["setpriv", "--bounding-set=-sys_ptrace", SONDE])
            assert_untouched(target, refusal, 5, "not permitted", "CAP_SYS_PTRACE")


@needs_root
def test_a_library_that_the_process_cannot_read():
    with public_copy() as folder:
        (folder / "lib").chmod(0o700)
        with waiting(program=shutil.copy(build("inject_waits.c"), folder), prefix=AS_NOBODY) as target:
            assert_untouched(target, try_to_inject(target.pid, [folder / "bin/sonde"]), 5, "cannot read the runtime")
            assert_goes_on(target)


# ---- Seccomp ----

def may_read_filters():
    return int(re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1], 16) >> 21 & 1 and (
        "Seccomp:\t0" in Path("/proc/self/status").read_text())


def test_a_filter_that_could_kill():
    with waiting("under_filter", "kill") as target:
        cause = "for calling shmget" if may_read_filters() else "may not read"
        assert_untouched(target, try_to_inject(target.pid), 5, "seccomp", cause)
        assert_goes_on(target)


@pytest.mark.skipif(not may_read_filters(), reason="reading a filter takes CAP_SYS_ADMIN")
def test_a_filter_that_is_no_danger():
    with waiting("under_filter", "allow") as target:
        assert try_to_inject(target.pid).returncode == 0 and "libsonde" in maps_of(target.pid)
        assert_goes_on(target)


@pytest.mark.skipif(not may_read_filters(), reason="reading a filter takes CAP_SYS_ADMIN")
def test_the_runtime_does_without_perf_events_if_they_would_kill():
    with waiting("under_filter", "perf", build("inject_server.cc")) as target:
        with injected(target.pid, "--cpu", 5000) as attach:
            target.do("spin")
    assert "timer-fallback" in notices(attach.path) and folded(attach.path, "cpu").total("spin_without_allocating")


@pytest.mark.parametrize("action, status", [("allow", 0), ("kill", 5)])
def test_a_filter_that_sonde_shares_is_tried_on_sonde(action, status):
    under_filter = [build("inject_waits.c"), "under_filter", action]
    with waiting("under_filter", action) as target:
        result = try_to_inject(target.pid, [*under_filter, SONDE])
        assert result.returncode == status, result.stderr
        assert_goes_on(target)


def test_the_filter_is_asked_about_every_call_that_the_runtime_makes():
    """The files that are left out serve only a launched program, or one that calls the C API."""
    unused = {"channel.c", "internal_command.c", "variables.c", "descriptor_path.c", "api_dump.c", "plans.c",
              "chunks.c", "hooks_process.c"}
    made = {name for path in (ROOT / "src/runtime").rglob("*.[ch]") if path.name not in unused
            for name in re.findall(r"\bsys(?:_descriptor)?\(([a-z]\w+)", path.read_text())}
    assert made - set(re.findall(r"X\((\w+)", (ROOT / "src/record/inject/seccomp_x86_64.c").read_text())) == set()


# ---- What is no reason to refuse ----

def test_a_container_that_lacks_the_library():
    container = ["unshare", "--pid", "--mount", "--ipc", "--net", "--fork", "--mount-proc"]
    if run(*container, "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    hide = f'mount -t tmpfs none {SONDE.parent.parent / "lib"} && exec "$0"'
    with running(*container, "sh", "-c", hide, build("inject_server.cc")) as outer:
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        descriptors = os.listdir(f"/proc/{pid}/fd")
        for _ in range(2):
            with injected(pid, "--heap", "exact") as attach:
                outer.do("leak", "spin")
            assert folded(attach.path, "live").total("leak_by_new") == 100000
            assert folded(attach.path, "cpu").total("spin_without_allocating") == sampled(400e6)
            assert "warning" not in attach.report
        assert "memfd:/libsonde" in maps_of(pid) and os.listdir(f"/proc/{pid}/fd") == descriptors


def test_a_process_that_has_the_runtime_is_not_stopped():
    with running(build("inject_server.cc"), env={"LD_PRELOAD": LIBRARY}) as target:
        with injected(target.pid, "--heap", "exact") as attach:
            target.do("leak")
    assert "injected" not in attach.report and folded(attach.path, "live").total("leak_by_new") == 100000


def test_a_program_that_was_started_through_the_loader():
    with running("/lib64/ld-linux-x86-64.so.2", build("inject_server.cc")) as target:
        with injected(target.pid, "--heap", "exact") as attach:
            target.do("leak")
    assert folded(attach.path, "live").total("leak_by_new") == 100000
