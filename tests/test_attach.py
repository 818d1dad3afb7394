"""sonde attach records what a running process does meanwhile, and leaves it as it was."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from pytest import approx

from attaching import ALL_OFF, SPIN, attach_to_redis_under_load, attached, server, switches
from harness import LIBRARY, SONDE, WATCHDOG_SECONDS, Folded, build, folded, run, sonde, sonde_json, started, wait_until
from recording_tables import assert_consistent, notices, rows, value
from runtime_checks import sampled

EXACT = ("--heap", "exact")
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="changes the user or the namespaces")
both_ways = pytest.mark.parametrize("runtime", [LIBRARY, None], ids=["with the runtime", "from outside"])


@pytest.fixture
def public():
    """A folder that any user can use, with sonde, its library and the server in it."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o777)
        for folder, source in ("bin", SONDE), ("bin", build("attach_server.c")), ("lib", LIBRARY):
            (home / folder).mkdir(exist_ok=True)
            shutil.copy(source, home / folder)
        yield home


@both_ways
def test_cpu_of_old_and_new_threads_and_none_from_before(runtime):
    with server(runtime=runtime) as target:
        target.do("spin_early")
        with attached(target.pid) as attach:
            target.do("poke", "spin_late", "start_thread")
    cpu = folded(attach.path, "cpu")
    assert (cpu.total("spin_early"), cpu.total("main", "spin_late"), cpu.total("spin_beside")) == (
        0, sampled(SPIN), sampled(SPIN))
    assert rows(attach.path, "SELECT origin, ending, cpu_time FROM process") == [
        ("attach", "detached", approx(2 * SPIN, rel=0.1))]


def test_without_the_runtime_it_says_what_is_unseen_and_still_has_the_ledger():
    with server(runtime=None) as target:
        target.do("litter")
        with attached(target.pid, *EXACT) as attach:
            pass
    assert "no heap, leaks or calls" in attach.report and "LD_PRELOAD" in attach.report
    assert "no-runtime" in notices(attach.path)
    assert "MiB" in sonde("memory", attach.path).stdout


def test_attach_after_attach_counts_each_time_afresh_and_leaves_the_process_dormant():
    with server() as target:
        for work, size in (None, 0), ("keep_early", 100), (None, 0), ("keep_late", 30), ("keep_early", 100):
            with attached(target.pid, *EXACT) as attach:
                if work:
                    target.do(work)
            if work:
                assert folded(attach.path, "peak").leaf(work) == folded(attach.path, "live").total() == 1000 * size
            assert value(attach.path, "SELECT coalesce(sum(allocs), 0) FROM change") == (1000 if work else 0)
            assert switches(target.pid) == ALL_OFF
        target.do("poke")
        assert not sonde_json("ctl", target.pid, "status")["pending"]
        assert "counted nothing" in target.ctl("dump", status=1).stderr


def test_what_the_program_had_on_stays_on_and_its_earlier_counts_stay_its_own():
    with server() as target:
        target.ctl("start", *EXACT)
        target.do("keep_early")
        with attached(target.pid, "--heap", "sampled") as attach:
            target.do("free_early", "keep_late", "spin_late")
        assert switches(target.pid) == {**ALL_OFF, "heap": "exact"}
        target.do("poke")
        own = Folded.parse(target.ctl("dump", "-m", "allocs").stdout)
    assert (own.leaf("keep_early"), own.leaf("keep_late")) == (1000, 1000)
    assert "keeps its own setting" in attach.report and "earlier-heap" in notices(attach.path)
    totals = {metric: folded(attach.path, metric).total() for metric in ("allocs", "frees", "live", "peak")}
    assert totals == {"allocs": 1000, "frees": 0, "live": 30000, "peak": 30000}
    assert folded(attach.path, "cpu").total("spin_late") == sampled(SPIN)
    assert_consistent(attach.path)


def test_a_leak_scan_is_still_possible_after_an_attach():
    with server(SONDE_HEAP="exact", SONDE_CONTROL="thread") as target:
        target.do("lose", "keep_early")
        with attached(target.pid):
            target.do("lose")
        target.ctl("leaks", "--timeout", WATCHDOG_SECONDS)
        assert Folded.parse(target.ctl("dump", "-m", "leaked").stdout).total() == approx(154000, rel=0.01)


def test_earlier_cpu_samples_are_left_out():
    with server() as target:
        target.ctl("start", "cpu")
        target.do("poke", "spin_early")
        with attached(target.pid, *EXACT) as attach:
            target.do("keep_late", "spin_late")
        assert switches(target.pid) == {**ALL_OFF, "cpu_hz": 250}
    cpu = folded(attach.path, "cpu")
    assert (cpu.total("spin_early"), cpu.total("spin_late")) == (0, sampled(SPIN))
    assert folded(attach.path, "peak").total() == 30000


