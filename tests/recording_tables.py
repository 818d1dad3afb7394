"""Reads a recording's own tables, for tests of the recorder that must not depend on the reading commands."""

import re
import sqlite3
from contextlib import closing


def define_change(database):
    """Defines `change`, which has a column for each counter, and whose id >> 32 is the checkpoint."""
    columns = ", ".join(f"iif(kind = {kind}, v{slot}, 0) AS {name}"
                        for name, kind, slot in database.execute("SELECT name, kind, slot FROM counter"))
    database.execute(f"""CREATE TEMP VIEW change AS SELECT b.id, thread, phase, s.value AS stack, {columns}
                         FROM batch b CROSS JOIN counts c ON c.id BETWEEN first AND last
                         CROSS JOIN json_each(stacks) s WHERE b.id >= 1 << 32""")


def rows(path, sql, *values):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        if re.search(r"\bchange\b", sql):
            define_change(database)
        return database.execute(sql, values).fetchall()


def value(path, sql, *values):
    return rows(path, sql, *values)[0][0]


def charged(path, counter, function, process=None):
    """The sum of an expression over the stacks whose innermost frame is `function`."""
    return value(path, f"""
        SELECT coalesce(sum({counter}), 0) FROM change c JOIN stack_run s ON s.id = c.stack
        JOIN frame ON frame.location = s.location AND depth = 0 JOIN function f ON f.id = frame.function
        WHERE f.name = ?1 AND (?2 IS NULL OR c.thread IN (SELECT id FROM thread WHERE process = ?2))""",
                 function, process)


def checkpoints(path):
    """How many a recording has that may not exist yet."""
    try:
        return value(path, "SELECT count(*) FROM checkpoint")
    except sqlite3.Error:
        return 0


def notices(path):
    return dict(rows(path, "SELECT kind, message FROM notice"))


def assert_consistent(path):
    assert value(path, "PRAGMA integrity_check") == "ok"
    for table in ("process", "thread", "module", "file", "function", "location"):
        assert value(path, f"SELECT count(*) = coalesce(max(id), 0) FROM {table}"), f"{table} has gaps"
    assert value(path, "SELECT coalesce(sum(1 + length(callers)) = max(id), true) FROM stack_run"), "stacks have gaps"
    assert not rows(path, """SELECT id FROM stack_run
        WHERE parent >= id - length(callers) OR location NOT IN (SELECT id FROM location)""")
    assert not rows(path, """SELECT id FROM change WHERE stack NOT IN (SELECT id FROM stack_run)
        OR thread NOT IN (SELECT id FROM thread) OR id >> 32 NOT IN (SELECT id FROM checkpoint)""")
    assert not rows(path, "SELECT stack FROM change GROUP BY thread, phase, stack HAVING sum(frees) > sum(allocs)")
    assert not rows(path, """SELECT p.id FROM process p JOIN thread t ON t.process = p.id
        JOIN change c ON c.thread = t.id
        WHERE heap_interval = 1 GROUP BY p.id HAVING sum(c.allocs) != p.allocs OR sum(c.peak) != p.peak""")


def edit(path, sql, *values):
    """Changes a recording on purpose. VACUUM removes its checksums, without which Sonde would refuse it."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(sql, values)
        database.execute("VACUUM")
