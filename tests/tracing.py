"""What the tests of tracing and phases share."""

import json
import signal
import time
from collections import defaultdict
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from harness import SONDE, build, sonde, sonde_json, started, wait_until

TRACE = ("--trace",)
STALL = 0.1


def instrumented(source, *flags, **options):
    return build(source, "-finstrument-functions", *flags, **options)


def functions(recording, *filters):
    """The rows of `sonde calls`, by name."""
    return {row["name"]: row for row in sonde_json("calls", recording, *filters)["rows"]}


def query(recording, sql):
    return sonde_json("query", recording, sql)["rows"]


def notices(recording):
    return {row["kind"]: row for row in query(recording, "SELECT * FROM notices")}


def timeline(recording, *filters):
    """The exported events. Each slice gets the `stack` that it lies in, once it is seen to nest properly."""
    text = sonde("export", recording, "--format", "chrome", *filters).stdout
    events = json.loads(text, parse_float=Decimal)["traceEvents"]
    open_slices, latest = defaultdict(list), defaultdict(int)
    for event in slices(events, category=any):
        track = event["pid"], event["tid"]
        assert event["dur"] >= 0 and event["ts"] >= latest[track]
        latest[track] = event["ts"]
        around, event["end"] = open_slices[track], event["ts"] + event["dur"]
        while around and around[-1]["end"] < event["end"]:
            assert around.pop()["end"] <= event["ts"], f"{event} overlaps another slice"
        around.append(event)
        event["stack"] = tuple(outer["name"] for outer in around)
    return events


def slices(events, category=None):
    """The calls, or the slices of another category, or of `any`."""
    return [event for event in events if event["ph"] == "X" and category in (any, event.get("cat"))]


@contextmanager
def cued(*arguments, **options):
    """A run of sonde whose program has said that it is ready, and waits for a line."""
    with started(SONDE, "run", "-q", *arguments, **options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def cue(process):
    """Lets the program go on, and gives its next line."""
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


def stop(process):
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "T")


def stall(process):
    """Lets the program run to its end, holding the recorder back until it has waited for more than STALL seconds."""
    stop(process)
    [child] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    process.stdin.write("\n")
    process.stdin.flush()
    wait_until(lambda: "futex" in Path(f"/proc/{child}/wchan").read_text())
    time.sleep(2 * STALL)
    process.send_signal(signal.SIGCONT)
    process.communicate("\n")
