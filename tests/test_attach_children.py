"""`sonde attach --children`: the descendants that are there, and those that come."""

from pathlib import Path

import pytest

from attaching import attached
from harness import LIBRARY, build, folded, sonde, sonde_json, wait_until
from injecting import injected, maps_of, needs_injection, running
from runtime_checks import notices, rows

pytestmark = pytest.mark.sanitized

EXACT = ("--heap", "exact")
SHELL = 'echo; while read -r line; do eval "$line"; echo; done'
BURN = "sh -c 'i=0; while :; do i=$((i + 1)); done' &"


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_recorded(pid):
    return '"exact"' in sonde("ctl", pid, "status", "--json", status=None).stdout


@pytest.mark.parametrize("injects", [False, pytest.param(True, marks=needs_injection)], ids=["preloaded", "injected"])
def test_a_child_counts_from_its_fork_however_short_its_life(injects):
    with running(build("inject_server.cc"), env={"LD_PRELOAD": None if injects else LIBRARY}) as target:
        target.do("fork")
        with attached(target.pid, "--children", *EXACT, *["--inject"] * injects) as attach:
            target.do("fork", "fork_briefly", "fork_briefly")
        assert "descendants: 1 now" in attach.report
        for pid in [target.pid, *children_of(target.pid)]:
            if injects:
                assert "dormant" in sonde("ctl", pid, "status", status=1).stderr
            else:
                assert sonde_json("ctl", pid, "status")["heap"] == "off"
    assert rows(attach.path, "SELECT count(DISTINCT pid) FROM process") == [(5,)]
    assert folded(attach.path, "allocated").total("work_in_child") == 3 * 30000


@needs_injection
def test_a_child_that_runs_another_program_is_injected_into():
    with running("sh", "-c", SHELL) as shell, injected(shell.pid, "--children", *EXACT) as attach:
        print(build("inject_server.cc"), file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "ready\n"
        child, = children_of(shell.pid)
        wait_until(lambda: "libsonde" in maps_of(child) and is_recorded(child))
        shell.do("leak")
    assert folded(attach.path, "live").total("leak_by_new") == 100000


@needs_injection
def test_without_the_flag_a_child_is_left_alone():
    with running(build("inject_server.cc")) as target, injected(target.pid, *EXACT) as attach:
        target.do("fork")
        assert "dormant" in sonde("ctl", children_of(target.pid)[0], "status", status=1).stderr
    assert rows(attach.path, "SELECT count(*) FROM process") == [(1,)]


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11])


def let_children_work(pid):
    for child in children_of(pid):
        enough = cpu_ticks(child) + 15
        wait_until(lambda: cpu_ticks(child) > enough)


def test_children_without_the_runtime_are_sampled_from_outside():
    with running("sh", "-c", SHELL) as shell:
        shell.do(BURN)
        with attached(shell.pid, "--children") as attach:
            shell.do(BURN)
            let_children_work(shell.pid)
        for child in children_of(shell.pid):
            assert folded(attach.path, "cpu", "--process", child).total() > 50e6
    assert "busy-children" not in notices(attach.path)


def test_an_idle_parent_of_busy_children_says_so():
    with running("sh", "-c", SHELL) as shell:
        shell.do(BURN)
        with attached(shell.pid) as attach:
            let_children_work(shell.pid)
    assert "was nearly idle" in attach.report and "--children" in attach.report
