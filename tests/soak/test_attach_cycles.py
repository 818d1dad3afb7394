"""A real server is attached to and left many times under load, and no request fails."""

from pathlib import Path

import pytest

from attaching import attach_to_redis_under_load, attached, server
from harness import wait_until


@pytest.mark.parametrize("runtime", [True, False], ids=["with the runtime", "from outside"])
def test_redis_a_hundred_times(runtime):
    attach_to_redis_under_load(100, runtime)


def test_the_runtime_switches_itself_off_when_its_attach_was_killed():
    def segments():
        return [line for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines() if "/SYSV" in line]

    with server(SONDE_CONTROL="thread") as target:
        with pytest.raises(AssertionError), attached(target.pid, "--heap", "exact") as killed:
            target.do("keep_early")
            killed.kill()
        before = segments()
        wait_until(lambda: segments() not in (before, []))
        assert "counted nothing" in target.ctl("dump", status=1).stderr
