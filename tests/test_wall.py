"""--wall: where threads wait, for how long, and for what."""

import os
import shutil
import socket
import tempfile
import time
from collections import namedtuple
from pathlib import Path

import pytest
from pytest import approx

from attaching import in_redis_loop
from harness import (LIBRARY, PYTHON, SONDE, Folded, build, build_library, folded, new_recording_path, record, run,
                     sonde, started, wait_until, with_bare_libc)

Times = namedtuple("Times", "blocked cpu delay")
SECOND = 10**9
KINDS = {"sleeps": "sleep", "naps": "sleep", "sleeps_in_poll": "sleep", "contends": "lock", "waits_to_read": "lock",
         "awaits": "condition", "reads_pipe": "file", "reads_socket": "network", "polls": "poll", "reaps": "child",
         "joins": "condition", "contends_robustly": "lock", "contends_shared": "lock"}
FRAME_POINTERS = pytest.mark.parametrize("frames", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])


def measured(stdout):
    """What each timed function of waits.c says about itself, summed over its threads."""
    times = {}
    for name, *values in map(str.split, stdout.splitlines()):
        times[name] = Times(*(int(value) + before for value, before in zip(values, times.get(name, (0, 0, 0)))))
    return times


def record_scene(*scene, flags=(), options=(), under=()):
    path = new_recording_path()
    result = sonde("run", "-q", "-o", path, "--wall", 200, *options, "--", *under, build("waits.c", *flags), *scene)
    return path, measured(result.stdout)


def query(recording, sql):
    return [line.split(",") for line in sonde("query", recording, sql, "--csv").stdout.splitlines()[1:]]


def run_as_ordinary_user(*scene):
    """Gives the wall profile, the program's own times, and the kinds of the recording's notices."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o777)
        for folder, source in ("bin", SONDE), ("bin", build("waits.c")), ("lib", LIBRARY.with_name("libsonde.so.1")):
            (home / folder).mkdir(exist_ok=True)
            shutil.copy(source, home / folder)
        drop = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
        result = run(*drop, home / "bin/sonde", "run", "-q", "-o", home / "out.sonde", "--wall", 200, "--",
                     home / "bin/waits", *scene, cwd=home, env={"XDG_CACHE_HOME": home})
        recording = shutil.copy(home / "out.sonde", ".")
    return folded(recording, "wall"), measured(result.stdout), sum(query(recording, "SELECT kind FROM notices"), [])


def blocked_time(times):
    """Within 5%. The delay of a thread's last wake-up is lost with the thread, and may pass for its wait."""
    last_delay = min(times.delay, SECOND / 5)
    return approx(times.blocked + last_delay / 2, abs=times.blocked * 0.05 + last_delay / 2)


def assert_every_kind_is_right(wall, times):
    for function, kind in KINDS.items():
        assert wall.total(function, f"[wait: {kind}]") == blocked_time(times[function]), function
    running = Folded({stack: time for stack, time in wall.items() if not stack[-1].startswith("[wait")})
    assert running.total("computes") == approx(times["computes"].cpu, rel=0.05)
    assert wall.whole_share() >= 0.99


@pytest.mark.sanitized
@FRAME_POINTERS
def test_each_wait_has_its_time_stack_and_kind(frames):
    recording, times = record_scene("kinds", flags=[frames])
    wall, wait = folded(recording, "wall"), folded(recording, "wait")
    assert_every_kind_is_right(wall, times)
    assert wait == {stack: time for stack, time in wall.items() if stack[-1].startswith("[wait: ")}
    assert wait.total("main", "every_kind", "release_all", "[wait: sleep]") == approx(SECOND, rel=0.1)
    assert not any("sonde" in frame for stack in wall for frame in stack)

    assert query(recording, "SELECT count(*) FROM modules WHERE path LIKE '%/libc.so%'") == [["1"]]

    timeline = dict(query(recording, "SELECT state, sum(time) FROM thread_states GROUP BY state"))
    assert int(timeline["lock"]) == approx(wait.total("[wait: lock]"), rel=0.1)


def test_kinds_need_no_debug_information_for_libc():
    recording, times = record_scene("kinds", under=with_bare_libc(build("waits.c")))
    wall = folded(recording, "wall")
    assert_every_kind_is_right(wall, times)
    assert wall.total("contends", "__lll_lock_wait") == 0


