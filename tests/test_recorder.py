"""The recorder stays small while threads come and go, and serves programs while it is busy."""

import http.server
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import SONDE, WATCHDOG_SECONDS, run, sonde, sonde_json, started
from thread_churn import memory_for_threads
from tracing import cue, cued, instrumented, query


@pytest.mark.parametrize("frees", [False, True])
def test_an_ended_thread_with_a_live_block_costs_far_less_than_a_page(frees):
    for few, many in zip(*memory_for_threads(100, 5000, frees=frees)):
        assert many - few < 5000 * 1024


@contextmanager
def slow_debug_information():
    """Makes a stripped ./app. Gives an environment in which the search for its symbols hangs, an event that is set
    when that search has begun, and one that lets it end."""
    run("strip", instrumented("trace_cases.c"), "-o", "app")
    is_asked, may_answer = threading.Event(), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_asked.set()
            may_answer.wait()
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*",
                   "DEBUGINFOD_CACHE_PATH": Path("downloads").resolve()}, is_asked, may_answer
        finally:
            may_answer.set()
            server.shutdown()


@contextmanager
def busy_recorder(*options, calls=0):
    """A run whose recorder waits for debug information until the block ends. Gives the run, the program's pid, and
    the event that ends the wait sooner."""
    with slow_debug_information() as (env, is_asked, may_answer):
        with cued("-o", "r.sonde", "--debuginfod", "-i", "10ms", *options, "./app", "cue", calls, env=env) as process:
            assert is_asked.wait(WATCHDOG_SECONDS)
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            [pid] = [child for child in children if Path(f"/proc/{child}/comm").read_text() == "app\n"]
            yield process, pid, may_answer
            may_answer.set()
            process.communicate("\n\n")
            assert process.returncode == 0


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