def test_what_is_started_by_hand_during_an_attach_stays_on():
    with server() as target:
        with attached(target.pid):
            target.ctl("start", "cpu")
        assert switches(target.pid) == {**ALL_OFF, "cpu_hz": 250}


@pytest.mark.parametrize("launched", [False, True], ids=["by attach", "by run"])
def test_a_second_recorder_is_refused_but_may_look_from_outside(launched):
    def check(target):
        assert "being recorded already" in sonde("attach", target.pid, "-o", "second.sonde", status=1).stderr
        assert not Path("second.sonde").exists()
        with attached(target.pid, "--outside") as outside:
            target.do("spin_late")
        assert folded(outside.path, "cpu").total("spin_late") == sampled(SPIN)
        assert switches(target.pid)["cpu_hz"] == 250

    if launched:
        with server(SONDE, "run", "-q", "-o", "first.sonde", "--") as target:
            check(target)
    else:
        with server() as target, attached(target.pid):
            check(target)


@pytest.mark.parametrize("own", [ALL_OFF, {**ALL_OFF, "cpu_hz": 99}], ids=["dormant", "switched on"])
def test_an_attach_that_was_killed_does_not_block_the_next(own):
    with server() as target:
        target.ctl("start", "--cpu", own["cpu_hz"] or "off")
        with pytest.raises(AssertionError), attached(target.pid, *EXACT) as killed:
            target.do("keep_early")
            killed.kill()
        with attached(target.pid, *EXACT) as attach:
            target.do("keep_late")
        assert switches(target.pid) == own
    assert folded(attach.path, "allocated").total() == 30000


def test_it_ends_with_the_process_and_misses_nothing_of_its_last_moment():
    with server() as target, attached(target.pid, *EXACT) as attach:
        target.tell("maze_and_exit")
        assert attach.wait(WATCHDOG_SECONDS) == 0
    assert folded(attach.path, "allocs").total() == 2**14
    assert rows(attach.path, "SELECT ending, status FROM process") == [("exit", 0)]


def test_leaks_are_found_if_the_process_ends_meanwhile():
    with server() as target, attached(target.pid, "--leaks") as attach:
        target.do("lose", "keep_late")
        target.process.stdin.close()
        attach.wait(WATCHDOG_SECONDS)
    leaked = folded(attach.path, "leaked")
    assert leaked.total() == leaked.leaf("lose") == approx(77000, rel=0.01)


@pytest.mark.parametrize("how", ["exec_again", "exec_bare"])
def test_it_follows_an_exec(how):
    with server() as target, attached(target.pid, "-i", "50ms") as attach:
        target.do(how)
        wait_until(lambda: value(attach.path, "SELECT count(*) FROM process") == 2)
        target.do("poke", "spin_late")
    assert folded(attach.path, "cpu").total("spin_late") == sampled(SPIN)


@both_ways
def test_waiting_is_recorded_for_the_duration(runtime):
    with server(runtime=runtime) as target:
        sonde("attach", target.pid, "-q", "-d", "300ms", "--wall", 100, "-o", "wall.sonde")
        target.do("poke")
    wait = folded("wall.sonde", "wait")
    assert wait.total("main") == wait.total() > 100e6


def test_calls_are_traced():
    with server(program=build("attach_server.c", "-finstrument-functions")) as target:
        for _ in range(2):
            target.do("poke")
            with attached(target.pid, "--trace") as attach:
                target.do("poke", "keep_late", "keep_late", "keep_late")
            assert folded(attach.path, "calls").leaf("keep_late") == 3
            assert switches(target.pid) == ALL_OFF


def test_append_continues_across_a_restart_and_counts_nothing_twice():
    for restart in range(2):
        with server() as target:
            target.ctl("start", *EXACT)
            for again in range(2):
                with attached(target.pid, *["--append"][:restart + again], path="day.sonde"):
                    target.do("keep_late")
    assert folded("day.sonde", "allocs").total() == 4000
    assert_consistent("day.sonde")


def test_names_and_several_processes():
    name = f"a-long-name-of-a-server-{os.getpid()}"
    program = shutil.copy(build("attach_server.c"), Path.cwd() / name)
    with server(program=program) as one:
        for word in name, program, f"./{name}":
            assert sonde_json("ctl", word, "status")["pid"] == one.pid
        with server(program=program, runtime=None) as other:
            listing = sonde("attach", name, status=2).stderr
            shown = str(program)[:60]  # a long command line is cut
            assert f"{one.pid}  {shown}" in listing and f"{other.pid}  {shown}" in listing and "--all" in listing
            for targets in (name, "--all"), (one.pid, other.pid, one.pid):
                with attached(*targets, *EXACT) as attach:
                    one.do("keep_late")
                assert set(rows(attach.path, "SELECT pid FROM process")) == {(one.pid,), (other.pid,)}
                assert folded(attach.path, "allocs").total() == 1000


