"""A recording's file is never lost, never read as whole when it is not, and never larger than --max-size."""

import os
import shutil
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import file_trials
from file_trials import READINGS, allocs, stacks, state
from harness import ROOT, SONDE, record, run, sonde, sonde_json, started, wait_until
from recording_tables import checkpoints
from serving import serving
from tracing import stop

pytestmark = pytest.mark.sanitized

PAGE = 4096


def assert_refused(path, words="is damaged"):
    for command, *options in READINGS:
        result = sonde(command, path, *options, status=6)
        assert words in result.stderr and not result.stdout


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def zero_a_cell_count(path, table):
    with closing(sqlite3.connect(path)) as database:
        (at,), = database.execute("SELECT (rootpage - 1) * page_size + 4 FROM sqlite_schema, pragma_page_size "
                                  "WHERE name = ?", [table])
    with open(path, "r+b") as file:
        file.seek(at)
        file.write(b"\0")


@contextmanager
def recording(path, *options):
    """A recorder at work, which is killed when the block ends."""
    with started(SONDE, "run", "-q", "-i", "10ms", "-o", path, *options, *stacks(9)) as job:
        job.stdout.readline()
        wait_for_more(path)
        yield job


def wait_for_more(path, count=3):
    first = checkpoints(path)
    wait_until(lambda: checkpoints(path) >= first + count)


@contextmanager
def snapshot_held(path):
    """A plain SQLite reader that stays in one transaction."""
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, isolation_level=None)) as database:
        database.execute("BEGIN")
        database.execute("SELECT count(*) FROM processes").fetchall()
        yield


def kill_with_commits_only_in_the_log(path):
    with recording(path) as job, snapshot_held(path):
        wait_for_more(path, 5)
        job.kill()
        job.wait()


def test_one_changed_byte_gives_the_original_figures_or_status_6():
    assert file_trials.change_one_byte(60)["refused"] > 40


def test_a_zeroed_cell_count_is_refused_by_every_command():
    path = record(*stacks(2, 1))
    zero_a_cell_count(path, "thread")
    assert_refused(path)
    sonde("diff", path, path, status=6)
    sonde("symbolize", path, status=6)
    sonde("run", "--append", "-o", path, "true", status=6)
    assert state(path.name) == "unreadable"


def test_a_file_cannot_pass_for_one_without_checksums():
    path = record(*stacks(2, 1))
    data = path.read_bytes()
    for at, size in (20, 1), (PAGE - 24, 24):
        path.write_bytes(data[:at] + bytes(size) + data[at + size:])
        assert_refused(path)


def test_a_damaged_page_of_a_large_file_is_noticed_when_it_is_read():
    path = record(*stacks(2, 1))
    os.truncate(path, 40 << 20)
    assert allocs(path) == 4
    zero_a_cell_count(path, "thread")
    assert "checksums" in sonde("top", path, status=6).stderr


def test_broken_pages_of_format_1_are_noticed():
    shutil.copy(ROOT / "tests/fixtures/format-1.sonde", "old.sonde")
    zero_a_cell_count("old.sonde", "reading")
    assert_refused("old.sonde")


def test_intact_pages_of_two_moments_are_refused():
    path = record(*stacks(4, 1))
    before = path.read_bytes()
    sonde("run", "-q", "--append", "-o", path, *stacks(4, 1))
    after = path.read_bytes()
    changed = [at for at in range(0, len(before), PAGE) if before[at:at + PAGE] != after[at:at + PAGE]]
    assert len(changed) > 3
    for at in changed[1:]:
        path.write_bytes(after[:at] + before[at:at + PAGE] + after[at + PAGE:])
        assert "checksums" in sonde("top", path, status=6).stderr


def test_an_edit_with_sqlite3_is_refused_until_vacuum():
    path = record(*stacks(2, 1))
    execute(path, "UPDATE function SET name = 'renamed' WHERE name = 'left'")
    assert_refused(path, "VACUUM")
    execute(path, "VACUUM")
    assert "renamed" in sonde("tree", path, "-m", "allocs").stdout
    sonde("run", "-q", "--append", "-o", path, *stacks(2, 1))
    assert allocs(path) == 8


def test_plain_sqlite3_may_read_back_up_and_recover_a_recording():
    kill_with_commits_only_in_the_log("a.sonde")
    total = allocs("a.sonde")
    assert run("sqlite3", "a.sonde", "PRAGMA integrity_check", ".backup b.sonde").stdout == "ok\n"
    assert not Path("a.sonde-wal").exists()
    assert allocs("a.sonde") == allocs("b.sonde") == total
    zero_a_cell_count("b.sonde", "thread")
    assert_refused("b.sonde", "checksums")


