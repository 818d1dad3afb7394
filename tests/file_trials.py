"""Rough treatment of a recording's file: damage, races and kills. CI runs a few of each trial, and tests/soak many.

Each function asserts that no outcome is wrong, and returns how often each right outcome came about.
"""

import os
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from harness import SONDE, build, record, sonde, sonde_json, started, wait_until
from recording_tables import checkpoints

READINGS = [["report", "--json"], ["top", "-m", "allocs", "--json"], ["check", "allocs <= 10"],
            ["export", "--format", "folded", "-m", "allocs"], ["query", "SELECT * FROM processes, timeline"]]


def stacks(depth, rounds=None):
    """A command that makes 2^depth allocations in each round. With no `rounds`, it goes on until its input ends."""
    return [build("busy_stacks.c"), depth, *([rounds] if rounds else [])]


def allocs(path):
    return sonde_json("top", path, "-m", "allocs", "--focus", "branch")["total"]


def remove(path):
    for file in Path.cwd().glob(f"{path}*"):
        file.unlink()


def state(path):
    return next(row["state"] for row in sonde_json("list", ".")["rows"] if Path(row["file"]).name == path)


def change_one_byte(count):
    """One change in five is to the header, which would otherwise hardly ever be hit."""
    chance, seen = random.Random(1), Counter()
    path = record(*stacks(8, 20), options=["-i", "10ms"])
    data = path.read_bytes()

    def read(command):
        result = sonde(command[0], path, *command[1:], status=None)
        return result.returncode, result.stdout

    originals = [read(command) for command in READINGS]
    for number in range(count):
        damaged = bytearray(data)
        at = chance.randrange(100 if chance.random() < 0.2 else len(data))
        damaged[at] ^= chance.randrange(1, 256)
        path.write_bytes(damaged)
        outcome = read(READINGS[number % len(READINGS)])
        assert outcome in (originals[number % len(READINGS)], (6, "")), at
        seen["refused" if outcome[0] == 6 else "original"] += 1
    return seen


def race(count, options):
    """Two recorders start on one path at once. Every third time, the path does not exist yet."""
    old, seen = record(*stacks(0, 1)), Counter()
    for number in range(count):
        remove("two.sonde")
        before = 1 if number % 3 else 0
        if before:
            shutil.copy(old, "two.sonde")
        with ExitStack() as stack:
            jobs = [stack.enter_context(started(SONDE, "run", "-q", option, "-o", "two.sonde", *stacks(depth, 1)))
                    for option, depth in zip(options, (2, 4))]
            errors = [job.communicate()[1] for job in jobs]
        winners = [(option, made) for job, option, made in zip(jobs, options, (4, 16)) if job.returncode == 0]
        assert winners, errors
        assert all(job.returncode == 0 or "another recorder" in error for job, error in zip(jobs, errors)), errors
        possible = set()
        for order in winners, winners[::-1]:
            total = before
            for option, made in order:
                total = made + (total if option == "--append" else 0)
            possible.add(total)
        assert allocs("two.sonde") in possible
        assert [file.name for file in Path.cwd().iterdir() if file != old] == ["two.sonde"]
        seen["one refused" if len(winners) == 1 else "one after the other"] += 1
    return seen


def kill_while_starting(count, option):
    """The path holds the old recording or the new one at every instant, and the next recorder cleans up."""
    chance, seen = random.Random(1), Counter()
    start = time.monotonic()
    old = record(*stacks(0, 1))
    run_time = time.monotonic() - start
    for _ in range(count):
        remove("k.sonde")
        shutil.copy(old, "k.sonde")
        with started(SONDE, "run", "-q", option, "-o", "k.sonde", *stacks(4, 1)) as job:
            time.sleep(chance.random() ** 2 * run_time)
            job.kill()
            job.wait()
        runs, total = sonde_json("query", "k.sonde", "SELECT count(DISTINCT run) AS runs, (SELECT total(allocs) FROM "
                                 "totals WHERE function = 'branch') AS total FROM provenance")["rows"][0].values()
        if option == "--force":
            assert total in (0, 16) or Path("k.sonde").read_bytes() == old.read_bytes()
        else:
            assert (runs, total) in ((1, 1), (2, 1), (2, 17))
        seen["old" if (runs, total) == (1, 1) else "new"] += 1
        wait_until(lambda: sonde("run", "-q", "--force", "-o", "k.sonde", "true", status=None).returncode == 0)
        assert [file.name for file in Path.cwd().iterdir() if file != old] == ["k.sonde"]
    return seen


def kill_while_writing(count):
    """With its log, the file is always whole. Copied without it, the file is whole or refused."""
    chance, seen = random.Random(1), Counter()
    has_counts = "SELECT 1 FROM totals WHERE function = 'branch' AND allocs LIMIT 1"
    agreement = "SELECT (SELECT sum(allocs) FROM totals) = (SELECT max(allocs) FROM timeline) AS agrees"
    for _ in range(count):
        remove("k.sonde")
        with started(SONDE, "run", "-q", "-i", "2ms", "--max-size", "1MB", "-o", "k.sonde", *stacks(11)) as job:
            job.stdout.readline()
            # The first checkpoints can come before the recorder has met the program.
            wait_until(lambda: checkpoints("k.sonde") and sonde_json("query", "k.sonde", has_counts)["rows"])
            time.sleep(chance.random() * 0.1)
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()
        shutil.copy("k.sonde", "copy.sonde")
        assert sonde_json("query", "k.sonde", agreement)["rows"] == [{"agrees": 1}]
        copy = sonde("query", "copy.sonde", agreement, "--csv", status=None)
        assert (copy.returncode, copy.stdout.split()) in ((0, ["agrees", "1"]), (6, []))
        seen["copy refused" if copy.returncode else "copy whole"] += 1
    return seen
