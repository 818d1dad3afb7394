"""Holds a recorder up in the middle of reading symbols, for as long as a test likes."""

import http.server
import threading
from contextlib import contextmanager
from pathlib import Path

from harness import WATCHDOG_SECONDS, run
from tracing import cued, instrumented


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
