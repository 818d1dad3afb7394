"""Contended locks, their holders, and deadlocks."""

import csv
import io
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from attaching import attached
from harness import (PROGRAMS, SONDE, WATCHDOG_SECONDS, build, folded, new_recording_path, record, run, sonde,
                     sonde_json, started, wait_until)
from injecting import AS_NOBODY, needs_injection, public_copy, running
from runtime_checks import notices, rows

pytestmark = pytest.mark.sanitized

WALL = ("--wall", 500)


def times_in(output):
    words = max(output.splitlines(), key=len).split()
    return dict(zip(words[::2], map(int, words[1::2])))


def under_run(*command, options=()):
    path = new_recording_path()
    return path, times_in(sonde("run", "-q", "-o", path, *WALL, *options, "--", *command, input="\n").stdout)


def under_attach(*command, options=()):
    with running(*command) as target, attached(target.pid, *WALL, *options) as attach:
        output, _ = target.communicate("\n", WATCHDOG_SECONDS)
        attach.wait(WATCHDOG_SECONDS)
    return attach.path, times_in(output)


def under_injection(*command):
    return under_attach(*command, options=["--inject"])


def assert_holders(path, held):
    """On a loaded machine a waiter may be late to begin waiting, so each share may be off by a tenth of the whole."""
    blocking, whole = folded(path, "blocking"), sum(held.values())
    assert blocking.total() == pytest.approx(whole, rel=0.15)
    for function, time_held in held.items():
        assert blocking.total(function) / blocking.total() == pytest.approx(time_held / whole, abs=0.1), blocking
    assert blocking.total("computes_without_lock") <= whole / 100


@pytest.mark.parametrize("watch, kind", [
    (under_run, "plain"), (under_attach, "plain"), (under_run, "robust"), (under_run, "inheriting"),
    (under_run, "readers"), (under_run, "writers")])
def test_waiting_is_charged_to_the_holder(watch, kind):
    path, held = watch(build("locks.c"), "holders", kind, 4)
    assert_holders(path, held)
    lock = sonde_json("locks", path)["locks"][0]
    assert (lock["name"], lock["kind"]) == (("table_lock", "rwlock") if kind[-1] == "s" else ("first_lock", "mutex"))
    assert lock["holders"][0]["function"] == "sleeps_long" and lock["threads"] == 1
    assert "wait_in_turn" in [frame["function"] for frame in lock["waiters"][0]["frames"]]
    assert sum(holder["time"] for holder in lock["holders"]) == lock["waited"]


@pytest.mark.parametrize("kind", ["small_block", "large_block"])
def test_a_lock_in_the_heap_is_named_by_its_allocation(kind):
    path, _ = under_run(build("locks.c"), "holders", kind, 1, options=["--heap", "exact"])
    lock = sonde_json("locks", path)["locks"][0]
    assert lock["global"] is None and lock["allocated"]["function"] == "open_account"
    assert lock["name"].startswith("a lock allocated in open_account (locks.c:")


def test_readers_are_not_known_as_holders():
    path, _ = under_run(build("locks.c"), "holders", "behind_readers", 1)
    lock = sonde_json("locks", path)["locks"][0]
    assert (lock["name"], lock["holders"][0]["function"]) == ("table_lock", "[readers]")
    assert "unknown-holders" in notices(path)


@pytest.mark.parametrize("watch, kind", [(under_run, "mutex"), (under_run, "readers"), (under_run, "writers"),
                                         pytest.param(under_injection, "mutex", marks=needs_injection)])
def test_the_runtime_knows_the_holders_of_rusts_locks(watch, kind):
    path, held = watch(build("locks.rs"), kind)
    assert_holders(path, held)
    lock = sonde_json("locks", path)["locks"][0]
    assert lock["name"].startswith("locks::COUNTER" if kind == "mutex" else "locks::TABLE")


def test_without_the_runtime_they_are_unknown():
    path, _ = under_attach(build("locks.rs"), "mutex")
    found = sonde_json("locks", path)
    assert [holder["function"] for holder in found["locks"][0]["holders"]] == ["[holder unknown]"]
    assert found["standing"]["cause"] == "unknown-holders" and "--inject" in found["standing"]["remedy"]


def test_the_metric_and_the_views_agree():
    path, _ = under_run(build("locks.c"), "holders", "plain", 2, options=["-i", "100ms"])
    waited = sonde_json("locks", path)["waited"]
    assert folded(path, "blocking").total() == waited == rows(path, "SELECT sum(waited) FROM locks")[0][0]
    assert rows(path, "SELECT role, sum(time) FROM lock_stacks GROUP BY 1") == [("holder", waited), ("waiter", waited)]
    table = csv.DictReader(io.StringIO(sonde("locks", path, "--csv").stdout))
    assert sum(int(row["time"]) for row in table) == 2 * waited
    parts = [sonde_json("locks", path, option, "200ms")["waited"] for option in ("--until", "--since")]
    assert sum(parts) == waited and min(parts) >= 0
    assert "sleeps_long (first_lock)" in sonde("report", path).stdout
    assert sonde_json("report", path)["locks"][0]["holders"][0]["function"] == "sleeps_long"
    assert "No thread was seen waiting" in sonde("locks", path, "--focus", "sleeps_long").stdout
    sonde("check", path, "blocking <= 1ms", status=3)