def test_an_ordinary_user_gets_the_same():
    wall, times, _ = run_as_ordinary_user("kinds")
    assert_every_kind_is_right(wall, times)


def test_a_process_that_may_not_be_read_keeps_its_totals_and_says_why():
    wall, times, notices = run_as_ordinary_user("secret")
    assert "wall-forbidden" in notices
    assert wall.total("[not sampled]", "[wait: other]") == blocked_time(times["sleeps"])


def test_no_sleep_or_poll_is_interrupted():
    assert sonde("run", "-q", "--wall", 1000, "--", build("waits.c"), "unretried").stdout == "0\n"


@pytest.mark.sanitized
def test_an_idle_thread_is_noticed_when_it_wakes():
    recording, times = record_scene("pool", 300)
    wait = folded(recording, "wait")
    assert wait.total("idles", "sleeps", "[wait: sleep]") == blocked_time(times["sleeps"])
    assert wait.total("idles", "[wait: condition]") >= 299 * 1.9 * SECOND


def test_threads_that_share_a_cpu_are_runnable():
    recording, times = record_scene("crowd")
    assert times["computes"].delay > SECOND / 2
    wait = folded(recording, "wait")
    held_back = wait.total("computes", "[wait: runnable]") + wait.total("computes", "[wait: throttled]")
    assert held_back == approx(times["computes"].delay + times["computes"].blocked, rel=0.1)


@pytest.fixture
def cgroup_with_a_quota():
    hierarchy, limit = Path("/sys/fs/cgroup/cpu"), "cpu.cfs_quota_us"
    if not hierarchy.exists():
        hierarchy, limit = hierarchy.parent, "cpu.max"
    if not os.access(hierarchy, os.W_OK):
        pytest.skip("cgroups cannot be made here")
    group = Path(tempfile.mkdtemp(prefix="sonde-test-", dir=hierarchy))
    try:
        if not (group / limit).exists():
            pytest.skip("cgroups have no CPU controller here")
        (group / limit).write_text("20000")
        yield group
    finally:
        group.rmdir()


def test_a_cgroup_quota_is_named(cgroup_with_a_quota):
    enter = ["sh", "-c", f'echo $$ > {cgroup_with_a_quota}/cgroup.procs && exec "$@"', "sh"]
    recording, times = record_scene("compute", under=enter)
    wait = folded(recording, "wait")
    assert wait.total("computes") == approx(times["computes"].delay + times["computes"].blocked, rel=0.1)
    statistics = dict(map(str.split, (cgroup_with_a_quota / "cpu.stat").read_text().splitlines()))
    throttled = int(statistics.get("throttled_time", 0)) + 1000 * int(statistics.get("throttled_usec", 0))
    assert min(throttled, wait.total("computes")) / 2 <= wait.total("computes", "[wait: throttled]") <= throttled


def test_time_on_the_cpu_is_kept_without_cpu_samples():
    recording, times = record_scene("compute", options=["--cpu", "off"])
    assert folded(recording, "wall").leaf("[not sampled]") == approx(times["computes"].cpu, rel=0.1)


@pytest.mark.sanitized
@pytest.mark.parametrize("compiler, flags", [("gcc", "-O2"), ("gcc", "-fno-omit-frame-pointer"), ("clang", "-O0")])
def test_deep_stacks_stale_frames_handlers_and_fibers(compiler, flags):
    recording = record(build("waits.c", flags, compiler=compiler), "odd", options=["--wall", 200])
    sleeps = [stack for stack, time in folded(recording, "wait").items()
              if stack[-1] == "[wait: sleep]" and time > SECOND / 50]

    def own_frames(marker):
        [stack] = [stack for stack in sleeps if marker(stack)]
        return [name for name in stack if name.startswith(("[inc", "main", "odd", "descend", "rest", "leave"))]

    assert own_frames(lambda stack: "descend" in stack and "main" in stack) == [
        "main", "odd_stacks", *["descend"] * 301, "rest"]
    assert own_frames(lambda stack: stack[0] == "[truncated]")[-2:] == ["descend", "rest"]
    assert own_frames(lambda stack: "rests_over_old_frames" in stack) == ["main", "odd_stacks", "rests_over_old_frames"]
    assert own_frames(lambda stack: "rests_in_handler" in stack) == ["main", "odd_stacks", "rests_in_handler", "rest"]
    assert own_frames(lambda stack: "rests_in_fiber" in stack) == ["rests_in_fiber", "rest"]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_plugins_loaded_in_turn_keep_their_own_names(build_id):
    plugins = [build_library("waits_plugin.c", f"-DNAME={name}", f"-Wl,--build-id={build_id}") for name in ("ab", "cd")]
    wait = folded(record_scene("plugins", *plugins)[0], "wait")
    assert wait.total("main", "ab") > SECOND / 10 and wait.total("main", "cd") > SECOND / 10


