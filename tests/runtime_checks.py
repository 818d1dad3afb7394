"""What the runtime's tests ask of a recording."""

import sqlite3
import time
from contextlib import closing

from pytest import approx

MS = 1_000_000
CLOCK_MONOTONIC_COARSE = 6
TICK = round(time.clock_getres(CLOCK_MONOTONIC_COARSE) * 1e9)
DEFAULT_HZ = 250


def rows(recording, sql):
    with closing(sqlite3.connect(f"file:{recording}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def notices(recording):
    return dict(rows(recording, "SELECT kind, sum(count) FROM notice GROUP BY kind"))


def sampled(nanoseconds, stretches=1, hz=DEFAULT_HZ):
    """Equals the times that sampling may give for what a thread's clock measured, in so many stretches of work.

    A sample carries the time since the one before, so the error lies at the two ends of a stretch, and comes to less
    than a period. On a busy machine a tick may find the thread off the CPU, and three are allowed for that. Sonde's own
    work, which it leaves out, may take 2%.
    """
    return approx(nanoseconds, abs=stretches * max(1e9 / hz, TICK) + 3 * TICK + 0.02 * nanoseconds)


def near_ms(nanoseconds, milliseconds, **options):
    return nanoseconds == sampled(milliseconds * MS, **options)