def test_appending_keeps_what_only_the_log_holds():
    kill_with_commits_only_in_the_log("a.sonde")
    total = allocs("a.sonde")
    sonde("run", "-q", "--append", "-o", "a.sonde", *stacks(2, 1))
    assert allocs("a.sonde") == total + 4


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_stale_or_foreign_log_is_ignored(is_finished):
    kill_with_commits_only_in_the_log("other.sonde")
    with recording("a.sonde") as job:
        with snapshot_held("a.sonde"):
            wait_for_more("a.sonde")
            shutil.copy("a.sonde-wal", "stale")
        wait_for_more("a.sonde")
        if is_finished:
            job.communicate()
    if not is_finished:
        execute("a.sonde", "SELECT * FROM processes")  # moves the log into the file
    total = allocs("a.sonde")
    for log in "stale", "other.sonde-wal":
        shutil.copy(log, "a.sonde-wal")
        assert allocs("a.sonde") == total
    sonde("run", "-q", "--append", "-o", "a.sonde", *stacks(2, 1))
    assert allocs("a.sonde") == total + 4


def test_a_transaction_larger_than_the_cache_has_right_checksums():
    assert allocs(record(*stacks(15, 1), options=["--cpu", "off", "-i", "1h"])) == 1 << 15


@pytest.mark.parametrize("options", [("--force", "--force"), ("--append", "--append"), ("--force", "--append")])
def test_two_recorders_on_one_path(options):
    file_trials.race(6, options)


@pytest.mark.parametrize("option", ["--force", "--append"])
def test_a_kill_while_starting_leaves_the_old_recording_or_the_new(option):
    file_trials.kill_while_starting(8, option)


def test_a_killed_recorders_file_is_whole_or_refused():
    file_trials.kill_while_writing(4)


def test_a_reader_that_meets_a_commit_tries_again():
    """In the log's index, no read mark is made to fit the reader's snapshot, as when a commit has just moved them."""
    with started(SONDE, "run", "-q", "-i", "10ms", "-o", "a.sonde", *stacks(2)) as job:
        wait_until(lambda: checkpoints("a.sonde"))
        stop(job)
        with open("a.sonde-shm", "r+b", buffering=0) as index:
            marks = os.pread(index.fileno(), 24, 96)
            os.pwrite(index.fileno(), b"\xff" * len(marks), 96)
            with started(SONDE, "query", "a.sonde", "SELECT count(*) AS runs FROM runs", "--csv") as reader:
                time.sleep(0.3)
                os.pwrite(index.fileno(), marks, 96)
                job.send_signal(signal.SIGCONT)
                assert [text.split() for text in reader.communicate()] == [["runs", "1"], []]
        job.communicate()


def test_a_failed_start_leaves_a_killed_recording_with_its_log():
    kill_with_commits_only_in_the_log("a.sonde")
    total = allocs("a.sonde")
    Path("broken").write_text("#!/no/such/interpreter\n")
    Path("broken").chmod(0o755)
    assert sonde("run", "--force", "-o", "a.sonde", "./broken", status=None).returncode in (126, 127)
    assert allocs("a.sonde") == total


def test_a_reader_with_the_recorders_pid_sees_an_interrupted_recording():
    with recording("a.sonde"):
        assert state("a.sonde") == "in-progress"
    wait_until(lambda: state("a.sonde") == "interrupted")
    script = "UPDATE provenance SET value = $$ WHERE key = 'recorder_pid'; VACUUM"
    assert "interrupted" in run("sh", "-c", f'sqlite3 a.sonde "{script}" && exec {SONDE} list .').stdout


def largest_on_disk(path, seconds):
    largest = 0
    for _ in range(int(seconds / 0.005)):
        largest = max(largest, sum(os.path.getsize(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")))
        time.sleep(0.005)
    return largest


def test_max_size_holds_under_a_reader_that_never_lets_go():
    with recording("a.sonde", "--max-size", "1MB") as job:
        with snapshot_held("a.sonde"):
            assert largest_on_disk("a.sonde", 1.5) <= 1_000_000
            latest = sonde_json("query", "a.sonde", "SELECT max(time) AS time FROM timeline")["rows"]
        wait_until(lambda: sonde_json("query", "a.sonde", "SELECT max(time) AS time FROM timeline")["rows"] != latest)
        made = int(job.communicate()[0])
    assert allocs("a.sonde") == made


def test_max_size_holds_under_overlapping_clients_of_serve():
    with serving("--heap", "exact", "-i", "10ms", "--max-size", "1MB", "--", *stacks(9)) as served:
        served.process.stdout.readline()
        done, statuses = threading.Event(), []

        def ask():
            while not done.is_set():
                statuses.append(served.get("/").status)

        clients = [threading.Thread(target=ask) for _ in range(6)]
        for client in clients:
            client.start()
        largest = largest_on_disk(served.path, 2)
        done.set()
        for client in clients:
            client.join()
        served.finish()
    assert largest <= 1_000_000 and set(statuses) == {200}
    assert os.listdir() == [served.path.name]


def test_plain_readers_find_a_starting_recording_empty_or_whole_and_leave_no_log_beside_it():
    for attempt in range(40):
        path = Path(f"{attempt}.sonde")
        with started(SONDE, "run", "-q", "-o", path, "true") as recorder:
            while recorder.poll() is None:
                if path.exists() and path.stat().st_size:
                    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as database:
                        assert database.execute("SELECT count(*) FROM process").fetchone()[0] <= 1
        assert recorder.returncode == 0
    assert not list(Path().glob("*.sonde-*"))