def test_threads_are_followed_after_the_main_one_has_ended():
    recording, times = record_scene("orphan")
    wall = folded(recording, "wall")
    assert wall.total("sleeps", "[wait: sleep]") == blocked_time(times["sleeps"])
    assert wall.total() - wall.total("sleeps") < SECOND / 2


def test_python_has_whole_stacks():
    script = """if True:
        import queue, select, subprocess, threading, time
        jobs = queue.Queue()
        threading.Thread(target=jobs.get).start()
        for _ in range(20):
            time.sleep(0.02)
            select.select([], [], [], 0.01)
            sum(range(200000))
        subprocess.run(["sleep", "0.1"])
        jobs.put(None)"""
    wall = folded(record(PYTHON, "-c", script, options=["--wall", 500]), "wall")
    assert wall.whole_share() >= 0.99
    assert wall.total("Py_BytesMain", "[wait: sleep]") > SECOND / 2


def test_redis_has_whole_stacks():
    recording = new_recording_path()
    with started(SONDE, "run", "-q", "-o", recording, "--wall", 500, "--", "redis-server", "--port", 0, "--save", "",
                 "--unixsocket", "redis.sock") as server:
        with socket.socket(socket.AF_UNIX) as client:
            wait_until(lambda: client.connect_ex("redis.sock") == 0)
        run("redis-benchmark", "-s", "redis.sock", "-n", 10000, "-c", 2, "-t", "set,get", "-q")
        run("redis-cli", "-s", "redis.sock", "blpop", "nothing", "0.3")
        run("redis-cli", "-s", "redis.sock", "shutdown")
        assert server.wait(60) == 0
    assert folded(recording, "wall", "--thread", "redis-server").whole_share() >= 0.99
    wait = folded(recording, "wait")
    assert wait.whole_share() >= 0.99
    assert in_redis_loop(wait, "[wait: poll]") > SECOND / 5


@pytest.mark.sanitized
def test_report_leads_with_the_main_thread_and_locks_and_kinds_filter():
    recording, times = record_scene("kinds")
    report = sonde("report", recording).stdout
    assert report.index("release_all (sleep)") < report.index(" (lock)") < report.index("Idle")
    locks = folded(recording, "wait", "--wait-kind", "Mutex")
    assert {stack[-1] for stack in locks} == {"[wait: lock]"}
    assert locks.total() == approx(sum(times[name].blocked for name in KINDS if KINDS[name] == "lock"), rel=0.1)
    assert "lock, condition" in sonde("top", recording, "--wait-kind", "nap", status=2).stderr


def test_a_worker_of_io_uring_is_accounted_for_while_it_sleeps():
    result = sonde("run", "-q", "-o", "u.sonde", "--wall", 200, build("waits_io_uring.c", "-luring"), status=None)
    if result.returncode == 77:
        pytest.skip("io_uring is not allowed here")
    worker = folded("u.sonde", "wall", "--thread", "iou*")
    assert worker.total() > 0.8 * int(result.stdout)
    assert worker.leaf("[kernel worker]", "[wait: sleep]") > 0.6 * int(result.stdout)


def test_a_program_without_the_runtime_is_not_watched_after_the_exec():
    def reads_so_far():
        return int(Path(f"/proc/{job.pid}/io").read_text().split("syscr:")[1].split()[0])

    with started(SONDE, "run", "-q", "--wall", 1000, "env", "-i", "sh", "-c",
                 "echo ready; while :; do sleep 0.001; done") as job:
        job.stdout.readline()
        time.sleep(0.3)
        before = reads_so_far()
        time.sleep(0.5)
        assert reads_so_far() - before < 100