@pytest.mark.parametrize("word", ["4194305", "99999999999999999999", "0", "no-such-program", "/no/such/program"])
def test_no_such_process(word):
    assert word in sonde("attach", word, status=4).stderr
    assert word in sonde("ctl", word, "status", status=4).stderr
    assert not list(Path.cwd().iterdir())


def test_refused_perf_events_are_named_and_the_runtime_needs_none():
    filtered = (build("no_runtime.c", "-static"), "filtered", SONDE)
    with server(runtime=None) as target:
        assert "seccomp" in run(*filtered, "attach", target.pid, status=5).stderr
    assert not list(Path.cwd().iterdir())
    with server() as target, attached(target.pid, prefix=filtered) as attach:
        target.do("poke", "spin_late")
    assert folded(attach.path, "cpu").total("spin_late") == sampled(SPIN)


def test_a_static_program_with_the_archive_is_found_by_its_region():
    program = build("attach_server.c", "-static", LIBRARY.with_suffix(".a"), f"-Wl,@{LIBRARY.with_suffix('.wrap')}")
    with server(runtime=None, program=program, SONDE_CONTROL="thread") as target:
        with attached(target.pid, *EXACT) as attach:
            target.do("keep_late", "litter")
        assert sonde_json("ctl", target.pid, "trim", "--timeout", WATCHDOG_SECONDS)["released"] > 16 << 20
    assert folded(attach.path, "live").leaf("keep_late") == 30000


def test_an_option_for_launching_is_refused_with_the_reason():
    assert "-d stops the recording" in sonde("attach", 1, "--timeout", "1s", status=2).stderr


def test_a_closed_stderr_does_not_leave_the_process_on():
    reader, writer = os.pipe()
    os.close(reader)
    with server() as target, open(writer, "w") as stderr:
        sonde("attach", target.pid, "-d", "50ms", "-o", "out.sonde", stderr=stderr, status=None)
        assert rows("out.sonde", "SELECT ending FROM process") == [("detached",)]


def test_a_refusal_leaves_the_other_targets_off():
    with server() as free, server() as taken, attached(taken.pid):
        sonde("attach", free.pid, taken.pid, status=1)
        assert switches(free.pid) == ALL_OFF


@needs_root
@both_ways
def test_an_ordinary_user_may_attach_to_their_own_processes_alone(public, runtime):
    nobody = [*AS_NOBODY, "env", f"XDG_CACHE_HOME={public}", public / "bin/sonde"]
    options = {"runtime": runtime and public / "lib/libsonde.so", "program": public / "bin/attach_server"}
    with server(**options) as roots:
        for command in ("attach", roots.pid, "-o", public / "no.sonde"), ("ctl", roots.pid, "start"):
            assert "root" in run(*nobody, *command, status=5).stderr
    assert not (public / "no.sonde").exists()
    if not runtime and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("the kernel allows ordinary users no perf events")
    with server(*AS_NOBODY, **options) as own:
        for user, prefix in ("nobody", nobody), ("root", [SONDE]):
            with attached(own.pid, path=public / f"{user}.sonde", prefix=prefix) as attach:
                own.do("poke", "spin_late")
            assert folded(attach.path, "cpu").total("spin_late") == sampled(SPIN)


@needs_root
@both_ways
def test_a_process_in_other_namespaces_is_recorded_from_the_host(runtime):
    container = ["unshare", "--pid", "--mount", "--ipc", "--net", "--fork", "--mount-proc"]
    if run(*container, "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    inside = Path.cwd() / "inside"
    inside.mkdir()
    hide = f'mount -t tmpfs none {inside} && cp {build("attach_server.c")} {inside} && exec "$@"'
    with server(*container, "sh", "-c", hide, "sh", runtime=runtime, program=inside / "attach_server") as target:
        assert target.do("poke") == 1 and not list(inside.iterdir())
        with attached(target.pid, *EXACT, "--wall", 50) as attach:
            target.do("keep_late", "spin_late")
        assert not runtime or switches(target.pid) == ALL_OFF
    assert folded(attach.path, "cpu").total("main", "spin_late") == sampled(SPIN)
    assert value(attach.path, "SELECT count(*) FROM thread") == 1
    assert not runtime or folded(attach.path, "allocs").leaf("keep_late") == 1000


@both_ways
def test_redis_under_load(runtime):
    attach_to_redis_under_load(2, runtime)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_asking_it_to_stop_when_it_is_stopping_does_not_kill_it(number):
    with server() as target, started(SONDE, "attach", target.pid, "-o", "a.sonde") as attach:
        assert any("recording until" in line for line in attach.stderr)
        while attach.poll() is None:
            attach.send_signal(number)
        assert attach.returncode == 0 and "a.sonde" in attach.stderr.read()
