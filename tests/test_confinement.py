"""Forks at bad moments, filters, limits and ordinary users."""

import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, build, folded, record_unharmed, run
from runtime_checks import near_ms, notices, rows

STACKS = 2**13 - 1
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def confined(*arguments, options=()):
    return record_unharmed(build("confined.c"), *arguments, options=options)


def first_process(recording):
    return ("--process", rows(recording, "SELECT pid FROM process WHERE id = 1")[0][0])


@pytest.mark.parametrize("how", ["fork", "_Fork", "clone"])
def test_a_child_counts_in_its_own_image_and_inherited_blocks_stay_the_parents(how):
    recording = confined("forks", how, 40)
    assert folded(recording, "allocs").total("child_only") == 40
    assert folded(recording, "allocs", *first_process(recording)).total("child_only") == 0
    assert folded(recording, "live").total("inherited") == 1234
    assert notices(recording) == {}


def test_a_slow_fork_is_not_restarted_for_ever():
    assert folded(confined("slow_forks", options=["--cpu", 10000]), "allocs").total("child_only") == 5


def test_a_fork_in_a_handler_that_interrupts_a_hook():
    recording = confined("forks_in_handler")
    assert folded(recording, "allocs", *first_process(recording)).total("child_only") == 1


def test_a_seccomp_filter_costs_only_what_it_denies():
    recording = confined("filtered", options=["--cpu", 1000])
    assert folded(recording, "allocs").total("branching") == STACKS
    assert notices(recording)["unsampled-threads"] == 1


@pytest.mark.parametrize("limit, value", [(resource.RLIMIT_FSIZE, 4096), (resource.RLIMIT_NOFILE, 0)])
def test_low_limits_lose_nothing(limit, value):
    assert folded(confined("limited", limit, value), "allocs").total("branching") == STACKS


def test_without_address_space_every_lost_event_is_counted():
    recording = confined("limited", resource.RLIMIT_AS, 1)
    assert folded(recording, "allocs").total("branching") + notices(recording)["lost-heap-events"] >= STACKS


def test_the_runtime_adds_no_thread_and_keeps_no_descriptor():
    assert folded(confined("footprint", options=["--cpu", 1000]), "allocs").total("branching") == STACKS


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test already runs as an ordinary user")
def test_an_ordinary_user_with_a_tiny_shared_memory_folder():
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        shutil.copytree(BUILD / "bin", home / "bin", ignore=shutil.ignore_patterns("test_*"))
        shutil.copytree(BUILD / "lib", home / "lib", symlinks=True)
        shutil.copy(build("confined.c"), home)
        home.chmod(0o777)
        command = [*AS_NOBODY, "bin/sonde", "run", "-o", "out.sonde", "--", "./confined", "footprint"]
        if run("unshare", "--mount", "true", status=None).returncode == 0:
            command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"', "sh",
                       *command]
        run(*command, cwd=home)
        assert folded(home / "out.sonde", "allocs").total("branching") == STACKS
        assert near_ms(folded(home / "out.sonde", "cpu").leaf("busy"), 100)


@pytest.mark.skipif(0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < 8 << 20, reason="ulimit -l is below 8 MiB")
def test_an_ordinary_user_can_lock_a_small_program_in_memory():
    assert folded(confined("locked"), "allocs").total() >= 100
