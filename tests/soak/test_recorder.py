"""The recorder over long and rough runs. SOAK_SCALE, 1 by default, shortens them."""

import os
import random
import re
import resource
import time
from pathlib import Path

import pytest

from busy_recorder import busy_recorder
from harness import SONDE, build, record, sonde, started, wait_until
from recording_tables import assert_consistent, charged, checkpoints, value
from thread_churn import memory_for_threads
from tracing import cue, cued, instrumented, stop

SCALE = float(os.environ.get("SOAK_SCALE", 1))
SECONDS_IN_A_WEEK = 7 * 24 * 3600


def resident(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def test_a_week_of_checkpoints_stays_flat_and_opens_quickly():
    """Each millisecond stands for a second."""
    path, limit, total = "week.sonde", 20_000_000, int(SECONDS_IN_A_WEEK * SCALE)
    with started(SONDE, "run", "-q", "-i", "1ms", "--max-size", limit, "-o", path, build("run_service.c")) as job:
        program, memory = int(job.stdout.readline()), []
        for share in (0.25, 1):
            while not checkpoints(path) or value(path, "SELECT max(id) FROM checkpoint") < total * share:
                assert job.poll() is None
                time.sleep(0.5)
            memory.append((resident(job.pid), resident(program)))
        requests = int(job.communicate()[0])
    for early, late in zip(*memory):
        assert late < early + (8 << 20)
    assert os.path.getsize(path) <= limit
    assert charged(path, "allocs", "respond") == charged(path, "frees", "respond") == requests
    assert charged(path, "peak", "warm_up") == 4 << 20
    assert_consistent(path)
    start = time.monotonic()
    sonde("report", path)
    assert time.monotonic() - start < 2


@pytest.mark.parametrize("victim", ["program", "recorder"])
def test_kills_at_random_instants(victim):
    chance = random.Random(1)
    for number in range(int(1000 * SCALE)):
        path = f"{number}.sonde"
        with started(SONDE, "run", "-q", "-i", "5ms", "-o", path, build("run_service.c")) as job:
            program = int(job.stdout.readline())
            if victim == "recorder":
                wait_until(lambda: checkpoints(path))
            time.sleep(chance.random() * 0.03)
            os.kill(program if victim == "program" else job.pid, 9)
            job.wait()
        sonde("report", path)
        assert_consistent(path)
        os.remove(path)


def test_thousands_of_commands_need_few_descriptors_and_little_memory():
    count = int(5000 * SCALE)
    path = record("sh", "-c", f"for i in $(seq {count}); do {build('run_tree.c')} leaf 10; done",
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    assert charged(path, "allocated", "hold") == count * 10
    assert value(path, "SELECT own_memory FROM run") < 64 << 20


def test_a_million_distinct_stacks():
    path = record(build("run_paths.c"), 20, options=["--cpu", "off"])
    assert value(path, "SELECT count(DISTINCT stack) FROM change") == charged(path, "allocs", "descend") == 1 << 20


def test_a_hundred_thousand_ended_threads_with_live_blocks_cost_at_most_50_mib_on_each_side():
    [(program, recorder)] = memory_for_threads(100_000)
    assert program <= 50 << 20 and recorder <= 50 << 20


def test_a_dump_outwaits_a_recorder_that_is_busy_for_longer_than_any_timeout():
    with busy_recorder() as (_, pid, may_answer), started(SONDE, "ctl", pid, "dump", "-o", "dump.sonde") as dump:
        time.sleep(13)
        may_answer.set()
        assert dump.wait() == 0, dump.stderr.read()


def test_a_traced_program_soon_stops_waiting_for_a_stopped_recorder():
    with cued("-o", "r.sonde", "--trace", instrumented("trace_cases.c"), "cue", 1_000_000) as process:
        stop(process)
        start = time.monotonic()
        assert cue(process) == "done\n"
        assert 5 <= time.monotonic() - start < 20
