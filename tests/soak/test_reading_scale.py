"""Reading stays quick at the sizes promised, and its cost grows no faster than the recording."""

import resource

import pytest

from harness import sonde
from synthetic import build_long, build_wide

WEEK = 7 * 24 * 3600


def cpu_seconds(*arguments):
    """The least of three runs."""
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def once():
        before = used()
        sonde(*arguments)
        return used() - before
    return min(once() for _ in range(3))


@pytest.mark.parametrize("build, size, command, limit", [
    (build_wide, 500_000, "top", 1), (build_wide, 500_000, "tree", 2), (build_wide, 500_000, "report", 2),
    (build_long, WEEK, "top", 2), (build_long, WEEK, "report", 2),
])
def test_large_recordings(tmp_path, build, size, command, limit):
    build(tmp_path / "small.sonde", size // 10)
    build(tmp_path / "large.sonde", size)
    small, large = (cpu_seconds(command, tmp_path / name) for name in ("small.sonde", "large.sonde"))
    print(f"{command}: {small:.3f} s, and {large:.3f} s at ten times the size")
    assert large <= limit
    assert large <= 12 * small
