"""The recorder stays small while threads come and go, and serves programs while it is busy."""

import time

import pytest

from busy_recorder import busy_recorder
from harness import SONDE, sonde, sonde_json, started
from thread_churn import memory_for_threads
from tracing import cue, query


@pytest.mark.parametrize("frees", [False, True])
def test_an_ended_thread_with_a_live_block_costs_far_less_than_a_page(frees):
    for few, many in zip(*memory_for_threads(100, 5000, frees=frees)):
        assert many - few < 5000 * 1024


@pytest.mark.sanitized
def test_trace_rings_are_emptied_while_the_recorder_reads_symbols():
    with busy_recorder("--trace", calls=1_000_000) as (process, _, _):
        assert cue(process) == "done\n"
    result = sonde_json("calls", "r.sonde")
    assert (max(row["calls"] for row in result["rows"]), result["dropped"]) == (1_000_000, 0)


@pytest.mark.sanitized
def test_the_control_socket_answers_while_the_recorder_reads_symbols():
    with busy_recorder() as (_, pid, may_answer):
        assert "heap" in sonde("ctl", pid, "status").stdout.lower()
        with started(SONDE, "ctl", pid, "dump", "-o", "dump.sonde") as dump:
            time.sleep(1.2)  # Long enough for the recorder to tell it to go on waiting.
            may_answer.set()
            assert dump.wait() == 0, dump.stderr.read()
    assert query("dump.sonde", "SELECT name FROM processes") == [{"name": "app"}]
