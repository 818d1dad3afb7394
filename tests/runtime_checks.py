"""What the runtime's tests ask of a recording."""

import sqlite3
from contextlib import closing

MS = 1_000_000


def rows(recording, sql):
    with closing(sqlite3.connect(f"file:{recording}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def notices(recording):
    return dict(rows(recording, "SELECT kind, sum(count) FROM notice GROUP BY kind"))


def near_ms(nanoseconds, milliseconds):
    """Whether a sampled time agrees with a thread's clock: within 5%, or for short times a few ticks."""
    return abs(nanoseconds / MS - milliseconds) <= max(0.05 * milliseconds, 40)
