"""Measures what many ended threads cost, for the quick test and the long one."""

from harness import build, new_recording_path, sonde, with_bare_libc
from recording_tables import assert_consistent, charged, rows, value


def memory_for_threads(*counts, frees=False):
    """For each count of threads, the highest resident bytes of the program and of the recorder."""
    program, results = build("thread_churn.c"), []
    prefix = with_bare_libc(program)
    for count in counts:
        path = new_recording_path()
        printed = sonde("run", "-q", "-o", path, "--", *prefix, program, count, *["free"] * frees).stdout
        assert_consistent(path)
        assert charged(path, "allocated", "leave_block") == 10 * count
        assert charged(path, "freed", "leave_block") == 10 * count * frees
        each_thread = "SELECT sum(allocs) AS blocks FROM change GROUP BY thread HAVING sum(allocated) = 10"
        assert rows(path, f"SELECT blocks, count(*) FROM ({each_thread}) GROUP BY blocks") == [(1, count)]
        results.append((int(printed), value(path, "SELECT recorder_memory FROM runs")))
    return results