def test_no_contention_is_zero_and_no_recording_of_it_is_an_error():
    assert sonde_json("locks", record("sleep", 0.1, options=WALL))["locks"] == []
    path = record("true")
    assert "--wall 100" in sonde("locks", path, status=1).stderr
    assert sonde_json("report", path)["deadlocks"] is None


# ---- Deadlocks ----

def line_of(comment):
    return next(number for number, line in enumerate((PROGRAMS / "locks.c").open(), 1) if comment in line)


def assert_the_cycle(path):
    deadlock, = sonde_json("locks", path)["deadlocks"]
    threads = deadlock["threads"]
    assert {(wait["function"], wait["lock"], wait["line"]) for wait in threads} == {
        ("first_then_second", "second_lock", line_of("waits for the second")),
        ("second_then_table", "table_lock", line_of("waits for the table")),
        ("table_then_first", "first_lock", line_of("waits for the first"))}
    assert [wait["holder_tid"] for wait in threads] == [wait["tid"] for wait in threads[1:] + threads[:1]]
    assert sonde("report", path).stdout.startswith("Deadlock: ")
    assert sonde_json("report", path)["findings"][0]["kind"] == "deadlock"
    assert rows(path, "SELECT count(*), count(DISTINCT deadlock) FROM deadlocks") == [(3, 1)]


def has_deadlock(path):
    return "Deadlock" in sonde("locks", path, status=None).stdout


@contextmanager
def recorded(*command):
    path = new_recording_path()
    with running(SONDE, "run", "-q", "-o", path, "--wall", 100, "-i", "50ms", "--", *command) as process:
        yield process, path


def test_a_plain_attach_by_an_ordinary_user_finds_a_deadlock():
    as_user = AS_NOBODY * (os.geteuid() == 0)
    with public_copy() as folder:
        program = folder / "locks"
        program.write_bytes(build("locks.c").read_bytes())
        program.chmod(0o755)
        with running(*as_user, program, "cycle") as target:
            attach = run(*as_user, "env", f"XDG_CACHE_HOME={folder}/cache", folder / "bin/sonde", "attach", target.pid,
                         "--wall", 100, "-d", "1s", "-o", folder / "hung.sonde")
        if "wall-forbidden" in notices(folder / "hung.sonde"):
            pytest.skip("this user may not read other processes")
        assert "\nDeadlock: " in attach.stderr
        assert_the_cycle(folder / "hung.sonde")


def test_a_deadlock_in_another_pid_namespace():
    container = ["unshare", "--pid", "--fork", "--kill-child"]
    if run(*container, "true", status=None).returncode:
        pytest.skip("namespaces cannot be made here")
    with running(*container, build("locks.c"), "cycle") as outer:
        pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
        with attached(pid, "--wall", 100, "-i", "50ms") as attach:
            wait_until(lambda: has_deadlock(attach.path))
    assert_the_cycle(attach.path)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["program", "recorder"])
def test_a_deadlock_outlasts_a_kill(ending):
    with recorded(build("locks.c"), "cycle") as (process, path):
        wait_until(lambda: has_deadlock(path))
        process.send_signal(ending)
        process.wait(WATCHDOG_SECONDS)
    assert_the_cycle(path)


def test_a_wait_with_a_timeout_is_no_deadlock():
    with running(build("locks.c"), "cycle", "timed") as target:
        with attached(target.pid, "--wall", 100, "-i", "50ms") as attach:
            wait_until(lambda: len(sonde_json("locks", attach.path)["still_waiting"]) == 4
                       if "Still" in sonde("locks", attach.path, status=None).stdout else False)
    assert [finding["kind"] for finding in sonde_json("report", attach.path)["findings"]][0] == "stuck"
    assert not has_deadlock(attach.path)


def test_a_deadlock_that_comes_undone_is_withdrawn():
    with recorded(build("locks.c"), "relock") as (process, path):
        wait_until(lambda: has_deadlock(path))
        assert "which it holds itself" in " ".join(sonde("report", path).stdout.split())
        process.do("")
        wait_until(lambda: not has_deadlock(path))


def test_correct_locking_gives_no_deadlock_at_any_moment():
    path = new_recording_path()
    with started(SONDE, "run", "-q", "-o", path, "--wall", 1000, "-i", "100ms", "--", build("locks.c"), "busy",
                 2000) as process:
        while process.poll() is None:
            assert not has_deadlock(path)
            time.sleep(0.2)
    found = sonde_json("locks", path)
    assert found["deadlocks"] == found["still_waiting"] == [] and found["locks"][0]["threads"] == 6
